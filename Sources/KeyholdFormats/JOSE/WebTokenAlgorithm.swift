/// A way to sign a JSON Web Token. There is none without a key, and none with a shared secret.
public struct WebTokenAlgorithm: Hashable, Sendable, CustomStringConvertible {
    /// The name in a token's `alg`.
    public let description: String
    package let signature: KeyAlgorithm
    /// JOSE ties each ECDSA algorithm to one curve.
    private let curve: KeyType?

    /// ECDSA on P-256 with SHA-256.
    public static let es256: WebTokenAlgorithm = Self("ES256", .ecdsa(.sha256, encoding: .raw), on: .p256)
    /// ECDSA on P-384 with SHA-384.
    public static let es384: WebTokenAlgorithm = Self("ES384", .ecdsa(.sha384, encoding: .raw), on: .p384)
    /// ECDSA on P-521 with SHA-512.
    public static let es512: WebTokenAlgorithm = Self("ES512", .ecdsa(.sha512, encoding: .raw), on: .p521)
    /// RSA PKCS#1 v1.5 with SHA-256, the default for RSA keys.
    public static let rs256: WebTokenAlgorithm = Self("RS256", .rsaPKCS1Signature(.sha256))
    /// RSA PKCS#1 v1.5 with SHA-384.
    public static let rs384: WebTokenAlgorithm = Self("RS384", .rsaPKCS1Signature(.sha384))
    /// RSA PKCS#1 v1.5 with SHA-512.
    public static let rs512: WebTokenAlgorithm = Self("RS512", .rsaPKCS1Signature(.sha512))
    /// RSA-PSS with SHA-256.
    public static let ps256: WebTokenAlgorithm = Self("PS256", .rsaPSS(.sha256))
    /// RSA-PSS with SHA-384.
    public static let ps384: WebTokenAlgorithm = Self("PS384", .rsaPSS(.sha384))
    /// RSA-PSS with SHA-512.
    public static let ps512: WebTokenAlgorithm = Self("PS512", .rsaPSS(.sha512))
    /// Ed25519.
    public static let edDSA: WebTokenAlgorithm = Self("EdDSA", .ed25519)
    /// Ed25519 under its newer name, which fewer verifiers know. A key for either name serves both.
    public static let ed25519: WebTokenAlgorithm = Self("Ed25519", .ed25519)

    package static let all: [WebTokenAlgorithm] = [
        .es256, .es384, .es512, .rs256, .rs384, .rs512, .ps256, .ps384, .ps512, .edDSA, .ed25519,
    ]

    private init(_ name: String, _ signature: KeyAlgorithm, on curve: KeyType? = nil) {
        description = name
        self.signature = signature
        self.curve = curve
    }

    /// Those that `key` can be used with, the default first. There is at least one.
    static func all(for key: PublicKey) throws -> [WebTokenAlgorithm] {
        try key.requireCurrentStrength()
        let type = key.material.type
        let fitting = all.filter { $0.signature.suits(.sign, with: type) && ($0.curve ?? type) == type }
        guard fitting.isEmpty else { return fitting }
        throw KeychainError(.unsupported, "\(type) keys cannot sign", nextStep: "use a key of another type")
    }
}

extension [PublicKey] {
    /// Those versions of a name that can have signed a token. If none can, all, so that using them tells why.
    package var fitForWebTokens: [PublicKey] {
        let fitting = filter { (try? WebTokenAlgorithm.all(for: $0)) != nil }
        return fitting.isEmpty ? self : fitting
    }
}
