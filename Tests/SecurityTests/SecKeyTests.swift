import Foundation
import Harness
import Keyhold
import KeyholdTesting
import TestSupport
import Testing

@testable import KeyholdSecurity

@Suite(.alsoThroughDaemon) struct SecKeyTests {
    @Test("Every algorithm works with its kind of key") func everyAlgorithmWorksWithItsKindOfKey() throws {
        let keys = try [generate(curve()), generate(rsa())]
        let all = SecKeyAlgorithm.signatures + SecKeyAlgorithm.encryptions + SecKeyAlgorithm.keyExchanges
        #expect(Set(all.compactMap(\.algorithm)) == Set(KeyAlgorithm.allCases).subtracting([.ed25519, .x25519]))
        for algorithm in all {
            let name = algorithm.rawValue as String
            #expect(SecKeyAlgorithm(rawValue: algorithm.rawValue) == algorithm)
            let (key, other) = name.contains(":RSA:") ? (keys[1], keys[0]) : (keys[0], keys[1])
            if name.contains(":sign:") {
                let sizes = ["SHA1": 20, "SHA224": 28, "SHA384": 48, "SHA512": 64]
                let input = Data(repeating: 7, count: sizes.first { name.contains($0.key) }?.value ?? 32)
                #expect(try key.half.accepts(key.signed(input, algorithm), input, algorithm), "\(name)")
                #expect(osStatus { try other.signed(input, algorithm) } == errSecParam)
            } else if name.contains(":encrypt:") {
                #expect(
                    try key.opened(key.half.sealed(message, algorithm), algorithm).suffix(message.count) == message,
                    "\(name)")
                #expect(osStatus { try key.sealed(message, algorithm) } == errSecParam)
            } else {
                let peer = try generate(curve())
                let size: [SecKeyKeyExchangeParameter: Any] = [.requestedSize: 40]
                let secrets = try [(key, peer), (peer, key)].map { own, far in
                    let half = try far.half
                    return try throwing { SecKeyCopyKeyExchangeResult(own, algorithm, half, size as CFDictionary, $0) }
                        as Data
                }
                #expect(secrets[0] == secrets[1] && secrets[0].count == (name.contains("KDF") ? 40 : 32), "\(name)")
            }
        }
        #expect(osStatus { try keys[0].signed(message, SecKeyAlgorithm(rawValue: "algid:sign:other")) } == errSecParam)
    }

    @Test("Key exchange derives keys as X9.63 says") func keyExchangeDerivesAsX963Says() throws {
        let (own, peer) = try (generate(curve()), generate(curve()).half)
        func exchange(_ algorithm: SecKeyAlgorithm, _ parameters: Entries) throws -> Data {
            try throwing { SecKeyCopyKeyExchangeResult(own, algorithm, peer, parameters as CFDictionary, $0) } as Data
        }
        let parameters: Entries = [
            SecKeyKeyExchangeParameter.requestedSize.rawValue: 32,
            SecKeyKeyExchangeParameter.sharedInfo.rawValue: message,
        ]
        let input = try exchange(.ecdhKeyExchangeStandard, [:]) + Data([0, 0, 0, 1]) + message
        #expect(try exchange(.ecdhKeyExchangeStandardX963SHA256, parameters) == sha256(input))
        #expect(osStatus { try exchange(.ecdhKeyExchangeStandardX963SHA256, [:]) } == errSecParam)
    }

    @Test("The older signing calls agree with the newer") func theOlderSigningCallsAgreeWithTheNewer() throws {
        let digest = [UInt8](try sha256(message))
        for (key, algorithm) in try [
            (generate(rsa()), SecKeyAlgorithm.rsaSignatureMessagePKCS1v15SHA256),
            (generate(curve()), .ecdsaSignatureMessageX962SHA256),
        ] {
            var signature = [UInt8](repeating: 0, count: 256)
            var size = signature.count
            try check(SecKeyRawSign(key, .PKCS1SHA256, digest, digest.count, &signature, &size))
            #expect(try key.half.accepts(Data(signature.prefix(size)), message, algorithm))
            #expect(try SecKeyRawVerify(key.half, .PKCS1SHA256, digest, digest.count, signature, size) == errSecSuccess)
            #expect(try SecKeyRawVerify(key.half, .PKCS1SHA256, digest, -1, signature, size) == errSecParam)
        }
    }

    @Test("A key is stored and replaced through its data") func keysGoInAndChangeAsData() throws {
        try withAppleTestKeychain { _ in
            let (first, second) = try (generate(curve()), generate(curve(384)))
            let keys: Entries = [kSecClass: kSecClassKey, kSecAttrKeyType: kSecAttrKeyTypeEC]
            for (tag, old, new) in try [("private", first, second), ("public", first.half, second.half)] {
                let item = keys + [kSecAttrApplicationTag: tag]
                try store(item + [kSecValueData: old.exported])
                #expect(try key(item) == old)
                #expect(update(item, [kSecValueData: message]) == errSecParam)
                try check(update(item, [kSecValueData: new.exported]))
                #expect(try key(item + curve(384)).exported == new.exported)
            }
            let onToken = try enclaveKey(tag: "device")
            #expect(try update(keys, [kSecValueData: first.exported]) == errSecParam)
            try check(update(keys, [kSecAttrLabel: "all"]))
            #expect(try count(keys + [kSecAttrLabel: "all"]) == 3)
            #expect(try onToken.half.accepts(key([kSecAttrApplicationTag: "device"]).signed()))
            try check(delete([kSecValueRef: second.half]))
            #expect(try key([kSecAttrApplicationTag: "private"]) == second)
            #expect(try count(keys) == 2)
        }
    }

    @Test("Attributes describe the key") func attributesDescribeTheKey() throws {
        try withAppleTestKeychain { _ in
            let key = try generate(curve(384))
            let own = try #require(SecKeyCopyAttributes(key) as? [CFString: Any])
            #expect([kSecAttrKeyType, kSecAttrKeyClass].map { own[$0] as? String } == ["73", "1"])
            #expect(own[kSecAttrKeySizeInBits] as? Int == 384 && SecKeyGetBlockSize(key) == 48)
            let hash = try Program.run(["openssl", "dgst", "-sha1", "-binary"], input: key.half.exported).output
            #expect(own[kSecAttrApplicationLabel] as? Data == hash)
            #expect(
                try throwing {
                    SecKeyCreateWithData(own[kSecValueData] as? CFData ?? CFData(), own as CFDictionary, $0)
                } == key)

            try store([kSecValueRef: key])
            #expect(try attributes(of: [kSecValueRef: key])[kSecAttrKeyType] as? Int == 73)
            #expect(try probe([kSecValueRef: key.half]) == errSecItemNotFound)
            let onToken = try #require(try SecKeyCopyAttributes(enclaveKey(tag: "device")) as? [String: Any])
            #expect(onToken["tkid"] as? String == "com.apple.setoken" && onToken["extr"] as? Bool == false)
            #expect(onToken["v_Data"] == nil)
            let query: Entries = [kSecClass: kSecClassKey, kSecAttrTokenID: kSecAttrTokenIDSecureEnclave]
            #expect(probe(query + [kSecReturnData: true]) == errSecUnimplemented)
            #expect(try count(query + [kSecReturnData: false]) == 1)
        }
    }
}
