internal import COpenSSL
import KeyholdBase

package enum KeyDerivation {
    /// HKDF with SHA-256 (RFC 5869), giving 32 bytes.
    package static func hkdf(_ secret: Secret, salt: Bytes, info: String) throws -> Secret {
        try hkdf(secret, salt: Secret(salt), info: Bytes(info.utf8), count: 32)
    }

    static func hkdf(_ secret: Secret, salt: Secret, info: Bytes, count: Int) throws -> Secret {
        let octets = [OSSL_KDF_PARAM_KEY: secret, OSSL_KDF_PARAM_SALT: salt, OSSL_KDF_PARAM_INFO: Secret(info)]
        return try derive("HKDF", hash: .sha256, octets: octets, count: count)
    }

    /// The key derivation of ANSI X9.63.
    package static func x963(_ secret: Secret, hash: HashAlgorithm, sharedInfo: Bytes, count: Int) throws -> Secret {
        let octets = [OSSL_KDF_PARAM_KEY: secret, OSSL_KDF_PARAM_INFO: Secret(sharedInfo)]
        return try derive("X963KDF", hash: hash, octets: octets, count: count)
    }

    /// scrypt (RFC 7914) with N = 2^`cost`, r = 8 and p = 1, giving 32 bytes. It takes 2^`cost` KiB of memory.
    package static func scrypt(_ password: Secret, salt: Bytes, cost: UInt8) throws -> Secret {
        try OpenSSL.secret(count: 32, to: "run scrypt") { output in
            EncryptedKeys.withText(of: password) { text, _ in
                EVP_PBE_scrypt(text, password.count, salt, salt.count, 1 << cost, 8, 1, 2048 << cost, output, 32)
            }
        }
    }

    private static func derive(_ name: String, hash: HashAlgorithm, octets: [String: Secret], count: Int) throws
        -> Secret
    {
        let parameters = Parameters(
            texts: [OSSL_KDF_PARAM_DIGEST: hash.name], octets: octets.filter { !$0.value.isEmpty })
        return try parameters.withList { list in
            let algorithm = try OpenSSL.require(EVP_KDF_fetch(nil, name, nil), to: "derive a key")
            defer { EVP_KDF_free(algorithm) }
            let context = try OpenSSL.require(EVP_KDF_CTX_new(algorithm), to: "derive a key")
            defer { EVP_KDF_CTX_free(context) }
            return try OpenSSL.secret(count: count, to: "derive a key") { EVP_KDF_derive(context, $0, count, list) }
        }
    }
}
