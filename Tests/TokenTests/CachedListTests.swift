import Foundation
import Keyhold
import KeyholdTesting
import TestSupport
import Testing

/// Modules that read the list of objects once, while another process changes the token.
@Suite(.serialized) struct CachedListTests {
    let message = Data("ship it".utf8)

    @Test(
        "A running process uses and destroys keys that another made", arguments: [TokenFaults.Setting.yubiHSM, .netHSM])
    func aRunningProcessUsesAndDestroysKeysThatAnotherMade(module: TokenFaults.Setting) throws {
        let faults = try TokenFaults()
        let test = try TestKeychain(closedOn: module, faults: faults)
        defer { test.remove() }
        faults.set(.configuredAdministrator)
        let keychain = try test.reopen()
        defer { keychain.close() }
        func runAnother(_ arguments: String...) throws -> String {
            try Program.run([Program.keyhold] + arguments, environment: test.environment).text
        }

        let before = try runAnother("token", "show", "--json")
        _ = try runAnother("key", "create", "spare")
        try keychain.delete(.privateKeys.named("spare"))
        #expect(try runAnother("token", "show", "--json") == before)

        _ = try runAnother("key", "create", "release")
        let key = try #require(try keychain.first(.privateKeys.named("release")))
        try key.publicKey.verify(key.sign(message), for: message)
    }
}
