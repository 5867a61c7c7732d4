import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import TestSupport
import Testing

@Suite(.alsoThroughDaemon) struct AppleSoftwareKeyScenarioTests {
    let tagged: Entries = [kSecClass: kSecClassKey, kSecAttrApplicationTag: utf8("com.example.key")]

    @Test("A throw-away key pair works, and is not stored", arguments: [false, true]) func throwawayPair(
        sizeIsText: Bool
    ) throws {
        try withAppleTestKeychain { _ in
            var publicKey: SecKey?
            var privateKey: SecKey?
            try check(
                SecKeyGeneratePair((sizeIsText ? rsa("2048") : rsa(2048)) as CFDictionary, &publicKey, &privateKey))
            let (sender, recipient) = try (#require(publicKey), #require(privateKey))
            for padding: SecPadding in [.PKCS1, .OAEP, []] {
                var size = SecKeyGetBlockSize(sender)
                var sealed = [UInt8](repeating: 0, count: size)
                var opened = sealed
                try check(SecKeyEncrypt(sender, padding, [UInt8](message), message.count, &sealed, &size))
                #expect(size == 256)
                var short = 3
                #expect(SecKeyDecrypt(recipient, padding, sealed, sealed.count, &opened, &short) == errSecParam)
                try check(SecKeyDecrypt(recipient, padding, sealed, sealed.count, &opened, &size))
                #expect(Data(opened.prefix(size)) == message)
            }
            #expect(probe([kSecClass: kSecClassKey]) == errSecItemNotFound)
        }
    }

    @Test("Both halves of a lasting key pair are found again by their tags") func lastingPair() throws {
        try withAppleTestKeychain { test in
            let halves: Entries = [
                kSecPublicKeyAttrs: [kSecAttrIsPermanent: true, kSecAttrApplicationTag: "public"] as Entries,
                kSecPrivateKeyAttrs: ["perm": true, "atag": "private"] as [String: Any],
            ]
            try check(SecKeyGeneratePair((rsa() + halves) as CFDictionary, nil, nil))
            #expect(try test.launch("round-trip", "hello") == "hello")
            #expect(try test.launch("public-key", "unknown") == "\(errSecItemNotFound)")
        }
    }

    @Test("Keys that were made elsewhere are stored and found under one tag") func keysFromElsewhereUnderOneTag() throws
    {
        try withAppleTestKeychain { _ in
            let query = tagged + [kSecAttrKeyType: kSecAttrKeyTypeRSA]
            let large = try generate(rsa())
            try store(tagged + [kSecValueRef: large])
            #expect(try key(query).exported == large.exported)
            #expect(
                try key(query).opened(large.half.sealed(message, .rsaEncryptionPKCS1), .rsaEncryptionPKCS1) == message)
            #expect(probe(tagged + [kSecAttrKeyType: kSecAttrKeyTypeEC]) == errSecItemNotFound)

            let script = "openssl genrsa 1024 | openssl rsa -traditional -outform DER"
            let small = try importKey(Program.run(["sh", "-ec", script]).output, type: kSecAttrKeyTypeRSA)
            try store(tagged + [kSecValueRef: small])
            try store(tagged + [kSecValueRef: large.half])
            let all: [SecKey] = try find(query + [kSecReturnRef: true, kSecMatchLimit: kSecMatchLimitAll])
            #expect(try Set(all) == [large, small, large.half])
            #expect(try all.contains(key(query)))
            #expect(try key(query + [kSecAttrKeyClass: kSecAttrKeyClassPrivate, kSecAttrKeySizeInBits: 1024]) == small)
            #expect(
                try key(query + [kSecAttrKeyClass: kSecAttrKeyClassPublic, kSecAttrKeySizeInBits: 2048]) == large.half)
        }
    }

    @Test("A program that looks before it creates a key finds the one that it has") func lookBeforeCreating() throws {
        try withAppleTestKeychain { _ in
            let first = try generate(curve() + tagged + [kSecAttrIsPermanent: false])
            try store([kSecValueRef: first])
            #expect(try key(tagged + curve()) == first)

            let other = tagged + [kSecAttrApplicationTag: "other"]
            let second = try generate(curve() + [kSecPrivateKeyAttrs: other + [kSecAttrIsPermanent: true]])
            #expect(delete(tagged + curve()) == errSecSuccess)
            let third = try generate(curve())
            try store(tagged + [kSecValueRef: third])
            #expect(try [count(tagged), count(other)] == [1, 1])
            #expect(try [key(tagged), key(other)] == [third, second])
        }
    }

    @Test("CryptoKit's keys are stored and loaded again") func storeAndLoadCryptoKitKeys() throws {
        try withAppleTestKeychain { _ in
            for (type, size) in [(KeyType.p256, 97), (.p384, 145), (.p521, 199)] {
                for label in ["signing", "agreement"] {
                    let bytes = try PrivateKey(type: type).export(as: .x963).revealData()
                    let item: Entries = [
                        kSecClass: kSecClassKey, kSecAttrApplicationLabel: label,
                        kSecAttrAccessible: kSecAttrAccessibleWhenUnlocked, kSecUseDataProtectionKeychain: true,
                    ]
                    try store(item + [kSecValueRef: importKey(bytes, type: kSecAttrKeyTypeECSECPrimeRandom)])
                    #expect(bytes.count == size)
                    #expect(try key([kSecAttrApplicationLabel: label] + curve(type.bits)).exported == bytes)
                    #expect(try add(item + [kSecValueRef: generate(curve(type.bits))]) == errSecDuplicateItem)
                    #expect(osStatus { try importKey(bytes.dropLast(), type: kSecAttrKeyTypeEC) } == errSecParam)
                }
            }
            #expect(try count([kSecClass: kSecClassKey, kSecAttrApplicationLabel: "signing"]) == 3)
            #expect(probe([kSecClass: kSecClassKey, kSecAttrApplicationLabel: "unknown"]) == errSecItemNotFound)
        }
    }

    @Test("Curve25519 and symmetric keys are kept as passwords") func otherKeysAsPasswords() throws {
        try withAppleTestKeychain { _ in
            func roundTrip(_ account: String, _ bytes: Secret) throws -> Data {
                let item: Entries = [
                    kSecAttrAccessible: kSecAttrAccessibleWhenUnlocked, kSecValueData: bytes.revealData(),
                ]
                try store(password(account) + item)
                return try data(of: password(account))
            }
            let (signer, agreer, peer) = try (
                PrivateKey(type: .ed25519), PrivateKey(type: .x25519), PrivateKey(type: .x25519)
            )
            let newSigner = try PrivateKey(
                rawRepresentation: roundTrip("ed", signer.export(as: .raw)), family: .ed25519)
            #expect(try newSigner.sign(message) == signer.sign(message))
            let newAgreer = try PrivateKey(rawRepresentation: roundTrip("x", agreer.export(as: .raw)), family: .x25519)
            #expect(try newAgreer.sharedSecret(with: peer.publicKey) == peer.sharedSecret(with: agreer.publicKey))
            var symmetric = [UInt8](repeating: 0, count: 32)
            #expect(SecRandomCopyBytes(kSecRandomDefault, symmetric.count, &symmetric) == errSecSuccess)
            #expect(Set(symmetric).count > 8)
            #expect(try roundTrip("aes", Secret(symmetric)) == Data(symmetric))
        }
    }
}
