import Foundation
import Keyhold
import KeyholdTesting
import XCTest

final class TestKeychainXCTests: XCTestCase {
    func testAKeychainServesOneTestAndIsThenRemoved() throws {
        let home = try withTestKeychain { keychain in
            try keychain.createKey(named: "release").proveBySigning()
            XCTAssertEqual(try keychain.attributes(of: .privateKeys).map(\.name), ["release"])
            return keychain.home
        }
        XCTAssertFalse(FileManager.default.fileExists(atPath: home))
    }
}
