/// Something that a keychain holds. Its attributes are also reachable as its own properties, as in `item.label`.
///
/// Only Keyhold's own types conform.
@dynamicMemberLookup
public protocol KeychainItem: Sendable {
    /// Everything about the item but its value.
    var attributes: ItemAttributes<Self> { get set }

    /// How the keychain stores this type.
    static var itemClass: ItemClass<Self> { get }
}

extension KeychainItem {
    /// An attribute that the keychain keeps.
    public subscript<Value>(dynamicMember attribute: KeyPath<ItemAttributes<Self>, Value>) -> Value {
        attributes[keyPath: attribute]
    }

    /// An attribute that can be changed. The keychain learns of a change when the item is added or updated.
    public subscript<Value>(dynamicMember attribute: WritableKeyPath<ItemAttributes<Self>, Value>) -> Value {
        get { attributes[keyPath: attribute] }
        set { attributes[keyPath: attribute] = newValue }
    }
}

/// A generic or an internet password.
public protocol PasswordItem: KeychainItem {}

/// A private, public or symmetric key.
public protocol KeyItem: KeychainItem {}

/// A certificate, by itself or as an identity.
public protocol CertificateItem: KeychainItem {}

/// How the keychain stores one type of item. It has no public members.
public struct ItemClass<Item>: Sendable {
    let recordClass: RecordClass
    /// What messages call the item.
    let noun: String
    /// Whether a record counts only together with a private key.
    var joinsPrivateKey: Bool = false
    let decode: @Sendable (FoundItem) throws -> Item
    /// The records that make up the item, its own first.
    let encode: @Sendable (Item) -> [Draft]
}
