import FoundationEssentials

/// A symmetric key, kept in the store for use with another library's ciphers.
///
/// No two in an access group have the same size, tag and application label.
public struct SecretKey: KeyItem, Equatable {
    /// What the key can be found by. Its application label starts as random bytes, so that keys may share a tag.
    public var attributes: ItemAttributes<SecretKey>
    /// The key's bytes.
    public let value: Secret

    /// How the keychain stores symmetric keys.
    public static let itemClass: ItemClass<SecretKey> = ItemClass(
        recordClass: .secretKey, noun: "symmetric key",
        decode: { SecretKey(attributes: ItemAttributes($0.attributes), value: $0.value) },
        encode: { key in
            var fields = key.attributes.fields
            fields.keyType = .symmetric(bits: key.value.count * 8)
            return [Draft(fields: fields, content: .value(key.value))]
        })
}

extension SecretKey {
    private static let sizes: ClosedRange<Int> = 1...1024

    /// Makes a random key, which is not stored yet.
    public init(bits: Int = 256) throws {
        guard bits.isMultiple(of: 8), Self.sizes.contains(bits / 8), bits >= 128 else {
            throw KeychainError(
                .invalidInput, "a symmetric key cannot be made with \(bits) bits",
                nextStep: "choose a multiple of 8 from 128 to 8192")
        }
        try self.init(rawRepresentation: Randomness.secret(count: bits / 8))
    }

    /// Takes a key of 1 to 1,024 bytes, which is not stored yet.
    public init(rawRepresentation: some ContiguousBytes) throws {
        self.init(attributes: ItemAttributes(.secretKey), value: Secret(rawRepresentation))
        guard Self.sizes.contains(value.count) else {
            throw KeychainError(
                .invalidInput, "a symmetric key cannot have \(value.count) bytes", nextStep: "give 1 to 1024 bytes")
        }
        attributes.fields.keyType = .symmetric(bits: value.count * 8)
        attributes.fields[.applicationLabel] = try Randomness.bytes(count: 20)
    }
}
