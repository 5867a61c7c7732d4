import Keyhold

extension SecKeyAlgorithm {
    /// RSA encryption with no padding.
    public static let rsaEncryptionRaw: Self = Self("encrypt:RSA:raw", .rsaEncryption(.raw))
    /// RSA encryption with PKCS#1 v1.5 padding.
    public static let rsaEncryptionPKCS1: Self = Self("encrypt:RSA:PKCS1", .rsaEncryption(.pkcs1))
    /// RSA-OAEP with SHA-1.
    public static let rsaEncryptionOAEPSHA1: Self = Self("encrypt:RSA:OAEP:SHA1", .rsaEncryption(.oaep(.sha1)))
    /// AES-GCM under a key that RSA-OAEP with SHA-1 wraps.
    public static let rsaEncryptionOAEPSHA1AESGCM: Self = Self(
        "encrypt:RSA:OAEP:SHA1:AESGCM", .rsaOAEPWithAESGCM(.sha1))
    /// RSA-OAEP with SHA-224.
    public static let rsaEncryptionOAEPSHA224: Self = Self("encrypt:RSA:OAEP:SHA224", .rsaEncryption(.oaep(.sha224)))
    /// AES-GCM under a key that RSA-OAEP with SHA-224 wraps.
    public static let rsaEncryptionOAEPSHA224AESGCM: Self = Self(
        "encrypt:RSA:OAEP:SHA224:AESGCM", .rsaOAEPWithAESGCM(.sha224))
    /// RSA-OAEP with SHA-256.
    public static let rsaEncryptionOAEPSHA256: Self = Self("encrypt:RSA:OAEP:SHA256", .rsaEncryption(.oaep(.sha256)))
    /// AES-GCM under a key that RSA-OAEP with SHA-256 wraps.
    public static let rsaEncryptionOAEPSHA256AESGCM: Self = Self(
        "encrypt:RSA:OAEP:SHA256:AESGCM", .rsaOAEPWithAESGCM(.sha256))
    /// RSA-OAEP with SHA-384.
    public static let rsaEncryptionOAEPSHA384: Self = Self("encrypt:RSA:OAEP:SHA384", .rsaEncryption(.oaep(.sha384)))
    /// AES-GCM under a key that RSA-OAEP with SHA-384 wraps.
    public static let rsaEncryptionOAEPSHA384AESGCM: Self = Self(
        "encrypt:RSA:OAEP:SHA384:AESGCM", .rsaOAEPWithAESGCM(.sha384))
    /// RSA-OAEP with SHA-512.
    public static let rsaEncryptionOAEPSHA512: Self = Self("encrypt:RSA:OAEP:SHA512", .rsaEncryption(.oaep(.sha512)))
    /// AES-GCM under a key that RSA-OAEP with SHA-512 wraps.
    public static let rsaEncryptionOAEPSHA512AESGCM: Self = Self(
        "encrypt:RSA:OAEP:SHA512:AESGCM", .rsaOAEPWithAESGCM(.sha512))
    /// Standard ECIES with SHA-1 and an IV of zeros.
    public static let eciesEncryptionStandardX963SHA1AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA1:AESGCM", .ecies(.sha1, hasVariableIV: false))
    /// Standard ECIES with SHA-224 and an IV of zeros.
    public static let eciesEncryptionStandardX963SHA224AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA224:AESGCM", .ecies(.sha224, hasVariableIV: false))
    /// Standard ECIES with SHA-224 and a derived IV.
    public static let eciesEncryptionStandardVariableIVX963SHA224AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA224:AESGCM-KDFIV", .ecies(.sha224, hasVariableIV: true))
    /// Standard ECIES with SHA-256 and an IV of zeros.
    public static let eciesEncryptionStandardX963SHA256AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA256:AESGCM", .ecies(.sha256, hasVariableIV: false))
    /// Standard ECIES with SHA-256 and a derived IV.
    public static let eciesEncryptionStandardVariableIVX963SHA256AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA256:AESGCM-KDFIV", .ecies(.sha256, hasVariableIV: true))
    /// Standard ECIES with SHA-384 and an IV of zeros.
    public static let eciesEncryptionStandardX963SHA384AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA384:AESGCM", .ecies(.sha384, hasVariableIV: false))
    /// Standard ECIES with SHA-384 and a derived IV.
    public static let eciesEncryptionStandardVariableIVX963SHA384AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA384:AESGCM-KDFIV", .ecies(.sha384, hasVariableIV: true))
    /// Standard ECIES with SHA-512 and an IV of zeros.
    public static let eciesEncryptionStandardX963SHA512AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA512:AESGCM", .ecies(.sha512, hasVariableIV: false))
    /// Standard ECIES with SHA-512 and a derived IV.
    public static let eciesEncryptionStandardVariableIVX963SHA512AESGCM: Self = Self(
        "encrypt:ECIES:ECDH:KDFX963:SHA512:AESGCM-KDFIV", .ecies(.sha512, hasVariableIV: true))
    /// Cofactor ECIES with SHA-1 and an IV of zeros.
    public static let eciesEncryptionCofactorX963SHA1AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA1:AESGCM", .ecies(.sha1, hasVariableIV: false))
    /// Cofactor ECIES with SHA-224 and an IV of zeros.
    public static let eciesEncryptionCofactorX963SHA224AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA224:AESGCM", .ecies(.sha224, hasVariableIV: false))
    /// Cofactor ECIES with SHA-224 and a derived IV.
    public static let eciesEncryptionCofactorVariableIVX963SHA224AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA224:AESGCM-KDFIV", .ecies(.sha224, hasVariableIV: true))
    /// Cofactor ECIES with SHA-256 and an IV of zeros.
    public static let eciesEncryptionCofactorX963SHA256AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA256:AESGCM", .ecies(.sha256, hasVariableIV: false))
    /// Cofactor ECIES with SHA-256 and a derived IV.
    public static let eciesEncryptionCofactorVariableIVX963SHA256AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA256:AESGCM-KDFIV", .ecies(.sha256, hasVariableIV: true))
    /// Cofactor ECIES with SHA-384 and an IV of zeros.
    public static let eciesEncryptionCofactorX963SHA384AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA384:AESGCM", .ecies(.sha384, hasVariableIV: false))
    /// Cofactor ECIES with SHA-384 and a derived IV.
    public static let eciesEncryptionCofactorVariableIVX963SHA384AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA384:AESGCM-KDFIV", .ecies(.sha384, hasVariableIV: true))
    /// Cofactor ECIES with SHA-512 and an IV of zeros.
    public static let eciesEncryptionCofactorX963SHA512AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA512:AESGCM", .ecies(.sha512, hasVariableIV: false))
    /// Cofactor ECIES with SHA-512 and a derived IV.
    public static let eciesEncryptionCofactorVariableIVX963SHA512AESGCM: Self = Self(
        "encrypt:ECIES:ECDHC:KDFX963:SHA512:AESGCM-KDFIV", .ecies(.sha512, hasVariableIV: true))

