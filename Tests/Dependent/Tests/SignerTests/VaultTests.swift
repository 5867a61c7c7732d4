import KeyholdTesting
import Security
import Testing
import Vault

@Test("Code that imports Security and LocalAuthentication runs unchanged") func applesImportsWork() async throws {
    try await withAppleTestKeychain { test in
        let token = Data("a token".utf8)
        #expect(Vault.save(token) == errSecSuccess)
        let found = try await Vault.signIn()
        #expect(found == token)
        #expect(test.presence.requests.count == 1)
    }
}
