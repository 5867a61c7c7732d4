import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// What programs for Apple's platforms commonly do with Secure Enclave keys.
@Suite(.alsoThroughDaemon) struct TokenKeyScenarioTests {
    let test: TestKeychain
    let key: PrivateKey
    let ecies: KeyAlgorithm
    var allowingBiometry = Keychain.Options()

    init() throws {
        allowingBiometry.treatsBiometryAsPresence = true
        test = try TestKeychain(options: allowingBiometry)
        key = try test.keychain.createKey(options: KeyOptions(tag: "com.example.key"))
        ecies = try algorithm(named: "eciesEncryptionCofactorVariableIVX963SHA256AESGCM")
    }

    @Test("A token key's reference is kept as a password, and serves only its own keychain") func keepAsAPassword()
        throws
    {
        let blob = try #require(key.dataRepresentation)
        try test.keychain.add(GenericPassword(account: "key", value: Secret(blob)))

        let later = try test.restart()
        let stored = try #require(try later.first(.genericPasswords.account("key")))
        try later.key(dataRepresentation: stored.value).proveBySigning(for: key.publicKey)
        expectFailure(.invalidInput) { try PrivateKey(importing: blob) }
        expectFailure(.invalidInput) { try later.key(dataRepresentation: blob.dropLast()) }
        expectFailure(.itemNotFound) { try TestKeychain().keychain.key(dataRepresentation: blob) }
        try later.delete(.privateKeys.tag("com.example.key"))
        expectFailure(.itemNotFound) { try later.key(dataRepresentation: blob) }
        #expect(try PrivateKey().dataRepresentation == nil)
    }

    @Test("A new token key is P-256, and cannot be exported") func create() throws {
        #expect(key.location == .token && key.type == .p256)
        for format in KeyFormat.all { expectFailure(.notExportable) { try key.export(as: format) } }
        #expect(
            try test.pkcs11Tool("--list-objects --type privkey").contains(
                "sensitive, always sensitive, never extractable"))
    }

    @Test("A token key is found by its tag after a restart, and signs") func load() throws {
        let found = try #require(try test.restart().first(.privateKeys.tag("com.example.key")))
        #expect(try found.publicKey.export(as: .x963) == key.publicKey.rawRepresentation)
        #expect(key.publicKey.rawRepresentation.count == 65)
        try found.proveBySigning(for: key.publicKey)
    }

    @Test("Each half of a key says which operations it supports") func askWhatWorks() throws {
        #expect(key.publicKey.supports(.encrypt, ecies) && !key.publicKey.supports(.decrypt, ecies))
        #expect(key.supports(.decrypt, ecies) && !key.supports(.encrypt, ecies))
        let ecdsa = try algorithm(named: "ecdsaSignatureMessageX962SHA256")
        #expect(key.supports(.sign, ecdsa) && !key.supports(.verify, ecdsa))
        #expect(key.publicKey.supports(.verify, ecdsa) && !key.publicKey.supports(.sign, ecdsa))
    }

    @Test("A token key decrypts what was encrypted to it, and nothing altered") func encryptAndDecrypt() throws {
        let ciphertext = try key.publicKey.encrypt(message, using: ecies)
        #expect(try key.decrypt(ciphertext, using: ecies).revealData() == message)
        #expect(ciphertext.count == message.count + 81 && ciphertext.first == 4)
        #expect(try key.publicKey.encrypt(message, using: ecies) != ciphertext)
        for offset in ciphertext.indices {
            expectFailure(.decryptionFailed) { try key.decrypt(ciphertext.flippingBit(at: offset), using: ecies) }
        }
    }

    @Test("The legacy form of ECIES works, and is not mistaken for the newer one") func legacyForm() throws {
        let legacy = try algorithm(named: "eciesEncryptionCofactorX963SHA256AESGCM")
        let ciphertext = try key.publicKey.encrypt(message, using: legacy)
        #expect(try key.decrypt(ciphertext, using: legacy).revealData() == message)
        expectFailure(.decryptionFailed) { try key.decrypt(ciphertext, using: ecies) }
        expectFailure(.decryptionFailed) {
            try key.decrypt(key.publicKey.encrypt(message, using: ecies), using: legacy)
        }
    }

    @Test("A token key decrypts what another library encrypted to it") func remoteSender() throws {
        let sent = try PythonPeer.answers(to: [
            .init(.encrypt, ecies, key: key.publicKey.export(as: .der), input: message)
        ])
        #expect(try sent.map { try key.decrypt($0).revealData() } == [message])
    }

    @Test("A signature holds for its own message and key alone") func signAndVerify() throws {
        let signature = try key.sign(message)
        try key.publicKey.verify(signature, for: message)
        expectFailure(.verificationFailed) { try key.publicKey.verify(signature, for: message + [0]) }
        expectFailure(.verificationFailed) { try key.publicKey.verify(signature.flippingBit(at: 20), for: message) }
        expectFailure(.verificationFailed) { try PrivateKey().publicKey.verify(signature, for: message) }
    }

    @Test("Signing a digest is as good as signing its message") func signADigest() throws {
        let digest = try OpenSSLProgram().run("dgst -sha256 -binary", input: message)
        let signatures = try [key.sign(message), key.sign(digest: digest)]
        for signature in signatures {
            try key.publicKey.verify(signature, for: message)
            try key.publicKey.verify(signature, forDigest: digest)
        }
        #expect(signatures[0] != signatures[1])
    }

    @Test("A key that is guarded by biometry asks the user when it is used") func biometryOnTheKey() async throws {
        let options = KeyOptions(accessControl: AccessControl(requiring: .biometry))
        let guarded = try await test.keychain.createKey(named: "face", options: options)
        let ciphertext = try guarded.publicKey.encrypt(message)
        #expect(test.presence.requests.isEmpty)
        try guarded.publicKey.verify(await guarded.sign(message), for: message)
        #expect(test.presence.requests.count == 1)
        test.presence.answer = .cancel
        await expectAsyncFailure(.promptCancelled) { try await guarded.decrypt(ciphertext) }
        await expectAsyncFailure(.promptCancelled) { try await guarded.sign(message) }

        let user = SlowUser()
        let keychain = try user.open(test, options: allowingBiometry)
        let waiting = Task { try await keychain.first(.privateKeys.named("face"))?.decrypt(ciphertext) }
        await user.waitForPrompts()
        try key.publicKey.verify(await key.sign(message), for: message)
        user.answer()
        #expect(try await waiting.value?.revealData() == message)
    }
}
