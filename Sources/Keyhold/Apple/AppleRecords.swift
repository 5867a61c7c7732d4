import KeyholdStore

// What a record remembers for Apple's API alone.
extension Field {
    /// The numbers, a byte each, of the fields that were given as data in place of text, or the other way round.
    package static let otherForms: Field = Field(70)
    /// A byte for each of a key's usage attributes: 0 if it was not given, 1 for false and 2 for true.
    package static let usageHints: Field = Field(71)
    /// Set on token keys that stand for CryptoKit's, which are not keychain items on Apple's systems.
    package static let isUnlisted: Field = Field(72)
    /// Set where Apple's API marked the item synchronizable, as iOS allows even with a device-only accessibility.
    package static let toleratesDeviceOnly: Field = Field(73)
}

extension PrivateKey {
    /// The same key without `uses`, in memory and in any record that is made of it.
    package func dropping(_ uses: KeyUses) throws -> PrivateKey {
        var fields = custody.fields
        fields.keyUses.subtract(uses)
        var key = try PrivateKey(Custody(custody.source, fields: fields))
        key.attributes = attributes
        key.attributes.fields.keyUses = fields.keyUses
        return key
    }
}
