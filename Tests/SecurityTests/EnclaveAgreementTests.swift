import Foundation
import Harness
import Keyhold
import KeyholdSecurity
import KeyholdTesting
import TestSupport
import Testing

// These have the shapes of swift-crypto's types.
private struct OtherPublicKey: SecureEnclave.PeerKey {
    let x963Representation: Data
}

private struct SymmetricKey: SecureEnclave.DerivedKey {
    let hex: String

    init<D: ContiguousBytes>(data: D) { hex = data.withUnsafeBytes { Array($0).hex } }
}

private enum SHA256: SecureEnclave.DerivationHash {
    typealias DerivedKey = SymmetricKey
    static var hashAlgorithm: HashAlgorithm { .sha256 }
}

private enum SHA384: SecureEnclave.DerivationHash {
    typealias DerivedKey = SymmetricKey
    static var hashAlgorithm: HashAlgorithm { .sha384 }
}

@Suite(.blocking) struct EnclaveAgreementTests {
    @Test("Both sides derive the keys that OpenSSL does") func derivations() throws {
        try withAppleTestKeychain { _ in
            let key = try SecureEnclave.P256.KeyAgreement.PrivateKey()
            let script = """
                cat > ours; openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out theirs
                openssl pkey -in theirs -pubout -outform DER | tail -c 65
                openssl pkeyutl -derive -inkey theirs -peerkey ours
                """
            let output = try Program.run(["sh", "-ec", script], input: utf8(key.publicKey.pemRepresentation)).output
            let secret = try key.sharedSecretFromKeyAgreement(
                with: OtherPublicKey(x963Representation: output.prefix(65)))
            func judged(_ name: String, count: Int, _ options: String...) throws -> String {
                let all = (options + ["hexkey:\(Array(output.suffix(32)).hex)"]).flatMap { ["-kdfopt", $0] }
                return Array(
                    try Program.run(["openssl", "kdf", "-binary", "-keylen", "\(count)"] + all + [name]).output
                ).hex
            }

            let plain = secret.hkdfDerivedSymmetricKey(
                using: SHA256.self, salt: Data(), sharedInfo: Data(), outputByteCount: 32)
            #expect(try plain.hex == judged("HKDF", count: 32, "digest:SHA256"))
            for count in [1, 100, 255 * 48] {
                let derived = secret.hkdfDerivedSymmetricKey(
                    using: SHA384.self, salt: utf8("salt"), sharedInfo: utf8("chat"), outputByteCount: count)
                #expect(try derived.hex == judged("HKDF", count: count, "digest:SHA384", "salt:salt", "info:chat"))
            }
            let x963 = secret.x963DerivedSymmetricKey(using: SHA256.self, sharedInfo: utf8("chat"), outputByteCount: 48)
            #expect(try x963.hex == judged("X963KDF", count: 48, "digest:SHA256", "info:chat"))
            let bare = secret.x963DerivedSymmetricKey(using: SHA384.self, sharedInfo: Data(), outputByteCount: 16)
            #expect(try bare.hex == judged("X963KDF", count: 16, "digest:SHA384"))
            let long = secret.hkdfDerivedSymmetricKey(
                using: SHA256.self, salt: Data(), sharedInfo: Data(count: 100_000), outputByteCount: 32)
            #expect(long.hex.count == 64 && long.hex != plain.hex)

            #expect(throws: KeychainError.self) {
                try key.sharedSecretFromKeyAgreement(with: OtherPublicKey(x963Representation: [4] + Data(count: 64)))
            }
        }
    }

    @Test("The compressed and PEM forms are OpenSSL's") func forms() throws {
        var signs: Set<UInt8?> = []
        while signs.count < 2 {
            let key = try SecureEnclave.P256.PublicKey(x963Representation: generate(curve()).half.exported)
            let pem = utf8(key.pemRepresentation)
            let compressed = try Program.run(
                ["openssl", "ec", "-pubin", "-conv_form", "compressed", "-outform", "DER"], input: pem
            ).output.suffix(33)
            #expect(key.compressedRepresentation == compressed)
            #expect(try SecureEnclave.P256.PublicKey(compressedRepresentation: compressed) == key)
            let rewritten = try Program.run(["openssl", "pkey", "-pubin"], input: pem).text
            #expect(rewritten == key.pemRepresentation + "\n")
            #expect(try SecureEnclave.P256.PublicKey(pemRepresentation: rewritten) == key)
            #expect(throws: KeychainError.self) {
                try SecureEnclave.P256.PublicKey(compressedRepresentation: key.x963Representation)
            }
            signs.insert(compressed.first)
        }
    }
}
