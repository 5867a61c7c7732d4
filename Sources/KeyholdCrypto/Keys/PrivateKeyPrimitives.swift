internal import COpenSSL
import KeyholdBase

/// The signature primitives. Their input is hashed already, except for Ed25519.
package enum SignaturePrimitive: Hashable, Sendable {
    /// Gives r‖s at fixed width.
    case ecdsa
    case ed25519
    case rsaRaw
    /// Type 1 padding round the input, which holds the DigestInfo if there is to be one.
    case rsaPKCS1
    case rsaPSS(HashAlgorithm)

    fileprivate var family: any SigningFamily {
        switch self {
        case .ecdsa: NISTCurveFamily()
        case .ed25519: Ed25519Family()
        case .rsaRaw, .rsaPKCS1, .rsaPSS: RSAFamily()
        }
    }
}

package enum EncryptionPadding: Hashable, Sendable {
    case raw
    case pkcs1
    case oaep(HashAlgorithm)
}

/// What only a private key can do. Every algorithm is built on these, so tokens and software share all the rest.
package protocol PrivateKeyPrimitives: Sendable {
    func sign(_ input: Bytes, with primitive: SignaturePrimitive) throws -> Bytes
    /// The plaintext, or `nil` if the ciphertext is bad.
    func decrypt(_ ciphertext: Bytes, padding: EncryptionPadding) throws -> Secret?
    func sharedSecret(with peer: KeyMaterial) throws -> Secret
    /// The key of an age file, or `nil` if no candidate opens. It is here so that a daemon can do all of it.
    func ageFileKey(in candidates: Bytes, for publicKey: KeyMaterial) throws -> Secret?
}

extension PrivateKeyPrimitives {
    package func ageFileKey(in candidates: Bytes, for publicKey: KeyMaterial) throws -> Secret? {
        try AgeWrapping(publicKey).unwrap(candidates, by: self)
    }
}

extension KeyMaterial: PrivateKeyPrimitives {
    package func sign(_ input: Bytes, with primitive: SignaturePrimitive) throws -> Bytes {
        try primitive.family.sign(input, with: primitive, by: self)
    }

    package func isValid(_ signature: Bytes, for input: Bytes, with primitive: SignaturePrimitive) throws -> Bool {
        try primitive.family.isValid(signature, for: input, with: primitive, by: self)
    }

    package func sharedSecret(with peer: KeyMaterial) throws -> Secret {
        try withContext { context in
            try OpenSSL.require(EVP_PKEY_derive_init(context), to: "agree on a key")
            return try Secret(capacity: type.byteCount) { output in
                var count = type.byteCount
                guard EVP_PKEY_derive_set_peer(context, peer.handle) > 0, EVP_PKEY_derive(context, output, &count) > 0
                else {
                    throw KeychainError(
                        .invalidInput, "the peer's public key is of low order and gives no secret",
                        nextStep: "refuse this peer, or ask it for another key")
                }
                return count
            }
        }
    }

    func sign(digest: Bytes, configure: (OpaquePointer) -> Bool = { _ in true }) throws -> Bytes {
        try withContext { context in
            var count = Int(EVP_PKEY_get_size(handle))
            var signature = Bytes(repeating: 0, count: count)
            guard EVP_PKEY_sign_init(context) > 0, configure(context) else { throw OpenSSL.failure("sign") }
            try OpenSSL.require(EVP_PKEY_sign(context, &signature, &count, digest, digest.count), to: "sign")
            return Bytes(signature.prefix(count))
        }
    }

    func isValid(_ signature: Bytes, forDigest digest: Bytes, configure: (OpaquePointer) -> Bool = { _ in true }) throws
        -> Bool
    {
        try withContext { context in
            guard EVP_PKEY_verify_init(context) > 0, configure(context) else { throw OpenSSL.failure("verify") }
            return EVP_PKEY_verify(context, signature, signature.count, digest, digest.count) == 1
        }
    }
}
