import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// A key of ours and a key of Python's, which use each algorithm on each other.
private struct Conversation {
    let key: PrivateKey
    let peer: PublicKey
    let publicDER: Data
    let peerDER: Data
    var requests: [PythonPeer.Request] = []
    var checks: [(Data) throws -> Void] = []

    init(_ key: PrivateKey) throws {
        let other = try PrivateKey.fromOpenSSL(key.type)
        self.key = key
        peer = other.publicKey
        publicDER = try key.publicKey.export(as: .der)
        peerDER = try other.export(as: .der).revealData()
    }

    mutating func ask(_ request: PythonPeer.Request, check: @escaping (Data) throws -> Void) {
        requests.append(request)
        checks.append(check)
    }

    mutating func use(_ algorithm: KeyAlgorithm, to operation: KeyOperation) throws {
        let (key, peer, name) = (key, peer, Comment(rawValue: algorithm.name))
        switch operation {
        case .sign:
            let hash = HashAlgorithm.all.first { algorithm.name.hasSuffix($0.name) } ?? .sha256
            let input = algorithm.name.contains("Digest") ? Data(try hash.digest(of: message)) : message
            let signature = try key.sign(input, using: algorithm)
            ask(.init(.verify, algorithm, key: publicDER, input: input, extra: signature)) {
                #expect($0 == PythonPeer.accepted, name)
            }
            ask(.init(.sign, algorithm, key: peerDER, input: input)) { theirs in
                try peer.verify(theirs, for: input, using: algorithm)
                expectFailure(.verificationFailed) {
                    try peer.verify(theirs, for: input.flippingBit(at: 3), using: algorithm)
                }
            }
        case .decrypt:
            let plaintext =
                Data(count: algorithm.name.hasSuffix("Raw") ? key.type.bits / 8 - message.count : 0) + message
            ask(.init(.encrypt, algorithm, key: publicDER, input: message)) {
                let decrypted = try key.decrypt($0, using: algorithm)
                #expect(decrypted.revealData() == plaintext, name)
            }
            ask(.init(.decrypt, algorithm, key: peerDER, input: try peer.encrypt(message, using: algorithm))) {
                #expect($0 == plaintext, name)
            }
        default:
            let derives = algorithm.name.contains("X963")
            let secret = try key.sharedSecret(
                with: peer, using: algorithm, byteCount: derives ? PythonPeer.derivedSize : nil,
                sharedInfo: derives ? message : Data())
            ask(.init(.keyAgreement, algorithm, key: peerDER, input: publicDER, extra: message)) {
                #expect($0 == secret.revealData(), name)
            }
        }
    }

    func attempt(_ algorithm: KeyAlgorithm, to operation: KeyOperation) throws {
        switch operation {
        case .sign: _ = try key.sign(message, using: algorithm)
        case .decrypt: _ = try key.decrypt(message, using: algorithm)
        default: _ = try key.sharedSecret(with: peer, using: algorithm)
        }
    }

    /// Uses all that the key says it supports, tries all the rest, and returns how many algorithms worked.
    mutating func useEveryAlgorithm() throws -> Int {
        var count = 0
        for algorithm in KeyAlgorithm.allCases {
            for operation in [KeyOperation.sign, .decrypt, .keyAgreement] {
                if key.supports(operation, algorithm) {
                    try use(algorithm, to: operation)
                    count += 1
                } else {
                    expectFailure(.unsupported) { try attempt(algorithm, to: operation) }
                }
            }
        }
        let answers = try PythonPeer.answers(to: requests)
        #expect(answers.count == checks.count)
        for (answer, check) in zip(answers, checks) { try check(answer) }
        return count
    }
}

