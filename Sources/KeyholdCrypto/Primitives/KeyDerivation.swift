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

    /// HKDF for `info` of any length. OpenSSL's own refuses more than 1 to 32 KiB, depending on its version.
    package static func hkdf(_ secret: Secret, hash: HashAlgorithm, salt: Bytes, longInfo: Bytes, count: Int) throws
        -> Secret
    {
        func mac(_ message: Secret, under key: Secret) throws -> Secret {
            try OpenSSL.secret(count: hash.digestSize, to: "derive a key") { output in
                key.withPointerAndCount { key, keyCount in
                    message.withPointerAndCount {
                        EVP_Q_mac(nil, "HMAC", nil, hash.name, nil, key, keyCount, $0, $1, output, hash.digestSize, nil)
                            == nil ? 0 : 1
                    }
                }
            }
        }
        guard (1...255 * hash.digestSize).contains(count) else {
            throw KeychainError(
                .invalidInput, "HKDF cannot give \(count) bytes", nextStep: "ask for 1 to \(255 * hash.digestSize)")
        }
        // HMAC pads its key with zeros, so one zero is the same as no salt.
        let key = try mac(secret, under: Secret(salt.isEmpty ? [0] : salt))
        var blocks: [Secret] = []
        for number in 1...(count + hash.digestSize - 1) / hash.digestSize {
            blocks.append(
                try mac(Secret(joining: [blocks.last ?? "", Secret(longInfo + [UInt8(number)])]), under: key))
        }
        return Secret(joining: blocks).slice(0..<count)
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
