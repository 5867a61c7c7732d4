import Keyhold

// The identifiers of PSS with SHA-224 end in 24, as Apple's do, though the salt has 28 bytes.
extension SecKeyAlgorithm {
    /// ECDSA over a digest of any length, as DER.
    public static let ecdsaSignatureDigestX962: Self = Self("sign:ECDSA:digest-X962", .ecdsa(.digest(nil), .der))
    /// ECDSA over a SHA-1 digest, as DER.
    public static let ecdsaSignatureDigestX962SHA1: Self = Self(
        "sign:ECDSA:digest-X962:SHA1", .ecdsa(.digest(.sha1), .der))
    /// ECDSA over a message with SHA-1, as DER.
    public static let ecdsaSignatureMessageX962SHA1: Self = Self(
        "sign:ECDSA:message-X962:SHA1", .ecdsa(.message(.sha1), .der))
    /// ECDSA over a SHA-224 digest, as DER.
    public static let ecdsaSignatureDigestX962SHA224: Self = Self(
        "sign:ECDSA:digest-X962:SHA224", .ecdsa(.digest(.sha224), .der))
    /// ECDSA over a message with SHA-224, as DER.
    public static let ecdsaSignatureMessageX962SHA224: Self = Self(
        "sign:ECDSA:message-X962:SHA224", .ecdsa(.message(.sha224), .der))
    /// ECDSA over a SHA-256 digest, as DER.
    public static let ecdsaSignatureDigestX962SHA256: Self = Self(
        "sign:ECDSA:digest-X962:SHA256", .ecdsa(.digest(.sha256), .der))
    /// ECDSA over a message with SHA-256, as DER.
    public static let ecdsaSignatureMessageX962SHA256: Self = Self(
        "sign:ECDSA:message-X962:SHA256", .ecdsa(.message(.sha256), .der))
    /// ECDSA over a SHA-384 digest, as DER.
    public static let ecdsaSignatureDigestX962SHA384: Self = Self(
        "sign:ECDSA:digest-X962:SHA384", .ecdsa(.digest(.sha384), .der))
    /// ECDSA over a message with SHA-384, as DER.
    public static let ecdsaSignatureMessageX962SHA384: Self = Self(
        "sign:ECDSA:message-X962:SHA384", .ecdsa(.message(.sha384), .der))
    /// ECDSA over a SHA-512 digest, as DER.
    public static let ecdsaSignatureDigestX962SHA512: Self = Self(
        "sign:ECDSA:digest-X962:SHA512", .ecdsa(.digest(.sha512), .der))
    /// ECDSA over a message with SHA-512, as DER.
    public static let ecdsaSignatureMessageX962SHA512: Self = Self(
        "sign:ECDSA:message-X962:SHA512", .ecdsa(.message(.sha512), .der))
    /// ECDSA over a digest of any length, as r‖s.
    public static let ecdsaSignatureDigestRFC4754: Self = Self("sign:ECDSA:digest-RFC4754", .ecdsa(.digest(nil), .raw))
    /// ECDSA over a SHA-1 digest, as r‖s.
    public static let ecdsaSignatureDigestRFC4754SHA1: Self = Self(
        "sign:ECDSA:digest-RFC4754:SHA1", .ecdsa(.digest(.sha1), .raw))
    /// ECDSA over a message with SHA-1, as r‖s.
    public static let ecdsaSignatureMessageRFC4754SHA1: Self = Self(
        "sign:ECDSA:message-RFC4754:SHA1", .ecdsa(.message(.sha1), .raw))
    /// ECDSA over a SHA-224 digest, as r‖s.
    public static let ecdsaSignatureDigestRFC4754SHA224: Self = Self(
        "sign:ECDSA:digest-RFC4754:SHA224", .ecdsa(.digest(.sha224), .raw))
    /// ECDSA over a message with SHA-224, as r‖s.
    public static let ecdsaSignatureMessageRFC4754SHA224: Self = Self(
        "sign:ECDSA:message-RFC4754:SHA224", .ecdsa(.message(.sha224), .raw))
    /// ECDSA over a SHA-256 digest, as r‖s.
    public static let ecdsaSignatureDigestRFC4754SHA256: Self = Self(
        "sign:ECDSA:digest-RFC4754:SHA256", .ecdsa(.digest(.sha256), .raw))
    /// ECDSA over a message with SHA-256, as r‖s.
    public static let ecdsaSignatureMessageRFC4754SHA256: Self = Self(
        "sign:ECDSA:message-RFC4754:SHA256", .ecdsa(.message(.sha256), .raw))
    /// ECDSA over a SHA-384 digest, as r‖s.
    public static let ecdsaSignatureDigestRFC4754SHA384: Self = Self(
        "sign:ECDSA:digest-RFC4754:SHA384", .ecdsa(.digest(.sha384), .raw))
    /// ECDSA over a message with SHA-384, as r‖s.
    public static let ecdsaSignatureMessageRFC4754SHA384: Self = Self(
        "sign:ECDSA:message-RFC4754:SHA384", .ecdsa(.message(.sha384), .raw))
    /// ECDSA over a SHA-512 digest, as r‖s.
    public static let ecdsaSignatureDigestRFC4754SHA512: Self = Self(
        "sign:ECDSA:digest-RFC4754:SHA512", .ecdsa(.digest(.sha512), .raw))
    /// ECDSA over a message with SHA-512, as r‖s.
    public static let ecdsaSignatureMessageRFC4754SHA512: Self = Self(
        "sign:ECDSA:message-RFC4754:SHA512", .ecdsa(.message(.sha512), .raw))
    /// The older name of `ecdsaSignatureDigestRFC4754`.
    public static let ecdsaSignatureRFC4754: Self = Self("sign:ECDSA:RFC4754", .ecdsa(.digest(nil), .raw))
    /// An RSA signature with no padding.
    public static let rsaSignatureRaw: Self = Self("sign:RSA:raw", .rsaRawSignature)
    /// PKCS#1 v1.5 over the input as it is, with no DigestInfo added.
    public static let rsaSignatureDigestPKCS1v15Raw: Self = Self(
        "sign:RSA:digest-PKCS1v15", .rsaPKCS1Signature(.digest(nil)))
    /// PKCS#1 v1.5 over a SHA-1 digest.
    public static let rsaSignatureDigestPKCS1v15SHA1: Self = Self(
        "sign:RSA:digest-PKCS1v15:SHA1", .rsaPKCS1Signature(.digest(.sha1)))
    /// RSA-PSS over a SHA-1 digest.
    public static let rsaSignatureDigestPSSSHA1: Self = Self(
        "sign:RSA:digest-PSS:SHA1:SHA1:20", .rsaPSS(.sha1, isPrehashed: true))
    /// PKCS#1 v1.5 over a message with SHA-1.
    public static let rsaSignatureMessagePKCS1v15SHA1: Self = Self(
        "sign:RSA:message-PKCS1v15:SHA1", .rsaPKCS1Signature(.message(.sha1)))
    /// RSA-PSS over a message with SHA-1.
    public static let rsaSignatureMessagePSSSHA1: Self = Self(
        "sign:RSA:message-PSS:SHA1:SHA1:20", .rsaPSS(.sha1, isPrehashed: false))
    /// PKCS#1 v1.5 over a SHA-224 digest.
    public static let rsaSignatureDigestPKCS1v15SHA224: Self = Self(
        "sign:RSA:digest-PKCS1v15:SHA224", .rsaPKCS1Signature(.digest(.sha224)))
    /// RSA-PSS over a SHA-224 digest.
    public static let rsaSignatureDigestPSSSHA224: Self = Self(
        "sign:RSA:digest-PSS:SHA224:SHA224:24", .rsaPSS(.sha224, isPrehashed: true))
    /// PKCS#1 v1.5 over a message with SHA-224.
    public static let rsaSignatureMessagePKCS1v15SHA224: Self = Self(
        "sign:RSA:message-PKCS1v15:SHA224", .rsaPKCS1Signature(.message(.sha224)))
    /// RSA-PSS over a message with SHA-224.
    public static let rsaSignatureMessagePSSSHA224: Self = Self(
        "sign:RSA:message-PSS:SHA224:SHA224:24", .rsaPSS(.sha224, isPrehashed: false))
    /// PKCS#1 v1.5 over a SHA-256 digest.
    public static let rsaSignatureDigestPKCS1v15SHA256: Self = Self(
        "sign:RSA:digest-PKCS1v15:SHA256", .rsaPKCS1Signature(.digest(.sha256)))
    /// RSA-PSS over a SHA-256 digest.
    public static let rsaSignatureDigestPSSSHA256: Self = Self(
        "sign:RSA:digest-PSS:SHA256:SHA256:32", .rsaPSS(.sha256, isPrehashed: true))
    /// PKCS#1 v1.5 over a message with SHA-256.
    public static let rsaSignatureMessagePKCS1v15SHA256: Self = Self(
        "sign:RSA:message-PKCS1v15:SHA256", .rsaPKCS1Signature(.message(.sha256)))
    /// RSA-PSS over a message with SHA-256.
    public static let rsaSignatureMessagePSSSHA256: Self = Self(
        "sign:RSA:message-PSS:SHA256:SHA256:32", .rsaPSS(.sha256, isPrehashed: false))
    /// PKCS#1 v1.5 over a SHA-384 digest.
    public static let rsaSignatureDigestPKCS1v15SHA384: Self = Self(
        "sign:RSA:digest-PKCS1v15:SHA384", .rsaPKCS1Signature(.digest(.sha384)))
    /// RSA-PSS over a SHA-384 digest.
    public static let rsaSignatureDigestPSSSHA384: Self = Self(
        "sign:RSA:digest-PSS:SHA384:SHA384:48", .rsaPSS(.sha384, isPrehashed: true))
    /// PKCS#1 v1.5 over a message with SHA-384.
    public static let rsaSignatureMessagePKCS1v15SHA384: Self = Self(
        "sign:RSA:message-PKCS1v15:SHA384", .rsaPKCS1Signature(.message(.sha384)))
    /// RSA-PSS over a message with SHA-384.
    public static let rsaSignatureMessagePSSSHA384: Self = Self(
        "sign:RSA:message-PSS:SHA384:SHA384:48", .rsaPSS(.sha384, isPrehashed: false))
    /// PKCS#1 v1.5 over a SHA-512 digest.
    public static let rsaSignatureDigestPKCS1v15SHA512: Self = Self(
        "sign:RSA:digest-PKCS1v15:SHA512", .rsaPKCS1Signature(.digest(.sha512)))
    /// RSA-PSS over a SHA-512 digest.
    public static let rsaSignatureDigestPSSSHA512: Self = Self(
        "sign:RSA:digest-PSS:SHA512:SHA512:64", .rsaPSS(.sha512, isPrehashed: true))
    /// PKCS#1 v1.5 over a message with SHA-512.
    public static let rsaSignatureMessagePKCS1v15SHA512: Self = Self(
        "sign:RSA:message-PKCS1v15:SHA512", .rsaPKCS1Signature(.message(.sha512)))
    /// RSA-PSS over a message with SHA-512.
    public static let rsaSignatureMessagePSSSHA512: Self = Self(
        "sign:RSA:message-PSS:SHA512:SHA512:64", .rsaPSS(.sha512, isPrehashed: false))