@Suite(.alsoThroughDaemon) struct AlgorithmTests {
    @Test(
        "Every algorithm that a key supports agrees with Python both ways, and the others are refused",
        arguments: [KeyType.p256, .p384, .p521, .rsa2048, .rsa3072, .rsa4096], [KeyLocation.token, .store])
    func everyAlgorithm(type: KeyType, location: KeyLocation) throws {
        try withTestKeychain { keychain in
            try keychain.createKey(named: "key", type: type, in: location)
            var conversation = try Conversation(#require(try keychain.first(.privateKeys.named("key"))))
            #expect(try conversation.useEveryAlgorithm() == (type.family == .rsa ? 34 : 37))
        }
    }

    @Test("A key that needs presence has every algorithm too", arguments: [KeyType.p256, .rsa2048])
    func guardedTokenKey(type: KeyType) throws {
        let test = try TestKeychain()
        let options = KeyOptions(accessControl: AccessControl(requiring: .userPresence))
        var conversation = try Conversation(test.keychain.createKey(type: type, options: options))
        let count = try conversation.useEveryAlgorithm()
        #expect(count == (type == .p256 ? 37 : 34))
        #expect(test.presence.requests.count == count)
    }

    @Test(
        "Curve25519 keys work on the token and in the store", arguments: [KeyType.ed25519, .x25519],
        [KeyLocation.token, .store])
    func curve25519(type: KeyType, location: KeyLocation) throws {
        try withTestKeychain { keychain in
            var conversation = try Conversation(keychain.createKey(type: type, in: location))
            #expect(try conversation.useEveryAlgorithm() == 1)
        }
    }

    @Test("A 1024-bit RSA key is imported but not made, and lacks what does not fit in it") func oldRSAKey() throws {
        expectFailure(.unsupported, "cannot be generated") { try PrivateKey(type: .rsa(bits: 1024)) }
        let key = try PrivateKey.fromOpenSSL(.rsa(bits: 1024))
        #expect(!key.supports(.sign, .rsaPSS(.sha512)) && !key.supports(.decrypt, .rsaOAEP(.sha512)))
        var conversation = try Conversation(key)
        #expect(try conversation.useEveryAlgorithm() == 30)
    }

    @Test("A key does only what it was made for", arguments: [KeyLocation.token, .store])
    func limitedUses(location: KeyLocation) throws {
        try withTestKeychain { keychain in
            for (uses, count) in [(KeyUses.sign, 22), (.decrypt, 9), (.keyAgreement, 6)] {
                var conversation = try Conversation(keychain.createKey(in: location, options: KeyOptions(uses: uses)))
                #expect(try conversation.useEveryAlgorithm() == count)
            }
        }
    }

    @Test(
        "OpenSSL accepts signatures whose r or s is short or has its top bit set",
        arguments: [KeyLocation.token, .store])
    func unusualSignatures(location: KeyLocation) throws {
        let test = try TestKeychain()
        let key = try test.keychain.createKey(in: location)
        var found: [String: Data] = [:]
        // One number in 512 is short.
        for _ in 0..<50_000 where found.count < 4 {
            let signature = try key.sign(message)
            let lengths = ["r": signature[3], "s": signature[5 + Int(signature[3])]]
            for (name, length) in lengths where length != 32 {
                found["\(name)-\(length < 32 ? "short" : "high")"] = signature
            }
        }
        #expect(found.count == 4)
        let openssl = try OpenSSLProgram(files: found.merging(["key": key.publicKey.export()]) { $1 })
        for (name, signature) in found {
            #expect(
                try openssl.run("dgst -sha256 -verify key -signature \(name)", input: message).text == "Verified OK\n")
            try key.publicKey.verify(signature, for: message)
        }
    }

