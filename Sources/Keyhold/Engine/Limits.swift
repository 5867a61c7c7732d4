/// What no item may exceed or combine, whoever stores it.
package enum Limits {
    package static let valueSize: Int = 16 << 20
    private static let attributeSize: Int = 64 << 10
    private static let nameSize: Int = 255

    package static func admits(_ fields: Fields, valueSize size: Int) -> Bool {
        (try? (checkAttributeSizes(fields), check(fields, valueSize: size))) != nil
    }

    static func checkAttributeSizes(_ fields: Fields) throws {
        guard fields.all.contains(where: { $0.value.count > attributeSize }) else { return }
        throw KeychainError(
            .invalidInput, "an attribute is larger than the limit of \(describeSize(attributeSize))",
            nextStep: "put long data in the value")
    }

    static func check(_ fields: Fields, valueSize size: Int) throws {
        guard size <= valueSize else {
            throw KeychainError(
                .invalidInput, "the value is larger than the limit of \(describeSize(valueSize))",
                nextStep: "encrypt it to a key, and keep the ciphertext elsewhere")
        }
        let control = fields.accessControl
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
        guard (1...nameSize).contains(name.utf8.count), !name.utf8.contains(where: "@:".utf8.contains),
            name.printable == name
        else {
            throw KeychainError(
                .invalidInput, "\(name.quoted) cannot be a key's name",
                nextStep: "use 1 to \(nameSize) bytes, without \"@\", \":\" or control characters")
        }
    }
}
