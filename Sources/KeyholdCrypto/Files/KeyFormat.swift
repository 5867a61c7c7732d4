internal import COpenSSL
import KeyholdBase

/// A way to write a key outside the keychain.
public struct KeyFormat: Hashable, Sendable, CustomStringConvertible {
    private enum Structure {
        case standard, pkcs1, sec1, x963, raw, ssh, jwk, age
    }

    /// The structures that hold the keys of only one family.
    private static let families: [Structure: KeyType.Family] = [
        .pkcs1: .rsa, .sec1: .ellipticCurve, .x963: .ellipticCurve,
    ]

    /// The name on the command line.
    public let description: String
    private let structure: Structure
    private let isPEM: Bool

    /// PEM text: PKCS#8 for a private key, SubjectPublicKeyInfo for a public key.
    public static let pem: KeyFormat = KeyFormat(description: "pem", structure: .standard, isPEM: true)
    /// DER: PKCS#8 for a private key, SubjectPublicKeyInfo for a public key.
    public static let der: KeyFormat = KeyFormat(description: "der", structure: .standard, isPEM: false)
    /// An RSA key as PKCS#1, in PEM.
    public static let pkcs1PEM: KeyFormat = KeyFormat(description: "pkcs1-pem", structure: .pkcs1, isPEM: true)
    /// An RSA key as PKCS#1, in DER.
    public static let pkcs1DER: KeyFormat = KeyFormat(description: "pkcs1-der", structure: .pkcs1, isPEM: false)
    /// A private key on a NIST curve as SEC1, in PEM.
    public static let sec1PEM: KeyFormat = KeyFormat(description: "sec1-pem", structure: .sec1, isPEM: true)
    /// A private key on a NIST curve as SEC1, in DER.
    public static let sec1DER: KeyFormat = KeyFormat(description: "sec1-der", structure: .sec1, isPEM: false)
    /// A key on a NIST curve as `04‖X‖Y`, followed by the scalar for a private key.
    public static let x963: KeyFormat = KeyFormat(description: "x963", structure: .x963, isPEM: false)
    /// What Apple exports: X9.63 on the NIST curves, PKCS#1 DER for RSA, and 32 bytes for Ed25519 and X25519.
    public static let raw: KeyFormat = KeyFormat(description: "raw", structure: .raw, isPEM: false)
    /// OpenSSH's private key file, or a public key as a line of `authorized_keys`. A passphrase takes `ssh-keygen`.
    public static let ssh: KeyFormat = KeyFormat(description: "ssh", structure: .ssh, isPEM: false)
    /// A JSON Web Key, whose `kid` is its RFC 7638 thumbprint.
    public static let jwk: KeyFormat = KeyFormat(description: "jwk", structure: .jwk, isPEM: false)
    /// A public key as a recipient of age, or a private X25519 key as `age-keygen` writes it.
    public static let age: KeyFormat = KeyFormat(description: "age", structure: .age, isPEM: false)

    package static let all: [KeyFormat] = [
        .pem, .der, .pkcs1PEM, .pkcs1DER, .sec1PEM, .sec1DER, .x963, .raw, .ssh, .jwk, .age,
    ]

    package var isText: Bool { isPEM || [.ssh, .jwk, .age].contains(structure) }

    package func encode(publicKey key: KeyMaterial) throws -> Secret {
        switch (structure, holds(key)) {
        case (_, false), (.sec1, _): throw mismatch("\(key.type) public key")
        case (.standard, _): wrap(try OpenSSL.encoded { i2d_PUBKEY(key.handle, $0) }, as: "PUBLIC KEY")
        case (.pkcs1, _), (.x963, _), (.raw, _): wrap(Secret(key.publicBytes), as: "RSA PUBLIC KEY")
        case (.ssh, _): Secret(try OpenSSHKey.text(of: key) + "\n")
        case (.jwk, _): Secret(try WebKey.json(of: key).serialized + "\n")
        case (.age, _): Secret(try AgeKey.recipient(of: key) + "\n")
        }
    }

    package func encode(privateKey key: KeyMaterial, passphrase: Secret?) throws -> Secret {
        if passphrase != nil { try requireEncryptable() }
        if let passphrase, structure == .standard {
            return wrap(try encrypted(key, under: passphrase), as: "ENCRYPTED PRIVATE KEY")
        }
        return switch (structure, holds(key)) {
        case (_, false): throw mismatch("\(key.type) private key")
        case (.ssh, _): try OpenSSHKey.privateFile(of: key, passphrase: passphrase)
        case (.jwk, _): Secret(try WebKey.privateJSON(of: key).serialized + "\n")
        case (.age, _) where key.type == .x25519: Secret(joining: [try AgeKey.identity(of: key), "\n"])
        case (.age, _): throw mismatch("\(key.type) private key")
        case (.standard, _): wrap(try EncryptedKeys.pkcs8Contents(of: key.handle), as: "PRIVATE KEY")
        case (.sec1, _): wrap(try OpenSSL.encoded { i2d_PrivateKey(key.handle, $0) }, as: "EC PRIVATE KEY")
        case (.pkcs1, _), (.x963, _), (.raw, _): wrap(try key.privateBytes(), as: "RSA PRIVATE KEY")
        }
    }

    package func requireEncryptable() throws {
        guard structure == .standard || structure == .ssh else { throw mismatch("key with a passphrase") }
    }

    private func holds(_ key: KeyMaterial) -> Bool { Self.families[structure].map { $0 == key.type.family } ?? true }

    private func encrypted(_ key: KeyMaterial, under passphrase: Secret) throws -> Secret {
        guard !passphrase.isEmpty else {
            throw KeychainError(.invalidInput, "the passphrase is empty", nextStep: "give one, or export without it")
        }
        let info = try OpenSSL.require(EVP_PKEY2PKCS8(key.handle), to: "encode a key")
        defer { PKCS8_PRIV_KEY_INFO_free(info) }
        let envelope = EncryptedKeys.withText(of: passphrase) {
            PKCS8_encrypt(-1, EVP_aes_256_cbc(), $0, $1, nil, 16, EncryptedKeys.rounds, info)
        }
        defer { X509_SIG_free(envelope) }
        return try OpenSSL.encoded { i2d_X509_SIG(envelope, $0) }
    }

    private func wrap(_ der: Secret, as label: String) -> Secret { isPEM ? PEMBlock.encode(der, label: label) : der }

    private func mismatch(_ subject: String) -> KeychainError {
        KeychainError(
            .unsupported, "the format \(self) cannot hold a \(subject)", nextStep: "use another format, such as pem")
    }
}
