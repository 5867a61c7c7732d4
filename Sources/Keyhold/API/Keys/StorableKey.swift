import FoundationEssentials

/// Another library's key type that the keychain can hold. Adopt one of the protocols that refine this one.
public protocol StorableKey {
    /// Stored beside the key, so that it cannot be read back as another type. By default it is the type's name without
    /// its module, such as `P256.Signing.PrivateKey`. State it yourself if you may rename the type.
    static var keychainTypeName: String { get }
}

extension StorableKey {
    /// The type's name without its module.
    public static var keychainTypeName: String {
        // Private types have an address in their name, which changes from one run to the next.
        String(reflecting: Self.self).split(separator: ".").dropFirst().filter { !$0.hasPrefix("(") }.joined(
            separator: ".")
    }
}

/// A private or public key on a NIST curve, stored as a key item. swift-crypto's types adopt it as they are:
///
///     extension P256.Signing.PrivateKey: @retroactive X963StorableKey {}
public protocol X963StorableKey: StorableKey {
    /// Makes the key from its X9.63 form.
    init<Bytes: ContiguousBytes>(x963Representation: Bytes) throws
    /// The key in X9.63 form.
    var x963Representation: Data { get }
}

/// A key that is plain bytes, such as a Curve25519 key, stored as a generic password.
public protocol RawStorableKey: StorableKey {
    /// Makes the key from its bytes.
    init<Bytes: ContiguousBytes>(rawRepresentation: Bytes) throws
    /// The key's bytes.
    var rawRepresentation: Data { get }
}

/// A symmetric key, stored as a generic password.
public protocol SymmetricStorableKey: StorableKey, ContiguousBytes {
    /// Makes the key from its bytes.
    init<Bytes: ContiguousBytes>(data: Bytes) throws
}

/// A post-quantum private key, stored as a ``RawStorableKey`` is. swift-crypto's ML-KEM, ML-DSA and X-Wing keys adopt it
/// as they are:
///
///     extension MLDSA65.PrivateKey: @retroactive IntegrityCheckedStorableKey {}
public protocol IntegrityCheckedStorableKey: RawStorableKey {
    /// Makes the key from its seed and the hash of its public key.
    init(integrityCheckedRepresentation: Data) throws
    /// The key's seed, and the hash of its public key.
    var integrityCheckedRepresentation: Data { get }
}

extension IntegrityCheckedStorableKey {
    /// Makes the key from the bytes that are stored.
    public init<Bytes: ContiguousBytes>(rawRepresentation: Bytes) throws {
        try self.init(integrityCheckedRepresentation: rawRepresentation.withUnsafeBytes { Data($0) })
    }

    /// The bytes that are stored.
    public var rawRepresentation: Data { integrityCheckedRepresentation }
}

/// A ``RawStorableKey`` whose initializer takes `Data` but not every `ContiguousBytes`, as those of swift-crypto's ML-KEM
/// and ML-DSA public keys do.
public protocol DataStorableKey: RawStorableKey {
    /// Makes the key from its bytes. The type must have this of its own, since the generic one only forwards to it.
    init(rawRepresentation: Data) throws
}

extension DataStorableKey {
    /// Makes the key from the bytes that are stored.
    public init<Bytes: ContiguousBytes>(rawRepresentation: Bytes) throws {
        let data: Data = rawRepresentation.withUnsafeBytes { Data($0) }
        try self.init(rawRepresentation: data)
    }
}
