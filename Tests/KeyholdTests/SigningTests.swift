import Foundation
import Keyhold
import KeyholdTesting
import Testing

@Suite struct SigningTests {
    @Test("A token key still signs after the keychain is opened again") func tokenKeySurvivesReopening() throws {
        let test = try TestKeychain()
        let publicKey = try test.keychain.createKey(named: "release").publicKey
        test.keychain.close()

        let key = try #require(try test.reopen().first(.privateKeys.named("release")))
        try publicKey.verify(key.sign(Data("hello".utf8)), for: Data("hello".utf8))
    }
}