    static let encryptions: [Self] = [
        .rsaEncryptionRaw, .rsaEncryptionPKCS1, .rsaEncryptionOAEPSHA1, .rsaEncryptionOAEPSHA1AESGCM,
        .rsaEncryptionOAEPSHA224, .rsaEncryptionOAEPSHA224AESGCM, .rsaEncryptionOAEPSHA256,
        .rsaEncryptionOAEPSHA256AESGCM, .rsaEncryptionOAEPSHA384, .rsaEncryptionOAEPSHA384AESGCM,
        .rsaEncryptionOAEPSHA512, .rsaEncryptionOAEPSHA512AESGCM, .eciesEncryptionStandardX963SHA1AESGCM,
        .eciesEncryptionStandardX963SHA224AESGCM, .eciesEncryptionStandardVariableIVX963SHA224AESGCM,
        .eciesEncryptionStandardX963SHA256AESGCM, .eciesEncryptionStandardVariableIVX963SHA256AESGCM,
        .eciesEncryptionStandardX963SHA384AESGCM, .eciesEncryptionStandardVariableIVX963SHA384AESGCM,
        .eciesEncryptionStandardX963SHA512AESGCM, .eciesEncryptionStandardVariableIVX963SHA512AESGCM,
        .eciesEncryptionCofactorX963SHA1AESGCM, .eciesEncryptionCofactorX963SHA224AESGCM,
        .eciesEncryptionCofactorVariableIVX963SHA224AESGCM, .eciesEncryptionCofactorX963SHA256AESGCM,
        .eciesEncryptionCofactorVariableIVX963SHA256AESGCM, .eciesEncryptionCofactorX963SHA384AESGCM,
        .eciesEncryptionCofactorVariableIVX963SHA384AESGCM, .eciesEncryptionCofactorX963SHA512AESGCM,
        .eciesEncryptionCofactorVariableIVX963SHA512AESGCM,
    ]
}
