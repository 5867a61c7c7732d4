import KeyholdStore

// The checks between a record and its item.
extension Keychain {
    /// 32 MiB and about a tenth of a second for each guess.
    private static let passwordCost: UInt8 = 15

    func requireAccessible(_ control: AccessControl) throws {
        try core.requireOpen()
        guard core.isLocked, control.accessibility.needsUnlock else { return }
        throw KeychainError(.keychainLocked, "the keychain is locked", nextStep: "unlock it with the PIN")
    }

    /// Refuses a protection that would not be enforced.
    func requireEnforceable(_ control: AccessControl) throws {
        guard AccessControl.Constraints.known.isSuperset(of: control.constraints) else {
            throw KeychainError(
                .unsupported, "the item has a constraint that this Keyhold does not know", nextStep: "upgrade Keyhold")
        }
        guard control.constraints.contains(.biometry), !core.options.treatsBiometryAsPresence else { return }
        throw KeychainError(
            .unsupported, "the token cannot check a fingerprint or a face",
            nextStep: "require userPresence, or set treatsBiometryAsPresence")
    }

    /// A record's value with the application password's layer taken off. Presence is the caller's to check.
    func plainValue(of record: Record) throws -> Secret {
        let control = record.fields.accessControl
        try requireEnforceable(control)
        guard let value = record.value else {
            throw KeychainError(
                .wrongToken, "the item is tied to another token",
                nextStep: "open the keychain with that token, or replace the item")
        }
        guard control.needsPassword else { return value }
        let sealer = try passwordSealer(salt: record.fields[.passwordSalt] ?? [])
        guard let plain = try sealer.open(Bytes(copying: value), context: []) else {
            throw KeychainError(
                .authenticationFailed, "the application password is wrong",
                nextStep: "give the one that the item was stored with")
        }
        return plain
    }

    /// The value as it is to be stored under the access control in `fields`, which get what is needed to open it.
    func guardedValue(_ value: Secret, fields: inout Fields) throws -> Secret {
        let control = fields.accessControl
        // Spelt out, so that a query by accessibility also finds the items that took the default.
        fields.accessControl = control
        fields[.deviceRoot] = control.accessibility.isDeviceOnly && !fields.isOnToken ? core.owner : nil
        fields[.passwordSalt] = control.needsPassword ? try Randomness.bytes(count: 32) : nil
        guard let salt = fields[.passwordSalt] else { return value }
        return Secret(try passwordSealer(salt: salt).seal(value, context: []))
    }

    private func passwordSealer(salt: Bytes) throws -> Sealer {
        guard let password = authentication.applicationPassword, !password.isEmpty else {
            throw KeychainError(
                .authenticationFailed, "the item needs its application password", nextStep: "supply it with the call")
        }
        return try Sealer(key: KeyDerivation.scrypt(password, salt: salt, cost: Self.passwordCost))
    }
}
