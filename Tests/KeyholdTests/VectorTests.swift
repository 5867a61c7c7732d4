import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

private let vectorFolder = "\(repositoryRoot)/../shared/vectors"

/// One known answer, from another implementation.
private struct Vector {
    let fields: [String: Any]

    static func all(in file: String, expecting count: Int) throws -> [Vector] {
        let json = try JSONSerialization.jsonObject(
            with: Data(contentsOf: URL(fileURLWithPath: "\(vectorFolder)/\(file)")))
        let cases = try #require((json as? [String: Any])?["vectors"] as? [[String: Any]])
        #expect(cases.count == count)
        return cases.map(Vector.init)
    }

    subscript(name: String) -> Data {
        get throws { Data(try #require((fields[name] as? String).flatMap { Bytes(hex: $0.utf8) }, "\(id): \(name)")) }
    }

    var id: Comment { "\(fields["id"] ?? "")" }
    var isValid: Bool { fields["valid"] as? Bool ?? true }
    var algorithmName: String { (fields["algorithm"] as? String ?? "").replacing("kSecKeyAlgorithm", with: "") }

    var hash: HashAlgorithm {
        get throws { try #require(HashAlgorithm.all.first { $0.name == fields["hash"] as? String }) }
    }

    func checkVerdict(on signature: String = "signature", family: KeyType.Family, using algorithm: KeyAlgorithm) throws
    {
        let (key, signature, message) = try (self["public_key"], self[signature], self["message"])
        do {
            try PublicKey(rawRepresentation: key, family: family).verify(signature, for: message, using: algorithm)
            #expect(isValid, id)
        } catch let error as KeychainError {
            #expect(!isValid && [.verificationFailed, .invalidInput].contains(error.code), "\(id): \(error)")
        }
    }
}

@Suite(
    .enabled(if: FileManager.default.fileExists(atPath: vectorFolder), "the public vectors are not beside the checkout")
)
final class VectorTests {
    /// Checking an RSA key's primes takes long, and cases share keys.
    private var keys: [Data: PrivateKey] = [:]

    private func key(of vector: Vector, _ family: KeyType.Family) throws -> PrivateKey {
        let bytes = try vector["private_key"]
        let key = try keys[bytes] ?? PrivateKey(rawRepresentation: bytes, family: family)
        keys[bytes] = key
        if vector.fields["public_key"] != nil {
            #expect(try key.publicKey.rawRepresentation == vector["public_key"], vector.id)
        }
        return key
    }

    @Test(
        "What Apple's platforms encrypted is decrypted",
        arguments: [("ecies", 14), ("rsa-oaep-aesgcm", 5), ("rsa-encrypt", 8)])
    func decryptsWhatAppleEncrypted(file: String, count: Int) throws {
        for vector in try Vector.all(in: "apple/\(file).json", expecting: count) {
            let key = try key(of: vector, file == "ecies" ? .ellipticCurve : .rsa)
            var expected = try vector["message"]
            if vector.algorithmName.hasSuffix("Raw") {
                expected = Data(count: key.type.bits / 8 - expected.count) + expected
            }
            for name in [vector.algorithmName, vector.algorithmName.replacing("Cofactor", with: "Standard")] {
                #expect(
                    try key.decrypt(vector["ciphertext"], using: algorithm(named: name)).revealData() == expected,
                    vector.id)
            }
        }
    }

    @Test("RSA signatures are the same as Apple's") func makesApplesRSASignatures() throws {
        for vector in try Vector.all(in: "apple/rsa-sign.json", expecting: 38) {
            let algorithm = try algorithm(named: vector.algorithmName)
            try vector.checkVerdict(family: .rsa, using: algorithm)
            #expect(
                try key(of: vector, .rsa).sign(vector["message"], using: algorithm) == vector["signature"], vector.id)
        }
    }

    @Test("Apple's ECDSA signatures get the expected verdicts") func judgesApplesECDSASignatures() throws {
        for vector in try Vector.all(in: "apple/ecdsa.json", expecting: 4) {
            try vector.checkVerdict(family: .ellipticCurve, using: algorithm(named: vector.algorithmName))
        }
    }

    @Test("An identity is hashed as Apple hashes it") func hashesAnIdentityAsAppleDoes() throws {
        for vector in try Vector.all(in: "apple/identity.json", expecting: 1) {
            let identity = try Identity(
                certificate: X509Certificate(importing: vector["certificate"]), privateKey: key(of: vector, .rsa))
            #expect(try identity.publicKeyHash == vector["public_key_sha1"])
            #expect(try identity.subjectKeyID == vector["public_key_sha1"])
            #expect(try identity.privateKey.applicationLabel == vector["public_key_sha1"])
        }
    }

    @Test("Published ECDSA signatures get their published verdicts") func judgesECDSASignatures() throws {
        for vector in try Vector.all(in: "standards/ecdsa-verify.json", expecting: 165) {
            try vector.checkVerdict(on: "signature_der", family: .ellipticCurve, using: .ecdsa(vector.hash))
            try vector.checkVerdict(
                on: "signature_raw", family: .ellipticCurve, using: .ecdsa(vector.hash, encoding: .raw))
        }
    }

    @Test("Published PKCS#1 signatures get their published verdicts") func judgesPKCS1Signatures() throws {
        for vector in try Vector.all(in: "standards/rsa-pkcs1-verify.json", expecting: 55) {
            try vector.checkVerdict(family: .rsa, using: .rsaPKCS1Signature(vector.hash))
        }
    }

    @Test("PSS signatures are judged where the salt is as long as the digest, and refused otherwise") func pss() throws
    {
        var fitting = 0
        for vector in try Vector.all(in: "standards/rsa-pss-verify.json", expecting: 36) {
            let fits = try vector.fields["salt_length"] as? Int == vector.hash.digestSize
            fitting += fits ? 1 : 0
            let judged = fits ? vector : Vector(fields: vector.fields.merging(["valid": false]) { $1 })
            try judged.checkVerdict(family: .rsa, using: .rsaPSS(vector.hash))
        }
        #expect(fitting == 7)
    }

    @Test("Ed25519 signatures match the published ones") func makesEd25519Signatures() throws {
        for vector in try Vector.all(in: "standards/ed25519.json", expecting: 38) {
            try vector.checkVerdict(family: .ed25519, using: .ed25519)
            #expect(try key(of: vector, .ed25519).sign(vector["message"]) == vector["signature"], vector.id)
        }
    }

    @Test(
        "Key agreement gives the published secrets",
        arguments: [("ecdh", KeyType.Family.ellipticCurve, 132), ("x25519", .x25519, 7)])
    func agreesOnSecrets(file: String, family: KeyType.Family, count: Int) throws {
        for vector in try Vector.all(in: "standards/\(file).json", expecting: count) {
            let point = try vector["peer_public_key"]
            guard vector.isValid else {
                expectFailure(.invalidInput, "not on its curve") {
                    try PublicKey(rawRepresentation: point, family: family)
                }
                continue
            }
            let secret = try key(of: vector, family).sharedSecret(
                with: PublicKey(rawRepresentation: point, family: family))
            #expect(try secret.revealData() == vector["shared_secret"], vector.id)
        }
    }

    @Test("X9.63 derivation gives the published keys") func derivesKeysByX963() throws {
        for vector in try Vector.all(in: "standards/x963-kdf.json", expecting: 30) {
            let output = try KeyDerivation.x963(
                Secret(vector["shared_secret"]), hash: vector.hash, sharedInfo: Bytes(vector["shared_info"]),
                count: vector["output"].count)
            #expect(try output.revealData() == vector["output"], vector.id)
        }
    }

    @Test("RSA decryption gives the published results", arguments: [("rsa-oaep", 21), ("rsa-pkcs1-decrypt", 5)])
    func decryptsRSA(file: String, count: Int) throws {
        for vector in try Vector.all(in: "standards/\(file).json", expecting: count) {
            let algorithm: KeyAlgorithm = file == "rsa-oaep" ? .rsaOAEP(try vector.hash) : .rsaPKCS1Encryption
            let plaintext = try key(of: vector, .rsa).decrypt(vector["ciphertext"], using: algorithm)
            #expect(try plaintext.revealData() == vector["message"], vector.id)
        }
    }
}
