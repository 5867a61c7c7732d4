internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// An asymmetric key in OpenSSL: a public key, or a whole pair.
package final class KeyMaterial: @unchecked Sendable {
    /// Never changed after creation, and OpenSSL allows concurrent use of such a key.
    let handle: OpaquePointer
    package let type: KeyType
    /// The public key as Apple exports it: X9.63, PKCS#1, or the 32 bytes of a Curve25519 key.
    package let publicBytes: Bytes

    /// Takes over `handle`, and frees it if the key is of a kind that Keyhold does not hold.
    init(owning handle: OpaquePointer) throws {
        do {
            type = try Self.type(of: handle)
            if type.family == .rsa { try Self.checkRSANumbers(of: handle, type: type) }
            publicBytes = try Self.publicBytes(of: handle, type: type)
        } catch {
            EVP_PKEY_free(handle)
            throw error
        }
        self.handle = handle
    }

    deinit { EVP_PKEY_free(handle) }

    package static func generate(_ type: KeyType) throws -> KeyMaterial {
        try type.requireGenerable()
        let action = "generate a key"
        return try withContext(for: type.family) { context in
            try OpenSSL.require(EVP_PKEY_keygen_init(context), to: action)
            if type.family == .rsa {
                try OpenSSL.require(EVP_PKEY_CTX_set_rsa_keygen_bits(context, Int32(type.bits)), to: action)
            } else if type.family == .ellipticCurve {
                try OpenSSL.require(EVP_PKEY_CTX_set_group_name(context, "P-\(type.bits)"), to: action)
            }
            var handle: OpaquePointer?
            EVP_PKEY_generate(context, &handle)
            return try KeyMaterial(owning: OpenSSL.require(handle, to: action))
        }
    }

    /// The public half alone, so that holding it does not keep the private half in memory.
    package func publicHalf() throws -> KeyMaterial { try Self.publicKey(publicBytes, family: type.family) }

    /// Proves that the private half belongs to the public half.
    package func checkPair() throws {
        guard try withContext({ EVP_PKEY_check($0) }) != 1 else { return }
        throw KeychainError(
            .invalidInput, "the private key is out of range or does not match its public key",
            nextStep: "export the key again from where it came from")
    }

    func withContext<Result>(_ body: (OpaquePointer) throws -> Result) throws -> Result {
        let context = try OpenSSL.require(EVP_PKEY_CTX_new_from_pkey(nil, handle, nil), to: "use a key")
        defer {
            EVP_PKEY_CTX_free(context)
            ERR_clear_error()
        }
        return try body(context)
    }

    static func withContext<Result>(for family: KeyType.Family, _ body: (OpaquePointer) throws -> Result) throws
        -> Result
    {
        _ = OpenSSL.isStarted
        let context = try OpenSSL.require(EVP_PKEY_CTX_new_from_name(nil, family.description, nil), to: "make a key")
        defer {
            EVP_PKEY_CTX_free(context)
            ERR_clear_error()
        }
        return try body(context)
    }

    static func number(_ name: String, of handle: OpaquePointer, width: Int) throws -> Secret {
        var number: OpaquePointer?
        EVP_PKEY_get_bn_param(handle, name, &number)
        defer { BN_clear_free(number) }
        guard number != nil, let bytes = BigNumber.bytes(of: number, width: width) else {
            ERR_clear_error()
            throw KeychainError(
                .invalidInput, "a number in the key is missing or out of range", nextStep: "export the key again")
        }
        return bytes
    }

    private static func type(of handle: OpaquePointer) throws -> KeyType {
        var found = EVP_PKEY_get0_type_name(handle).map { String(cString: $0) } ?? "unknown"
        let bits = Int(EVP_PKEY_get_bits(handle))
        if EVP_PKEY_is_a(handle, "ED25519") == 1 { return .ed25519 }
        if EVP_PKEY_is_a(handle, "X25519") == 1 { return .x25519 }
        if EVP_PKEY_is_a(handle, "RSA") == 1 {
            if (1024...8192).contains(bits) { return .rsa(bits: bits) }
            found = "\(bits)-bit RSA"
        } else if EVP_PKEY_is_a(handle, "EC") == 1 {
            var name = [CChar](repeating: 0, count: 80)
            var length = 0
            EVP_PKEY_get_group_name(handle, &name, name.count, &length)
            found = length == 0 ? "custom-curve" : String(decoding: name.prefix(length).map(UInt8.init), as: UTF8.self)
            let curves: [String: KeyType] = ["prime256v1": .p256, "secp384r1": .p384, "secp521r1": .p521]
            if let curve = curves[found] { return curve }
        }
        ERR_clear_error()
        throw KeychainError(
            .unsupported, "\(found) keys are not supported",
            nextStep: "use P-256, P-384, P-521, RSA of 1024 to 8192 bits, Ed25519 or X25519")
    }

    /// OpenSSL would encrypt to an exponent of 1, which leaves the plaintext in the clear.
    private static func checkRSANumbers(of handle: OpaquePointer, type: KeyType) throws {
        for name in [OSSL_PKEY_PARAM_RSA_N, OSSL_PKEY_PARAM_RSA_E] {
            let digits = Bytes(copying: try number(name, of: handle, width: type.byteCount))
            guard let last = digits.last, !last.isMultiple(of: 2), digits.leftPadded(to: 1) != [1] else {
                throw KeychainError(
                    .invalidInput, "the RSA key's modulus or exponent is even, or is 1",
                    nextStep: "the key is damaged or forged, so get it again from its source")
            }
        }
    }

    private static func publicBytes(of handle: OpaquePointer, type: KeyType) throws -> Bytes {
        switch type.family {
        case .ellipticCurve:
            let coordinates = try [OSSL_PKEY_PARAM_EC_PUB_X, OSSL_PKEY_PARAM_EC_PUB_Y].map {
                try number($0, of: handle, width: type.byteCount)
            }
            return [4] + Bytes(copying: Secret(joining: coordinates))
        case .rsa:
            return Bytes(copying: try OpenSSL.encoded { i2d_PublicKey(handle, $0) })
        default:
            var bytes = Bytes(repeating: 0, count: 32)
            var count = bytes.count
            try OpenSSL.require(EVP_PKEY_get_raw_public_key(handle, &bytes, &count), to: "read a public key")
            return bytes
        }
    }
}

extension KeyMaterial: Hashable {
    /// Whether both have the same public half.
    package static func == (left: KeyMaterial, right: KeyMaterial) -> Bool {
        left === right || (left.type == right.type && left.publicBytes == right.publicBytes)
    }

    package func hash(into hasher: inout Hasher) { publicBytes.withUnsafeBytes { hasher.combine(bytes: $0) } }
}
