import KeyholdBase

/// The family and size of a key.
public struct KeyType: Hashable, Sendable, CustomStringConvertible {
    /// A kind of key, whatever its size.
    public struct Family: Hashable, Sendable, CustomStringConvertible {
        /// The name, which is also what the store holds.
        public let description: String

        /// A store can hold any name and messages show it, so control characters are escaped.
        package init(_ name: String) { description = name.printable }

        var implementation: any KeyFamily {
            get throws {
                if let family = keyFamilies.first(where: { $0.name == self }) { return family }
                throw KeychainError(
                    .unsupported, "\(self) keys do not come in pairs", nextStep: "use SecretKey for symmetric keys")
            }
        }

        /// Keys on the NIST curves.
        public static let ellipticCurve: Family = Family("ec")
        /// RSA keys.
        public static let rsa: Family = Family("rsa")
        /// Ed25519 signing keys.
        public static let ed25519: Family = Family("ed25519")
        /// X25519 key agreement keys.
        public static let x25519: Family = Family("x25519")
        /// Secret bytes for a symmetric cipher or MAC.
        public static let symmetric: Family = Family("symmetric")
    }

    /// The kind of key.
    public let family: Family
    /// The size in bits: of the curve, the modulus or the secret.
    public let bits: Int

    package init(family: Family, bits: Int) {
        self.family = family
        self.bits = bits
    }

    /// The type with this name on the command line, such as `p256` or `rsa3072`, if keys of it can be generated.
    public init?(name: String) {
        guard let type = Self.generable.first(where: { $0.name == name.lowercased() }) else { return nil }
        self = type
    }

    /// NIST P-256.
    public static let p256: KeyType = KeyType(family: .ellipticCurve, bits: 256)
    /// NIST P-384.
    public static let p384: KeyType = KeyType(family: .ellipticCurve, bits: 384)
    /// NIST P-521.
    public static let p521: KeyType = KeyType(family: .ellipticCurve, bits: 521)
    /// RSA with a 2048-bit modulus.
    public static let rsa2048: KeyType = .rsa(bits: 2048)
    /// RSA with a 3072-bit modulus.
    public static let rsa3072: KeyType = .rsa(bits: 3072)
    /// RSA with a 4096-bit modulus.
    public static let rsa4096: KeyType = .rsa(bits: 4096)
    /// Ed25519.
    public static let ed25519: KeyType = KeyType(family: .ed25519, bits: 256)
    /// X25519.
    public static let x25519: KeyType = KeyType(family: .x25519, bits: 256)

    /// RSA of any size. Keys from 1024 to 8192 bits can be imported; only the three named sizes can be generated.
    public static func rsa(bits: Int) -> KeyType { KeyType(family: .rsa, bits: bits) }

    /// A symmetric key of this size.
    public static func symmetric(bits: Int) -> KeyType { KeyType(family: .symmetric, bits: bits) }

    /// The name on the command line.
    public var name: String { (try? family.implementation)?.name(of: self) ?? "\(family)\(bits)" }

    /// The same text as ``name``.
    public var description: String { name }

    package static let curves: [KeyType] = [.p256, .p384, .p521]
    package static let generable: [KeyType] = keyFamilies.flatMap { $0.generable }

    /// The width of a coordinate or of the modulus.
    @inlinable package var byteCount: Int { (bits + 7) / 8 }

    /// Whether the private key decrypts by itself, as RSA does, and not by way of a key agreement.
    package var decryptsDirectly: Bool { (try? family.implementation)?.decryptsDirectly ?? false }

    package func supports(_ operation: KeyOperation) -> Bool { defaultAlgorithm(for: operation) != nil }

    func defaultAlgorithm(for operation: KeyOperation) -> KeyAlgorithm? {
        (try? family.implementation)?.defaultAlgorithms(for: self).first { $0.suits(operation, with: self) }
    }

    package func requireGenerable() throws {
        guard !Self.generable.contains(self) else { return }
        throw KeychainError(
            .unsupported, "\(name) key pairs cannot be generated",
            nextStep: "choose one of \(Self.generable.map(\.name).joined(separator: ", "))")
    }
}