    static let signatures: [Self] = [
        .ecdsaSignatureDigestX962, .ecdsaSignatureDigestX962SHA1, .ecdsaSignatureMessageX962SHA1,
        .ecdsaSignatureDigestX962SHA224, .ecdsaSignatureMessageX962SHA224, .ecdsaSignatureDigestX962SHA256,
        .ecdsaSignatureMessageX962SHA256, .ecdsaSignatureDigestX962SHA384, .ecdsaSignatureMessageX962SHA384,
        .ecdsaSignatureDigestX962SHA512, .ecdsaSignatureMessageX962SHA512, .ecdsaSignatureDigestRFC4754,
        .ecdsaSignatureDigestRFC4754SHA1, .ecdsaSignatureMessageRFC4754SHA1, .ecdsaSignatureDigestRFC4754SHA224,
        .ecdsaSignatureMessageRFC4754SHA224, .ecdsaSignatureDigestRFC4754SHA256, .ecdsaSignatureMessageRFC4754SHA256,
        .ecdsaSignatureDigestRFC4754SHA384, .ecdsaSignatureMessageRFC4754SHA384, .ecdsaSignatureDigestRFC4754SHA512,
        .ecdsaSignatureMessageRFC4754SHA512, .ecdsaSignatureRFC4754, .rsaSignatureRaw, .rsaSignatureDigestPKCS1v15Raw,
        .rsaSignatureDigestPKCS1v15SHA1, .rsaSignatureDigestPSSSHA1, .rsaSignatureMessagePKCS1v15SHA1,
        .rsaSignatureMessagePSSSHA1, .rsaSignatureDigestPKCS1v15SHA224, .rsaSignatureDigestPSSSHA224,
        .rsaSignatureMessagePKCS1v15SHA224, .rsaSignatureMessagePSSSHA224, .rsaSignatureDigestPKCS1v15SHA256,
        .rsaSignatureDigestPSSSHA256, .rsaSignatureMessagePKCS1v15SHA256, .rsaSignatureMessagePSSSHA256,
        .rsaSignatureDigestPKCS1v15SHA384, .rsaSignatureDigestPSSSHA384, .rsaSignatureMessagePKCS1v15SHA384,
        .rsaSignatureMessagePSSSHA384, .rsaSignatureDigestPKCS1v15SHA512, .rsaSignatureDigestPSSSHA512,
        .rsaSignatureMessagePKCS1v15SHA512, .rsaSignatureMessagePSSSHA512,
    ]
}