    @Test("Every bad ciphertext gives the same error", arguments: [KeyLocation.token, .store])
    func decryptionFailuresLookAlike(location: KeyLocation) throws {
        let test = try TestKeychain()
        let families: [KeyType: [KeyAlgorithm]] = [
            .p256: [.ecies(.sha256), .ecies(.sha1, variableIV: false)],
            .rsa2048: [.rsaOAEP(.sha1), .rsaOAEP(.sha256), .rsaOAEPWithAESGCM(.sha1), .rsaOAEPWithAESGCM(.sha256)],
        ]
        var errors: Set<KeychainError?> = []
        for (type, algorithms) in families {
            let key = try test.keychain.createKey(type: type, in: location)
            for algorithm in algorithms {
                let good = try key.publicKey.encrypt(message, using: algorithm)
                let bad: [Data] = [
                    Data(), good.prefix(20), good.dropLast(), good + [0], Data(count: good.count),
                    Data(repeating: 0xFF, count: good.count), good.flippingBit(at: 0), good.flippingBit(at: 40),
                    good.flippingBit(at: good.count - 1),
                    try PrivateKey.fromOpenSSL(type).publicKey.encrypt(message, using: algorithm),
                ]
                for ciphertext in bad {
                    errors.insert(expectFailure(.decryptionFailed) { try key.decrypt(ciphertext, using: algorithm) })
                }
                #expect(try key.decrypt(good, using: algorithm).revealData() == message)
                #expect(try key.decrypt(key.publicKey.encrypt(Data(), using: algorithm), using: algorithm).isEmpty)
            }
        }
        #expect(errors.count == 1)
    }

    @Test("Input that an algorithm cannot take is refused with its cause") func badInput() throws {
        let (curve, rsa) = try (PrivateKey(), PrivateKey.fromOpenSSL(.rsa2048))
        expectFailure(.invalidInput, "has 31 bytes") { try curve.sign(digest: Data(count: 31)) }
        expectFailure(.invalidInput, "takes 32") { try rsa.sign(digest: Data(count: 33)) }
        expectFailure(.invalidInput, "has 0 bytes") { try curve.publicKey.verify(message, forDigest: Data()) }
        expectFailure(.unsupported, "whole messages") { try PrivateKey(type: .ed25519).sign(digest: Data(count: 32)) }
        for (algorithm, most) in [(KeyAlgorithm.rsaOAEP(.sha256), 190), (.rsaPKCS1Encryption, 245)] {
            #expect(try rsa.publicKey.encrypt(Data(count: most), using: algorithm).count == 256)
            expectFailure(.invalidInput, "at most \(most)") {
                try rsa.publicKey.encrypt(Data(count: most + 1), using: algorithm)
            }
        }
        expectFailure(.invalidInput, "below the modulus") {
            try rsa.sign(Data(repeating: 0xFF, count: 256), using: algorithm(named: "rsaSignatureRaw"))
        }
        expectFailure(.invalidInput, "p384") { try curve.sharedSecret(with: PrivateKey(type: .p384).publicKey) }
        for size in [nil, 0, -1, Int.max] {
            expectFailure(.invalidInput, "size") {
                try curve.sharedSecret(with: curve.publicKey, using: .ecdhX963(.sha256), byteCount: size)
            }
        }
        expectFailure(.invalidInput, "low order") {
            try PrivateKey(type: .x25519).sharedSecret(
                with: PublicKey(rawRepresentation: Data(count: 32), family: .x25519))
        }
        let signature = try curve.sign(message)
        for bad in [Data(), signature + [0], signature.dropLast(), Data([0x30, 6, 2, 1, 0, 2, 1, 0])] {
            expectFailure(.verificationFailed) { try curve.publicKey.verify(bad, for: message) }
        }
    }

    @Test("A file is signed as its contents are", arguments: [KeyType.p256, .rsa2048, .ed25519])
    func files(type: KeyType) throws {
        let contents = Data(repeating: 7, count: 300_000)
        let openssl = try OpenSSLProgram(files: ["file": contents])
        let key = try PrivateKey.fromOpenSSL(type)
        try key.publicKey.verify(key.sign(fileAt: openssl.path("file")), for: contents)
        try key.publicKey.verify(key.sign(contents), forFileAt: openssl.path("file"))
        expectFailure(.invalidInput, "No such file") { try key.sign(fileAt: openssl.path("absent")) }
    }
}
