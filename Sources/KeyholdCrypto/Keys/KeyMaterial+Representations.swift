internal import COpenSSL
import FoundationEssentials
import KeyholdBase

// The bare forms that Apple's SecKey and CryptoKit use, which are also what the store holds.
extension KeyMaterial {
    /// Reads a public key. A point may be compressed, and must be on its curve.
    package static func publicKey(_ bytes: Bytes, family: KeyType.Family) throws -> KeyMaterial {
        switch family {
        case .ellipticCurve:
            let coordinates = bytes.first == 4 ? 2 : 1
            guard let curve = curve(ofLength: bytes.count, numbers: coordinates), [2, 3, 4].contains(bytes[0]) else {
                throw malformed(
                    "an X9.63 public key", count: bytes.count, expected: "65, 97 or 133 bytes that start with 04")
            }
            return try ellipticCurveKey(curve, point: Secret(bytes), scalar: nil)
        case .rsa:
            let handle = OpenSSL.decoded(bytes, free: EVP_PKEY_free) { d2i_PublicKey(EVP_PKEY_RSA, nil, $0, $1) }
            guard let handle else { throw malformed("a PKCS#1 public key", count: bytes.count, expected: "whole DER") }
            return try KeyMaterial(owning: handle)
        default:
            return try curve25519Key(Secret(bytes), family: family, make: EVP_PKEY_new_raw_public_key_ex)
        }
    }

    /// Reads a private key. A caller that does not trust the bytes follows this with ``checkPair()``.
    package static func privateKey(_ bytes: Secret, family: KeyType.Family) throws -> KeyMaterial {
        switch family {
        case .ellipticCurve:
            guard let curve = curve(ofLength: bytes.count, numbers: 3), bytes.withPointer({ $0.pointee }) == 4 else {
                throw malformed(
                    "an X9.63 private key", count: bytes.count, expected: "97, 145 or 199 bytes that start with 04")
            }
            let split = bytes.count - curve.byteCount
            return try ellipticCurveKey(curve, point: bytes.slice(0..<split), scalar: bytes.slice(split..<bytes.count))
        case .rsa:
            let handle = OpenSSL.decoded(bytes, free: EVP_PKEY_free) { d2i_PrivateKey(EVP_PKEY_RSA, nil, $0, $1) }
            guard let handle else { throw malformed("a PKCS#1 private key", count: bytes.count, expected: "whole DER") }
            let key = try KeyMaterial(owning: handle)
            guard key.type.family == .rsa else { throw malformed("an RSA key", count: bytes.count, expected: "PKCS#1") }
            return key
        default:
            return try curve25519Key(bytes, family: family, make: EVP_PKEY_new_raw_private_key_ex)
        }
    }

    package static func rsaPublicKey(modulus: Bytes, exponent: Bytes) throws -> KeyMaterial {
        let parameters = Parameters(numbers: [
            OSSL_PKEY_PARAM_RSA_N: Secret(modulus), OSSL_PKEY_PARAM_RSA_E: Secret(exponent),
        ])
        return try KeyMaterial(owning: OpenSSL.require(assemble(.rsa, from: parameters), to: "read an RSA key"))
    }

    package func privateBytes() throws -> Secret {
        switch type.family {
        case .ellipticCurve:
            let scalar = try Self.number(OSSL_PKEY_PARAM_PRIV_KEY, of: handle, width: type.byteCount)
            return Secret(joining: [Secret(publicBytes), scalar])
        case .rsa:
            return try OpenSSL.encoded { i2d_PrivateKey(handle, $0) }
        default:
            return try Secret(capacity: 32) { output in
                var count = 32
                try OpenSSL.require(EVP_PKEY_get_raw_private_key(handle, output, &count), to: "read a private key")
                return count
            }
        }
    }

    private static func curve(ofLength length: Int, numbers: Int) -> KeyType? {
        KeyType.curves.first { 1 + numbers * $0.byteCount == length }
    }

    private static func ellipticCurveKey(_ curve: KeyType, point: Secret, scalar: Secret?) throws -> KeyMaterial {
        var parameters = Parameters(
            texts: [OSSL_PKEY_PARAM_GROUP_NAME: "P-\(curve.bits)"], octets: [OSSL_PKEY_PARAM_PUB_KEY: point])
        parameters.numbers[OSSL_PKEY_PARAM_PRIV_KEY] = scalar
        guard let handle = try assemble(.ellipticCurve, from: parameters) else { throw pointOffCurve }
        return try KeyMaterial(owning: handle)
    }

    static var pointOffCurve: KeychainError {
        KeychainError(
            .invalidInput, "the key's public point is not on its curve",
            nextStep: "the key is damaged or forged, so get it again from its source")
    }

    static func assemble(_ family: KeyType.Family, from parameters: Parameters) throws -> OpaquePointer? {
        try withContext(for: family) { context in
            try OpenSSL.require(EVP_PKEY_fromdata_init(context), to: "make a key")
            var handle: OpaquePointer?
            _ = try parameters.withList { EVP_PKEY_fromdata(context, &handle, OSSL_KEYMGMT_SELECT_ALL, $0) }
            return handle
        }
    }

    private static func curve25519Key(
        _ bytes: Secret, family: KeyType.Family,
        make: (OpaquePointer?, UnsafePointer<CChar>?, UnsafePointer<CChar>?, UnsafePointer<UInt8>?, Int) ->
            OpaquePointer?
    ) throws -> KeyMaterial {
        guard family == .ed25519 || family == .x25519 else {
            throw KeychainError(
                .unsupported, "\(family) keys do not come in pairs", nextStep: "use SecretKey for symmetric keys")
        }
        guard bytes.count == 32 else { throw malformed("an \(family) key", count: bytes.count, expected: "32 bytes") }
        _ = OpenSSL.isStarted
        let handle = bytes.withPointer { make(nil, family.description, nil, $0, 32) }
        return try KeyMaterial(owning: OpenSSL.require(handle, to: "make a key"))
    }

    private static func malformed(_ kind: String, count: Int, expected: String) -> KeychainError {
        KeychainError(
            .invalidInput, "these \(count) bytes are not \(kind), which is \(expected)",
            nextStep: "check that the key is complete and in that form")
    }
}
