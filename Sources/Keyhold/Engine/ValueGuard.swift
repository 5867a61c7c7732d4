import KeyholdStore

/// Puts a value under its application password and takes it out again. It also names the device root for the store.
struct ValueGuard {
    /// As an exponent for scrypt, this makes each guess take 32 MiB and about a tenth of a second.
    private static let passwordCost: UInt8 = 15

    let policy: AccessPolicy

    /// A record's value without the application password's layer. Presence is the caller's to check.
    func open(_ record: Record) throws -> Secret {
        let control = record.fields.accessControl
        try policy.requireEnforceable(control)
        guard let value = record.value else {
            guard record.fields[flag: .deviceRoot] else {
                throw KeychainError(
                    .wrongToken, "the item is for one device only, so the backup that it came from lacks its value",
                    nextStep: "read it from the store that was backed up, if that is left, or give it a new value")
            }
            throw KeychainError(
                .wrongToken, "the item is tied to another token",
                nextStep: "open the keychain with that token, or replace the item")
        }
        guard control.needsPassword else { return value }
        guard let plain = try sealer(salt: record.fields[.passwordSalt] ?? []).open(Bytes(copying: value), context: [])
        else {
            throw KeychainError(
                .authenticationFailed, "the application password is wrong",
                nextStep: "give the one that the item was stored with")
        }
        return plain
    }

    /// The value as it is to be stored under the access control in `fields`, which get what is needed to open it.
    ///
    /// `deviceRoot` is what a `ThisDeviceOnly` value hangs from. A token key, which cannot leave anyway, needs none.
    func seal(_ value: Secret, fields: inout Fields, deviceRoot: Bytes) throws -> Secret {
        let control = fields.accessControl
        // Spelt out, so that a query by accessibility also finds the items that took the default.
        fields.accessControl = control
        fields[.deviceRoot] = control.accessibility.isDeviceOnly && !fields.isOnToken ? deviceRoot : nil
        fields[.passwordSalt] = control.needsPassword ? try Randomness.bytes(count: 32) : nil
        guard let salt = fields[.passwordSalt] else { return value }
        return Secret(try sealer(salt: salt).seal(value, context: []))
    }

    private func sealer(salt: Bytes) throws -> Sealer {
        guard let password = policy.caller.authentication.applicationPassword, !password.isEmpty else {
            throw KeychainError(
                .authenticationFailed, "the item needs its application password", nextStep: "supply it with the call")
        }
        return try Sealer(key: KeyDerivation.scrypt(password, salt: salt, cost: Self.passwordCost))
    }
}
