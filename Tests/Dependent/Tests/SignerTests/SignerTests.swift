import KeyholdFormats
import KeyholdSecurity
import KeyholdTesting
import Signer
import Testing

@Test("A second signer uses the same key") func aSecondSignerUsesTheSameKey() throws {
    try withTestKeychain { keychain in
        let release = Data("a release".utf8)
        let publicKey = try ReleaseSigner(keychain: keychain).key.publicKey
        let signature = try ReleaseSigner(keychain: keychain).signature(for: release)
        try publicKey.verify(signature, for: release)
        #expect(throws: KeychainError.self) { try publicKey.verify(signature, for: Data("another".utf8)) }
    }
}

@Test("The key signs web tokens") func theKeySignsWebTokens() throws {
    try withTestKeychain { keychain in
        let token = try ReleaseSigner(keychain: keychain).key.signWebToken(claims: ["sub": "build"])
        let claims = try keychain.webKeySet(named: ["release"]).verify(token).claims(as: [String: String].self)
        #expect(claims["sub"] == "build")
    }
}

@Test("Apple's calls reach the test keychain") func applesCallsReachTheTestKeychain() throws {
    try withAppleTestKeychain { _ in
        let item: [CFString: Any] = [kSecClass: kSecClassGenericPassword, kSecAttrAccount: "build"]
        #expect(SecItemAdd(item as CFDictionary, nil) == errSecSuccess)
        #expect(SecItemAdd(item as CFDictionary, nil) == errSecDuplicateItem)
    }
}
