import KeyholdBase

/// Something that a key can be asked to do.
public struct KeyOperation: Hashable, Sendable, CustomStringConvertible {
    /// The verb, such as `sign`.
    public let description: String

    /// Making a signature with a private key.
    public static let sign: KeyOperation = KeyOperation(description: "sign")
    /// Checking a signature with a public key.
    public static let verify: KeyOperation = KeyOperation(description: "verify")
    /// Encrypting to a public key.
    public static let encrypt: KeyOperation = KeyOperation(description: "encrypt")
    /// Decrypting with a private key.
    public static let decrypt: KeyOperation = KeyOperation(description: "decrypt")
    /// Agreeing on a secret with a private key and a peer's public key.
    public static let keyAgreement: KeyOperation = KeyOperation(description: "agree")
}

extension KeyAlgorithm {
    /// What a key of this type uses when the caller names no algorithm.
    package static func preferred(for operation: KeyOperation, with type: KeyType) throws -> KeyAlgorithm {
        if let algorithm = type.defaultAlgorithm(for: operation) { return algorithm }
        throw KeychainError(.unsupported, "\(type) keys cannot \(operation)", nextStep: "use a key of another type")
    }

    /// The caller's algorithm if it fits the operation and the key, or the preferred one if there is none.
    package static func resolve(_ chosen: KeyAlgorithm?, for operation: KeyOperation, with type: KeyType) throws
        -> KeyAlgorithm
    {
        if let chosen, chosen.suits(operation, with: type) { return chosen }
        let preferred = try preferred(for: operation, with: type)
        guard let chosen else { return preferred }
        throw KeychainError(
            .unsupported, "\(type) keys cannot \(operation) with \(chosen)",
            nextStep: "use an algorithm such as \(preferred)")
    }

    package func suits(_ operation: KeyOperation, with type: KeyType) -> Bool {
        if let saltLength, operation != .verify || !(0..<type.byteCount).contains(saltLength) { return false }
        let signs = operation == .sign || operation == .verify
        let encrypts = operation == .encrypt || operation == .decrypt
        let (family, fits): (KeyType.Family, Bool) =
            switch scheme {
            case .ecdsa: (.ellipticCurve, signs)
            case .ecies(let hash, let hasVariableIV): (.ellipticCurve, encrypts && !(hasVariableIV && hash == .sha1))
            case .ecdh: (.ellipticCurve, operation == .keyAgreement)
            case .rsaRawSignature, .rsaPKCS1Signature: (.rsa, signs)
            case .rsaPSS(let hash, _): (.rsa, signs && (type.bits + 6) / 8 >= 2 * hash.digestSize + 2)
            case .rsaEncryption(let padding): (.rsa, encrypts && padding.capacity(of: type) >= 0)
            case .rsaOAEPWithAESGCM(let hash):
                (.rsa, encrypts && EncryptionPadding.oaep(hash).capacity(of: type) >= type.rsaContentKeySize)
            case .ed25519: (.ed25519, signs)
            case .x25519: (.x25519, operation == .keyAgreement)
            case .age: (type.family, operation == .decrypt && AgeWrapping.Kind(type) != nil)
            }
        return fits && type.family == family
    }
}
