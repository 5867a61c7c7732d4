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
        let hash: HashAlgorithm = type == .p384 ? .sha384 : (type == .p521 ? .sha512 : .sha256)
        let candidates: [KeyAlgorithm] = [
            .ecdsa(hash), .rsaPKCS1Signature(hash), .ed25519, .ecies(.sha256), .rsaOAEPWithAESGCM(hash), .ecdh, .x25519,
        ]
        guard let algorithm = candidates.first(where: { $0.suits(operation, with: type) }) else {
            throw KeychainError(.unsupported, "\(type) keys cannot \(operation)", nextStep: "use a key of another type")
        }
        return algorithm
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
        let isSignature = operation == .sign || operation == .verify
        let isEncryption = operation == .encrypt || operation == .decrypt
        let isRSA = type.family == .rsa
        switch scheme {
        case .ecdsa: return isSignature && type.family == .ellipticCurve
        case .ed25519: return isSignature && type == .ed25519
        case .rsaRawSignature, .rsaPKCS1Signature: return isSignature && isRSA
        case .rsaPSS(let hash, _): return isSignature && isRSA && (type.bits + 6) / 8 >= 2 * hash.digestSize + 2
        case .rsaEncryption(let padding): return isEncryption && isRSA && padding.capacity(of: type) >= 0
        case .rsaOAEPWithAESGCM(let hash):
            return isEncryption && isRSA && EncryptionPadding.oaep(hash).capacity(of: type) >= type.contentKeySize
        case .ecies(let hash, let hasVariableIV):
            return isEncryption && type.family == .ellipticCurve && !(hasVariableIV && hash == .sha1)
        case .ecdh: return operation == .keyAgreement && type.family == .ellipticCurve
        case .x25519: return operation == .keyAgreement && type == .x25519
        }
    }
}
