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
}

package enum EncryptionPadding: Hashable, Sendable {
    case raw
    case pkcs1
    case oaep(HashAlgorithm)
}

/// What only a private key can do. Every algorithm is built on these, so tokens and software share all the rest.
package protocol PrivateKeyPrimitives {
    func sign(_ input: Bytes, with primitive: SignaturePrimitive) throws -> Bytes
    /// The plaintext, or `nil` if the ciphertext is bad.
    func decrypt(_ ciphertext: Bytes, padding: EncryptionPadding) throws -> Secret?
    func sharedSecret(with peer: KeyMaterial) throws -> Secret
}

extension KeyMaterial: PrivateKeyPrimitives {
    package func sign(_ input: Bytes, with primitive: SignaturePrimitive) throws -> Bytes {
        var count = Int(EVP_PKEY_get_size(handle))
        var signature = Bytes(repeating: 0, count: count)
        let status =
            if primitive == .ed25519 {
                try withMessageContext(EVP_DigestSignInit) {
                    EVP_DigestSign($0, &signature, &count, input, input.count)
                }
            } else {
                try withContext { context in
                    guard EVP_PKEY_sign_init(context) > 0, configure(context, for: primitive) else { return Int32(0) }
                    return EVP_PKEY_sign(context, &signature, &count, input, input.count)
                }
            }
        try OpenSSL.require(status, to: "sign")
        signature.removeLast(signature.count - count)
        guard primitive == .ecdsa else { return signature }
        return try OpenSSL.require(ECDSASignature.raw(fromDER: signature, curve: type), to: "sign")
    }

    package func isValid(_ signature: Bytes, for input: Bytes, with primitive: SignaturePrimitive) throws -> Bool {
        guard signature.count == (type.family == .rsa ? 1 : 2) * type.byteCount else { return false }
        if primitive == .ed25519 {
            return try withMessageContext(EVP_DigestVerifyInit) {
                EVP_DigestVerify($0, signature, signature.count, input, input.count)
            } == 1
        }
        let encoded = primitive == .ecdsa ? ECDSASignature.der(fromRaw: signature) : signature
        return try withContext { context in
            guard EVP_PKEY_verify_init(context) > 0, configure(context, for: primitive) else {
                throw OpenSSL.failure("verify")
            }
            return EVP_PKEY_verify(context, encoded, encoded.count, input, input.count) == 1
        }
    }

    package func encrypt(_ plaintext: Secret, padding: EncryptionPadding) throws -> Bytes {
        try withContext { context in
            var count = type.byteCount
            var ciphertext = Bytes(repeating: 0, count: count)
            guard EVP_PKEY_encrypt_init(context) > 0, configure(context, for: padding),
                plaintext.withPointer({ EVP_PKEY_encrypt(context, &ciphertext, &count, $0, plaintext.count) }) > 0
            else { throw OpenSSL.failure("encrypt") }
            return ciphertext
        }
    }

    package func decrypt(_ ciphertext: Bytes, padding: EncryptionPadding) throws -> Secret? {
        try withContext { context in
            guard EVP_PKEY_decrypt_init(context) > 0, configure(context, for: padding) else {
                throw OpenSSL.failure("decrypt")
            }
            var count = type.byteCount
            var status: Int32 = 0
            let plaintext = Secret(capacity: count) { output in
                status = EVP_PKEY_decrypt(context, output, &count, ciphertext, ciphertext.count)
                return count
            }
            return status > 0 ? plaintext : nil
        }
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

    /// Whether raw RSA can take `block`, which is as wide as the modulus.
    package func isBelowModulus(_ block: some Sequence<UInt8>) throws -> Bool {
        block.lexicographicallyPrecedes(
            Bytes(copying: try Self.number(OSSL_PKEY_PARAM_RSA_N, of: handle, width: type.byteCount)))
    }

    /// Removes OAEP padding from the result of raw RSA, in constant time. `nil` if the padding is bad.
    package static func removingOAEP(from block: Secret, hash: HashAlgorithm) -> Secret? {
        let size = Int32(block.count)
        var count: Int32 = -1
        let plaintext = Secret(capacity: block.count) { output in
            count = block.withPointer {
                RSA_padding_check_PKCS1_OAEP_mgf1(
                    output, size, $0, size, size, nil, 0, hash.implementation, hash.implementation)
            }
            return Int(count)
        }
        ERR_clear_error()
        return count < 0 ? nil : plaintext
    }

    private func configure(_ context: OpaquePointer, for primitive: SignaturePrimitive) -> Bool {
        switch primitive {
        case .ecdsa, .ed25519: true
        case .rsaRaw: EVP_PKEY_CTX_set_rsa_padding(context, RSA_NO_PADDING) > 0
        case .rsaPKCS1: EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PADDING) > 0
        case .rsaPSS(let hash):
            EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) > 0
                && EVP_PKEY_CTX_set_signature_md(context, hash.implementation) > 0
                && EVP_PKEY_CTX_set_rsa_pss_saltlen(context, Int32(hash.digestSize)) > 0
        }
    }

    private func configure(_ context: OpaquePointer, for padding: EncryptionPadding) -> Bool {
        switch padding {
        case .raw: EVP_PKEY_CTX_set_rsa_padding(context, RSA_NO_PADDING) > 0
        case .pkcs1: EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PADDING) > 0
        case .oaep(let hash):
            EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) > 0
                && EVP_PKEY_CTX_set_rsa_oaep_md(context, hash.implementation) > 0
                && EVP_PKEY_CTX_set_rsa_mgf1_md(context, hash.implementation) > 0
        }
    }

    private func withMessageContext(
        _ start: (OpaquePointer?, UnsafeMutablePointer<OpaquePointer?>?, OpaquePointer?, OpaquePointer?, OpaquePointer?)
            -> Int32,
        _ body: (OpaquePointer) -> Int32
    ) throws -> Int32 {
        let context = try OpenSSL.require(EVP_MD_CTX_new(), to: "use Ed25519")
        defer {
            EVP_MD_CTX_free(context)
            ERR_clear_error()
        }
        try OpenSSL.require(start(context, nil, nil, nil, handle), to: "use Ed25519")
        return body(context)
    }
}
