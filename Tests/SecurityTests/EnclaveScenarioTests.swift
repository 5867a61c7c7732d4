import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import TestSupport
import Testing

@Suite(.alsoThroughDaemon) struct AppleEnclaveScenarioTests {
    let ecies = SecKeyAlgorithm.eciesEncryptionCofactorVariableIVX963SHA256AESGCM

    @Test("A Secure Enclave key is kept as a password") func enclaveKeyAsAPassword() throws {
        try withAppleTestKeychain { _ in
            #expect(SecureEnclave.isAvailable)
            let key = try SecureEnclave.P256.Signing.PrivateKey()
            try store(password("enclave") + [kSecValueData: key.dataRepresentation])
            #expect(delete([kSecClass: kSecClassKey]) == errSecItemNotFound)

            let blob = try data(of: password("enclave"))
            let rebuilt = try SecureEnclave.P256.Signing.PrivateKey(dataRepresentation: blob)
            let signature = try rebuilt.signature(for: message)
            #expect(key.publicKey.isValidSignature(signature, for: message))
            #expect(!key.publicKey.isValidSignature(signature, for: message + [0]))
            let digest = try Secret(sha256(message))
            #expect(try key.publicKey.isValidSignature(rebuilt.signature(for: digest), for: message))
            #expect(
                try key.publicKey.isValidSignature(.init(derRepresentation: signature.derRepresentation), for: digest))
            let verifier = try importKey(
                key.publicKey.x963Representation, type: kSecAttrKeyTypeEC, keyClass: kSecAttrKeyClassPublic)
            #expect(verifier.accepts(signature.derRepresentation))

            #expect(throws: KeychainError.self) {
                try SecureEnclave.P256.KeyAgreement.PrivateKey(dataRepresentation: blob)
            }
            #expect(throws: KeychainError.self) {
                try withAppleTestKeychain { _ in try SecureEnclave.P256.Signing.PrivateKey(dataRepresentation: blob) }
            }
            try key.destroy()
            #expect(throws: KeychainError.self) { try SecureEnclave.P256.Signing.PrivateKey(dataRepresentation: blob) }
        }
    }

    @Test("A guarded Secure Enclave key agrees on a secret with a peer") func enclaveKeyAgreement() throws {
        try withAppleTestKeychain { test in
            let context = LAContext()
            context.localizedReason = "Pair"
            let made = try SecureEnclave.P256.KeyAgreement.PrivateKey(
                accessControl: control([.privateKeyUsage, .userPresence]))
            let key = try SecureEnclave.P256.KeyAgreement.PrivateKey(
                dataRepresentation: made.dataRepresentation, authenticationContext: context)
            let peer = try PrivateKey()
            let secret = try key.sharedSecretFromKeyAgreement(
                with: .init(x963Representation: peer.publicKey.rawRepresentation))
            #expect(
                try Secret(secret)
                    == peer.sharedSecret(with: PublicKey(importing: utf8(key.publicKey.pemRepresentation))))
            #expect(test.presence.requests.map(\.reason) == ["Pair"])
        }
    }

    @Test("A Secure Enclave key is made, is found again, and says what it supports") func createLoadAndAsk() throws {
        try withAppleTestKeychain { test in
            let key = try enclaveKey(tag: "device")
            let half = try key.half
            #expect(osStatus { try key.exported } == errSecUnimplemented)
            #expect(try half.exported.count == 65)
            #expect(try test.launch("public-key", "device") == half.exported.base64EncodedString())

            let operations: [SecKeyOperationType] = [.encrypt, .decrypt, .sign, .verify]
            func abilities(_ key: SecKey, _ algorithm: SecKeyAlgorithm) -> [SecKeyOperationType] {
                operations.filter { SecKeyIsAlgorithmSupported(key, $0, algorithm) }
            }
            #expect([abilities(half, ecies), abilities(key, ecies)] == [[.encrypt], [.decrypt]])
            #expect([half, key].map { abilities($0, .ecdsaSignatureMessageX962SHA256) } == [[.verify], [.sign]])
        }
    }

    @Test("A token key decrypts what was encrypted to it, and nothing altered") func encryptAndDecrypt() throws {
        try withAppleTestKeychain { _ in
            let key = try enclaveKey(tag: "device")
            let legacy = SecKeyAlgorithm.eciesEncryptionCofactorX963SHA256AESGCM
            for (form, other) in [(ecies, legacy), (legacy, ecies)] {
                var sealed = try key.half.sealed(message, form)
                #expect(sealed.count == message.count + 81)
                #expect(try sealed != key.half.sealed(message, form))
                #expect(try key.opened(sealed, form) == message)
                #expect(osStatus { try key.opened(sealed, other) } == errSecParam)
                sealed[70] ^= 1
                #expect(osStatus { try key.opened(sealed, form) } == errSecParam)
            }
        }
    }

    @Test("A token key decrypts what another library encrypted to it") func remoteSender() throws {
        let sender = """
            import hashlib, sys
            from cryptography.hazmat.primitives import serialization as s
            from cryptography.hazmat.primitives.asymmetric import ec
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
            recipient = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), sys.stdin.buffer.read())
            own = ec.generate_private_key(ec.SECP256R1())
            point = own.public_key().public_bytes(s.Encoding.X962, s.PublicFormat.UncompressedPoint)
            derived = hashlib.sha256(own.exchange(ec.ECDH(), recipient) + bytes([0, 0, 0, 1]) + point).digest()
            sys.stdout.buffer.write(point + AESGCM(derived[:16]).encrypt(derived[16:], b"from afar", None))
            """
        try withAppleTestKeychain { _ in
            let key = try enclaveKey(tag: "device")
            let sealed = try Program.run(["/usr/bin/python3", "-c", sender], input: key.half.exported).output
            #expect(try key.opened(sealed, ecies) == utf8("from afar"))
        }
    }

    @Test("A Secure Enclave key signs messages and digests") func signMessagesAndDigests() throws {
        try withAppleTestKeychain { _ in
            let key = try enclaveKey(tag: "device")
            let (half, digest) = try (key.half, sha256(message))
            let signatures = try [key.signed(), key.signed(digest, .ecdsaSignatureDigestX962SHA256)]
            #expect(signatures[0] != signatures[1])
            for signature in signatures {
                #expect(half.accepts(signature))
                #expect(half.accepts(signature, digest, .ecdsaSignatureDigestX962SHA256))
                #expect(!half.accepts(signature, message + [0]))
                #expect(try !generate(curve()).half.accepts(signature))
            }
            var error: Unmanaged<CFError>?
            #expect(
                !SecKeyVerifySignature(
                    half, .ecdsaSignatureMessageX962SHA256, message as CFData, digest as CFData, &error))
            #expect(try CFErrorGetCode(#require(error).takeRetainedValue()) == Int(errSecVerifyFailed))
        }
    }

    @Test("A key that is guarded by biometry asks the user when it is used") func biometryOnTheKey() throws {
        var options = Keychain.Options()
        options.treatsBiometryAsPresence = true
        try withAppleTestKeychain(options: options) { test in
            let key = try enclaveKey(tag: "device", flags: .biometryCurrentSet)
            let sealed = try key.half.sealed(message, ecies)
            #expect(test.presence.requests.isEmpty)
            #expect(try key.half.accepts(key.signed()))
            #expect(try key.opened(sealed, ecies) == message)
            #expect(test.presence.requests.count == 2)
            test.presence.answer = .cancel
            #expect(
                [osStatus { try key.signed() }, osStatus { try key.opened(sealed, ecies) }] == [
                    errSecUserCanceled, errSecUserCanceled,
                ])

            let (asked, answered, done) = (
                DispatchSemaphore(value: 0), DispatchSemaphore(value: 0), DispatchSemaphore(value: 0)
            )
            options.presencePrompt = { _ in
                asked.signal()
                answered.wait()
                return test.pin
            }
            try AppleKeychain.using(test.reopen(options: options)) {
                let waiting: SecKey = try find([kSecClass: kSecClassKey, kSecReturnRef: true])
                Thread.detachNewThread { if (try? waiting.signed()) != nil { done.signal() } }
                try #require(asked.wait(timeout: .now() + 60) == .success)
                #expect(osStatus { try enclaveKey(tag: "meanwhile").signed() } == errSecSuccess)
                #expect(done.wait(timeout: .now()) == .timedOut)
                answered.signal()
                #expect(done.wait(timeout: .now() + 60) == .success)
            }
        }
    }
}
