import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import TestSupport
import Testing

@Suite struct AppleWrappedEnclaveTests {
    typealias SigningKey = SecureEnclave.P256.Signing.PrivateKey

    let temporary: Entries = curve() + [kSecAttrTokenID: kSecAttrTokenIDSecureEnclave, kSecAttrIsPermanent: false]
    var wrapping: Keychain.Options {
        var options = Keychain.Options()
        options.wrapsEnclaveKeys = true
        return options
    }

    /// The token's objects, and the store's bytes.
    private func traces(in test: TestKeychain) throws -> String {
        try Workspace(sharing: test).run(#"cd "$KEYHOLD_HOME"; ls softhsm/tokens/*/*.object; sha256sum store.db"#)
    }

    @Test("21 sign-ins leave nothing on the token or in the store") func signIns() throws {
        try withAppleTestKeychain(options: wrapping) { test in
            let first = try SigningKey()
            let before = try traces(in: test)
            for _ in 0..<21 {
                let key = try SigningKey()
                let signature = try SigningKey(dataRepresentation: key.dataRepresentation).signature(for: message)
                #expect(key.publicKey.isValidSignature(signature, for: message))
                #expect(key.dataRepresentation.range(of: key.publicKey.rawRepresentation) == nil)
            }
            #expect(try traces(in: test) == before && test.keychain.count(.privateKeys) == 0)
            expectFailure(.unsupported) { try first.destroy() }
        }
    }

    @Test("Both kinds of representation open with and without the setting, and after a rekey") func bothKinds() throws {
        try withAppleTestKeychain { test in
            let resident = try SigningKey()
            let wrapped = try AppleKeychain.using(test.reopen(options: wrapping)) { try SigningKey() }
            try Workspace(sharing: test).run("keyhold rekey --yes")
            var readOnly = wrapping
            readOnly.isReadOnly = true
            for options in [Keychain.Options(), readOnly] {
                try AppleKeychain.using(test.reopen(options: options)) {
                    for key in [resident, wrapped] {
                        let opened = try SigningKey(dataRepresentation: key.dataRepresentation)
                        #expect(try key.publicKey.isValidSignature(opened.signature(for: message), for: message))
                    }
                }
            }
        }
    }

    @Test("A block opens only whole, on its own token, in its own group and as its own kind") func refusals() throws {
        try withAppleTestKeychain(options: wrapping) { test in
            let block = try SigningKey().dataRepresentation
            for index in block.indices {
                var changed = block
                changed[index] ^= 1
                #expect(failure { try SigningKey(dataRepresentation: changed) } != nil)
                #expect(failure { try SigningKey(dataRepresentation: block.prefix(index)) }?.code == .invalidInput)
            }
            expectFailure(.invalidInput) { try SecureEnclave.P256.KeyAgreement.PrivateKey(dataRepresentation: block) }
            expectFailure(.notPermitted) { try test.keychain.confined(to: ["other"]).key(dataRepresentation: block) }
            expectFailure(.itemNotFound) {
                try withAppleTestKeychain { _ in try SigningKey(dataRepresentation: block) }
            }
        }
    }

    @Test("A block keeps its guards") func guards() throws {
        try withAppleTestKeychain(options: wrapping) { test in
            typealias AgreeingKey = SecureEnclave.P256.KeyAgreement.PrivateKey
            let block = try AgreeingKey(accessControl: control(.userPresence)).dataRepresentation
            let (key, peer) = try (AgreeingKey(dataRepresentation: block), AgreeingKey())
            #expect(
                try key.sharedSecretFromKeyAgreement(with: peer.publicKey)
                    == peer.sharedSecretFromKeyAgreement(with: key.publicKey))
            #expect(test.presence.requests.count == 1)

            let locked = try SigningKey(
                accessControl: control(.applicationPassword), authenticationContext: context(password: "sesame")
            ).dataRepresentation
            _ = try SigningKey(dataRepresentation: locked, authenticationContext: context(password: "sesame"))
                .signature(for: message)
            expectFailure(.authenticationFailed) { try SigningKey(dataRepresentation: locked).signature(for: message) }
        }
    }

    @Test("A temporary enclave key works, and leaves nothing unless it is added") func temporaryKey() throws {
        try withAppleTestKeychain { test in
            _ = try generate(temporary)
            let before = try traces(in: test)
            let key = try generate(temporary)
            let publicKey = try #require(SecKeyCopyPublicKey(key))
            #expect(try publicKey.accepts(key.signed()))
            #expect(SecKeyCopyExternalRepresentation(key, nil) == nil)
            #expect(try traces(in: test) == before && probe([kSecClass: kSecClassKey]) == errSecItemNotFound)

            let tagged: Entries = [kSecAttrApplicationTag: utf8("kept")]
            try store([kSecValueRef: key] + tagged)
            let found: SecKey = try find(tagged + [kSecClass: kSecClassKey, kSecReturnRef: true])
            #expect(try publicKey.accepts(found.signed()))
        }
    }

    @Test("A daemon takes no block, and says what to do") func daemon() throws {
        let test = try TestKeychain.withDaemon(options: wrapping)
        defer { test.remove() }
        try AppleKeychain.using(test.keychain) {
            #expect(failure { try SigningKey() }?.nextStep.contains("Keychain.open") == true)
            #expect(osStatus { try generate(temporary) } == errSecUnimplemented)
        }
    }
}
