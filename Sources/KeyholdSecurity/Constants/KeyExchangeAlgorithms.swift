import Keyhold

extension SecKeyAlgorithm {
    /// Standard ECDH, giving the shared X coordinate.
    public static let ecdhKeyExchangeStandard: Self = Self("keyexchange:ECDH", .ecdh(derivation: nil))
    /// Standard ECDH, then the X9.63 KDF with SHA-1.
    public static let ecdhKeyExchangeStandardX963SHA1: Self = Self(
        "keyexchange:ECDH:KDFX963:SHA1", .ecdh(derivation: .sha1))
    /// Standard ECDH, then the X9.63 KDF with SHA-224.
    public static let ecdhKeyExchangeStandardX963SHA224: Self = Self(
        "keyexchange:ECDH:KDFX963:SHA224", .ecdh(derivation: .sha224))
    /// Standard ECDH, then the X9.63 KDF with SHA-256.
    public static let ecdhKeyExchangeStandardX963SHA256: Self = Self(
        "keyexchange:ECDH:KDFX963:SHA256", .ecdh(derivation: .sha256))
    /// Standard ECDH, then the X9.63 KDF with SHA-384.
    public static let ecdhKeyExchangeStandardX963SHA384: Self = Self(
        "keyexchange:ECDH:KDFX963:SHA384", .ecdh(derivation: .sha384))
    /// Standard ECDH, then the X9.63 KDF with SHA-512.
    public static let ecdhKeyExchangeStandardX963SHA512: Self = Self(
        "keyexchange:ECDH:KDFX963:SHA512", .ecdh(derivation: .sha512))
    /// Cofactor ECDH, giving the shared X coordinate.
    public static let ecdhKeyExchangeCofactor: Self = Self("keyexchange:ECDHC", .ecdh(derivation: nil))
    /// Cofactor ECDH, then the X9.63 KDF with SHA-1.
    public static let ecdhKeyExchangeCofactorX963SHA1: Self = Self(
        "keyexchange:ECDHC:KDFX963:SHA1", .ecdh(derivation: .sha1))
    /// Cofactor ECDH, then the X9.63 KDF with SHA-224.
    public static let ecdhKeyExchangeCofactorX963SHA224: Self = Self(
        "keyexchange:ECDHC:KDFX963:SHA224", .ecdh(derivation: .sha224))
    /// Cofactor ECDH, then the X9.63 KDF with SHA-256.
    public static let ecdhKeyExchangeCofactorX963SHA256: Self = Self(
        "keyexchange:ECDHC:KDFX963:SHA256", .ecdh(derivation: .sha256))
    /// Cofactor ECDH, then the X9.63 KDF with SHA-384.
    public static let ecdhKeyExchangeCofactorX963SHA384: Self = Self(
        "keyexchange:ECDHC:KDFX963:SHA384", .ecdh(derivation: .sha384))
    /// Cofactor ECDH, then the X9.63 KDF with SHA-512.
    public static let ecdhKeyExchangeCofactorX963SHA512: Self = Self(
        "keyexchange:ECDHC:KDFX963:SHA512", .ecdh(derivation: .sha512))

    static let keyExchanges: [Self] = [
        .ecdhKeyExchangeStandard, .ecdhKeyExchangeStandardX963SHA1, .ecdhKeyExchangeStandardX963SHA224,
        .ecdhKeyExchangeStandardX963SHA256, .ecdhKeyExchangeStandardX963SHA384, .ecdhKeyExchangeStandardX963SHA512,
        .ecdhKeyExchangeCofactor, .ecdhKeyExchangeCofactorX963SHA1, .ecdhKeyExchangeCofactorX963SHA224,
        .ecdhKeyExchangeCofactorX963SHA256, .ecdhKeyExchangeCofactorX963SHA384, .ecdhKeyExchangeCofactorX963SHA512,
    ]
}
