/// A secret of any kind, known by its service and account. No two in an access group have both the same.
public struct GenericPassword: PasswordItem, Equatable {
    /// Everything about the password but its value.
    public var attributes: ItemAttributes<GenericPassword>
    /// The secret: any bytes, up to 16 MiB.
    public var value: Secret

    /// How the keychain stores generic passwords.
    public static let itemClass: ItemClass<GenericPassword> = ItemClass(
        recordClass: .genericPassword, noun: "password",
        decode: { GenericPassword(attributes: ItemAttributes($0.attributes), value: $0.value) },
        encode: { [Draft(fields: $0.attributes.fields, content: .value($0.value))] })
}

extension GenericPassword {
    /// Makes a password that is not stored yet. With no `accessControl`, it gets `whenUnlocked`, or keeps what it has
    /// when it is upserted.
    public init(
        service: String = "", account: String = "", value: Secret, label: String? = nil,
        accessControl: AccessControl? = nil
    ) {
        self.init(attributes: ItemAttributes(.genericPassword), value: value)
        attributes.service = service
        attributes.account = account
        attributes.label = label
        if let accessControl { attributes.accessControl = accessControl }
    }
}
