import KeyholdStore

package enum Limits {
    package static let valueSize: Int = 16 << 20
    static let attributeSize: Int = 64 << 10
    static let nameSize: Int = 255
}

extension Keychain {
    /// `fields` in an access group that this keychain sees: its first, if they name none.
    func placed(_ fields: Fields) throws -> Fields {
        var fields = fields
        let group = fields[flag: .accessGroup] ? fields[text: .accessGroup] : nil
        fields[text: .accessGroup] = group ?? accessGroups?.first ?? Self.defaultAccessGroup
        if let group { try requireAccess(to: group) }
        guard fields.all.allSatisfy({ $0.value.count <= Limits.attributeSize }) else {
            throw KeychainError(
                .invalidInput, "an attribute is larger than the limit of \(describeSize(Limits.attributeSize))",
                nextStep: "put long data in the value")
        }
        return fields
    }

    /// Refuses what could not be stored, or not be guarded as it asks.
    func requireValid(_ fields: Fields, valueSize: Int = 0) throws {
        let control = fields.accessControl
        try requireAccessible(control)
        try requireEnforceable(control)
        guard valueSize <= Limits.valueSize else {
            throw KeychainError(
                .invalidInput, "the value is larger than the limit of \(describeSize(Limits.valueSize))",
                nextStep: "encrypt it to a key, and keep the ciphertext elsewhere")
        }
        let isDeviceOnly = control.accessibility.isDeviceOnly && !fields[flag: .toleratesDeviceOnly]
        if fields[flag: .synchronizable], isDeviceOnly || !control.constraints.isEmpty || fields.isOnToken {
            throw KeychainError(
                .invalidInput, "an item that is tied to this device cannot be synchronizable",
                nextStep: "drop one of the two")
        }
        guard (0...65535).contains(fields[integer: .port] ?? 0) else {
            throw KeychainError(.invalidInput, "the port is not between 0 and 65535", nextStep: "correct it")
        }
        guard let name = fields[text: .name] else { return }
        guard (1...Limits.nameSize).contains(name.utf8.count), !name.utf8.contains(where: "@:".utf8.contains),
            name.printable == name
        else {
            throw KeychainError(
                .invalidInput, "\(name.quoted) cannot be a key's name",
                nextStep: "use 1 to \(Limits.nameSize) bytes, without \"@\", \":\" or control characters")
        }
    }
}
