// Work on a whole keychain. Each job is a type in the Maintenance folder.
extension Keychain {
    /// Gets the number of items done and the number in all. It runs inside the work, and must not use the keychain.
    public typealias ProgressHandler = @Sendable (_ done: Int, _ total: Int) -> Void

    /// A keychain that has been restored or recovered.
    public struct Recovery: Sendable {
        /// The keychain, open on its new token.
        public let keychain: Keychain
        /// The items that it lists but cannot use.
        public let strandedItems: [StrandedItem]
        /// After a recovery, where the former settings were kept. Putting them back returns to the former token.
        public let formerSettingsPath: String?
        package var hasTokenFromBackup: Bool = false
    }

    /// Changes the token's PIN. Other processes need the new one the next time that they log in or reconnect.
    public func changePIN(to newPIN: PINSource) throws { try changePIN(to: newPIN, stretching: false) }

    /// Changes the token's PIN.
    public func changePIN(to newPIN: PINSource) async throws {
        try await lane(for: .slowChange).reporting(.changePIN).run { try changePIN(to: newPIN) }
    }

    /// Changes the token's PIN, and with `stretching` has it stretched from now on, as ``Setup/stretchesPIN`` does.
    ///
    /// The new PIN may be the old one. A PIN that is stretched already stays so either way. Copies of the token from
    /// before are as easy to guess at as they were, and open later copies too.
    ///
    /// - Throws: `unsupported` if `stretching` is asked of a token that is not private.
    public func changePIN(to newPIN: PINSource, stretching: Bool) throws {
        try core.gate.pass(.changePIN, for: caller) { policy in
            try core.gate.requireWritable()
            let change = PINChange(token: try core.token)
            try policy.trail.changing(change.logEntry) {
                try stretching ? change.run(stretching: newPIN, in: core.home) : change.run(to: newPIN)
            }
        }
    }

    /// Changes the token's PIN, and with `stretching` has it stretched from now on.
    public func changePIN(to newPIN: PINSource, stretching: Bool) async throws {
        try await lane(for: .slowChange).reporting(.changePIN).run { try changePIN(to: newPIN, stretching: stretching) }
    }

    /// The ways into the store, oldest first.
    public func slots() throws -> [UnlockSlot] {
        try core.gate.pass(.read, for: caller) { _ in try UnlockSlots(core: core).all() }
    }

    /// The ways into the store, oldest first.
    public func slots() async throws -> [UnlockSlot] { try await lane(for: .reading).run { try slots() } }

    /// Adds a slot for a new recovery code. `deliver` gets the code before the slot is stored, and can stop that by throwing.
    @discardableResult public func addRecoveryCode(deliver: (RecoveryCode) throws -> Void) throws -> UnlockSlot {
        try changingSlots { try $0.addRecoveryCode(deliver) }
    }

    /// Adds a slot for a new recovery code, which `deliver` gets first.
    @discardableResult public func addRecoveryCode(deliver: @escaping @Sendable (RecoveryCode) throws -> Void)
        async throws -> UnlockSlot
    {
        try await maintenanceLane(.changeSlots).run { try addRecoveryCode(deliver: deliver) }
    }

    /// Adds a slot for a passphrase. Whoever has the store or a backup can guess at it, so it should be long.
    @discardableResult public func addPassphrase(_ passphrase: PINSource) throws -> UnlockSlot {
        try changingSlots { try $0.addPassphrase(passphrase) }
    }

    /// Adds a slot for a passphrase.
    @discardableResult public func addPassphrase(_ passphrase: PINSource) async throws -> UnlockSlot {
        try await maintenanceLane(.changeSlots).run { try addPassphrase(passphrase) }
    }

    /// Adds a slot for another token, to which the keychain can later be moved without a recovery code.
    ///
    /// The spare opens everything but this token's keys and `ThisDeviceOnly` items.
    @discardableResult public func addSpareToken(_ setup: Setup, pin: PINSource) throws -> UnlockSlot {
        try changingSlots { try $0.addSpareToken(setup, pin: pin) }
    }

    /// Adds a slot for another token.
    @discardableResult public func addSpareToken(_ setup: Setup, pin: PINSource) async throws -> UnlockSlot {
        try await maintenanceLane(.changeSlots).run { try addSpareToken(setup, pin: pin) }
    }

    /// Removes a slot other than the one in use, and with a token's slot the way to its `ThisDeviceOnly` items.
    ///
    /// This revokes nothing until a rekey: an older copy of the store still has the slot, and the same root.
    public func removeSlot(id: UnlockSlot.ID) throws { try changingSlots { try $0.remove(id: id) } }

    /// Removes a slot other than the one in use.
    public func removeSlot(id: UnlockSlot.ID) async throws {
        try await maintenanceLane(.changeSlots).run { try removeSlot(id: id) }
    }

    /// Replaces the store's roots and seals everything again, all or nothing. Other processes follow by themselves.
    ///
    /// - Parameters:
    ///   - kept: What opens the slots to keep, besides the one in use. A slot cannot be kept without its secret.
    ///   - confirmDropping: Gets the other slots, if there are any, and agrees to their loss by returning true.
    ///   - deliverRecoveryCode: Gets a new recovery code, just before the change commits.
    ///   - progress: Told how far the work is.
    /// - Throws: `notPermitted` if slots would be dropped without consent, or `storeDamaged`; either way nothing changes.
    public func rekey(
        keeping kept: [SlotCredential] = [], confirmDropping: ([UnlockSlot]) throws -> Bool = { _ in false },
        deliverRecoveryCode: ((RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) throws {
        try rekey(
            newUnlockKey: nil, keeping: kept, confirmDropping: confirmDropping,
            deliverRecoveryCode: deliverRecoveryCode, progress: progress)
    }

    /// Replaces the store's roots and seals everything again, all or nothing.
    public func rekey(
        keeping kept: [SlotCredential] = [],
        confirmDropping: @escaping @Sendable ([UnlockSlot]) throws -> Bool = { _ in false },
        deliverRecoveryCode: (@Sendable (RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) async throws {
        try await maintenanceLane(.rekey).run {
            try rekey(
                keeping: kept, confirmDropping: confirmDropping, deliverRecoveryCode: deliverRecoveryCode,
                progress: progress)
        }
    }

    /// Rekeys, and gives the slot in use another unlock key, so that an old copy of the token opens no later store.
    ///
    /// The former key stays on the token, where it opens the older backups. The other parameters are those of
    /// a rekey that keeps the unlock key.
    public func rekey(
        to unlockKey: NewUnlockKey, keeping kept: [SlotCredential] = [],
        confirmDropping: ([UnlockSlot]) throws -> Bool = { _ in false },
        deliverRecoveryCode: ((RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) throws {
        try rekey(
            newUnlockKey: unlockKey, keeping: kept, confirmDropping: confirmDropping,
            deliverRecoveryCode: deliverRecoveryCode, progress: progress)
    }

    /// Rekeys, and gives the slot in use another unlock key.
    public func rekey(
        to unlockKey: NewUnlockKey, keeping kept: [SlotCredential] = [],
        confirmDropping: @escaping @Sendable ([UnlockSlot]) throws -> Bool = { _ in false },
        deliverRecoveryCode: (@Sendable (RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) async throws {
        try await maintenanceLane(.rekey).run {
            try rekey(
                to: unlockKey, keeping: kept, confirmDropping: confirmDropping,
                deliverRecoveryCode: deliverRecoveryCode, progress: progress)
        }
    }

    /// Writes a verified copy of the store, as of one moment, to a new file. Writers wait while it is read.
    ///
    /// Every slot that there is now opens the backup. It holds no token key and no `ThisDeviceOnly` value.
    ///
    /// - Returns: The items whose secrets are not in it.
    /// - Throws: `duplicateItem` if the file exists, or `storeDamaged`.
    @discardableResult public func backup(to path: String, progress: ProgressHandler? = nil) throws -> [StrandedItem] {
        try backup(to: path, includingToken: false, progress: progress)
    }

    /// Writes a verified copy of the store to a new file, and returns the items whose secrets are not in it.
    @discardableResult public func backup(to path: String, progress: ProgressHandler? = nil) async throws
        -> [StrandedItem]
    {
        try await maintenanceLane(.backup).run { try backup(to: path, progress: progress) }
    }

    /// Writes a backup that, with `includingToken`, also holds the keychain's private SoftHSM token, and so its keys.
    ///
    /// Whoever can open such a backup can guess at the token's PIN for as long as they like.
    ///
    /// - Returns: The items whose secrets are not in it.
    /// - Throws: `unsupported` if the token is not private, or `notPermitted` if only tokens have a slot.
    @discardableResult public func backup(to path: String, includingToken: Bool, progress: ProgressHandler? = nil)
        throws
        -> [StrandedItem]
    {
        try core.gate.passMaintenance(.backup, for: caller, writes: false) {
            try Backup(path: path, progress: progress).write(from: core, includingToken: includingToken)
        }
    }

    /// Writes a backup that, with `includingToken`, also holds the keychain's private SoftHSM token.
    @discardableResult public func backup(to path: String, includingToken: Bool, progress: ProgressHandler? = nil)
        async throws
        -> [StrandedItem]
    {
        try await maintenanceLane(.backup).run {
            try backup(to: path, includingToken: includingToken, progress: progress)
        }
    }

    /// Makes a new keychain from a backup.
    ///
    /// A token in the backup comes back with its keys, and `pin` is the PIN that it had then. On any other token, the
    /// token keys count as adopted, so deleting them there destroys nothing.
    ///
    /// - Parameters:
    ///   - path: The backup, which is only read.
    ///   - credential: What opens the backup, or `nil` if the token in `setup` has a slot in it.
    ///   - home: The directory for the new keychain.
    ///   - setup: Its token. By default, a new private SoftHSM token.
    ///   - pin: That token's PIN.
    ///   - options: How the keychain behaves while it is open.
    ///   - progress: Told how far the work is.
    /// - Returns: The keychain, and what did not come along.
    /// - Throws: `keychainExists` if the home is in use. Nothing is ever overwritten.
    public static func restore(
        from path: String, using credential: SlotCredential?, home: String? = nil, setup: Setup = Setup(),
        pin: PINSource = .automatic,
        options: Options = Options(), progress: ProgressHandler? = nil
    ) throws -> Recovery {
        try Restoration(
            backup: Backup(path: path, progress: progress), home: Home(home), setup: setup, options: options
        )
        .run(using: credential, pin: pin)
    }

    /// Makes a new keychain from a backup.
    public static func restore(
        from path: String, using credential: SlotCredential?, home: String? = nil, setup: Setup = Setup(),
        pin: PINSource = .automatic,
        options: Options = Options(), progress: ProgressHandler? = nil
    ) async throws -> Recovery {
        try await Lane.maintenance.opening(options).run {
            try restore(
                from: path, using: credential, home: home, setup: setup, pin: pin, options: options, progress: progress)
        }
    }

    /// Gives a keychain whose store is lost or damaged the store of one of its backups, and keeps its token keys.
    ///
    /// The backup is checked first, the former store is kept, and the token is not changed.
    ///
    /// - Parameters:
    ///   - path: The backup, which is only read.
    ///   - credential: What opens the backup. It is needed if the backup is from before a rekey or a recovery.
    ///   - home: The keychain's directory.
    ///   - pin: The PIN that its token has now.
    ///   - options: How the keychain behaves while it is open.
    ///   - confirm: Gets each risk, if there is any, and accepts it by returning true.
    ///   - deliverRecoveryCode: Gets a new code if the backup is from before a rekey, since its slots are then dropped.
    ///   - progress: Told how far the work is.
    /// - Returns: The keychain, and how it differs from before.
    /// - Throws: `notPermitted` without consent, or `storeDamaged` for a damaged backup; either way nothing changes.
    public static func restoreInPlace(
        from path: String, using credential: SlotCredential? = nil, home: String? = nil, pin: PINSource = .automatic,
        options: Options = Options(), confirm: (InPlaceRecovery.Risk) throws -> Bool = { _ in false },
        deliverRecoveryCode: ((RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) throws -> InPlaceRecovery {
        try withoutActuallyEscaping(confirm) { confirm in
            try StoreMending(
                backup: Backup(path: path, progress: progress), home: Home(home), options: options, confirm: confirm,
                deliverRecoveryCode: deliverRecoveryCode
            ).run(using: credential, pin: pin)
        }
    }

    /// Gives a keychain whose store is lost or damaged the store of one of its backups, and keeps its token keys.
    public static func restoreInPlace(
        from path: String, using credential: SlotCredential? = nil, home: String? = nil, pin: PINSource = .automatic,
        options: Options = Options(),
        confirm: @escaping @Sendable (InPlaceRecovery.Risk) throws -> Bool = { _ in false },
        deliverRecoveryCode: (@Sendable (RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) async throws -> InPlaceRecovery {
        try await Lane.maintenance.opening(options).run {
            try restoreInPlace(
                from: path, using: credential, home: home, pin: pin, options: options, confirm: confirm,
                deliverRecoveryCode: deliverRecoveryCode, progress: progress)
        }
    }

    /// Moves a keychain's store to another token, for when its own is lost or its PIN forgotten.
    ///
    /// Nothing is removed: the former token's slot, items, settings and files all stay, should it turn up.
    ///
    /// If it is the settings or the slot that is lost, `setup` names no token, and the home's private token takes
    /// `pin`, the keychain stays on that token and keeps its keys.
    ///
    /// - Parameters:
    ///   - credential: What opens the store, or `nil` if the token in `setup` has a slot, as a spare does.
    ///   - home: The keychain's directory.
    ///   - setup: The new token. By default, a new private SoftHSM token.
    ///   - pin: That token's PIN.
    ///   - options: How the keychain behaves while it is open.
    /// - Returns: The keychain, and what did not come along.
    /// - Throws: `authenticationFailed` if `credential` opens no slot, before any token is touched.
    public static func recover(
        using credential: SlotCredential?, home: String? = nil, setup: Setup = Setup(), pin: PINSource = .automatic,
        options: Options = Options()
    ) throws -> Recovery {
        try TokenReplacement(home: Home(home), setup: setup, options: options).run(using: credential, pin: pin)
    }

    /// Moves a keychain's store to another token.
    public static func recover(
        using credential: SlotCredential?, home: String? = nil, setup: Setup = Setup(), pin: PINSource = .automatic,
        options: Options = Options()
    ) async throws -> Recovery {
        try await Lane.maintenance.opening(options).run {
            try recover(using: credential, home: home, setup: setup, pin: pin, options: options)
        }
    }

    /// Moves the store between the home's SQLite file and PostgreSQL, or to another database, and closes the keychain.
    ///
    /// The copy is checked before it is used. The old store is kept, but refuses every process from then on, so other
    /// machines need this home's new settings.
    ///
    /// - Parameters:
    ///   - store: A `postgresql://` URL, or `sqlite`.
    ///   - progress: Told how far the copying is, and then the checking.
    /// - Throws: `storeDamaged` or `storeUnavailable`, and then the old store stays in use.
    public func moveStore(to store: String, progress: ProgressHandler? = nil) throws {
        try core.gate.passMaintenance(.moveStore, for: caller) {
            try StoreMove(home: core.home).run(core, to: store, progress: progress)
        }
        close()
    }

    /// Moves the store between the home's SQLite file and PostgreSQL, or to another database, and closes the keychain.
    public func moveStore(to store: String, progress: ProgressHandler? = nil) async throws {
        try await maintenanceLane(.moveStore).run { try moveStore(to: store, progress: progress) }
    }

    /// Checks a keychain from its files to its every record, and mends what `treatment` allows.
    ///
    /// A keychain that will not open is a finding, not an error. The call throws only if it is cancelled.
    public static func diagnose(
        home: String? = nil, pin: PINSource = .automatic, options: Options = Options(),
        treatment: Diagnosis.Treatment = .reportOnly, progress: ProgressHandler? = nil
    ) throws -> Diagnosis {
        try Doctor.examine(home: home, pin: pin, options: options, treatment: treatment, progress: progress)
    }

    /// Checks a keychain from its files to its every record, and mends what `treatment` allows.
    public static func diagnose(
        home: String? = nil, pin: PINSource = .automatic, options: Options = Options(),
        treatment: Diagnosis.Treatment = .reportOnly, progress: ProgressHandler? = nil
    ) async throws -> Diagnosis {
        try await Lane.maintenance.opening(options).run {
            try diagnose(home: home, pin: pin, options: options, treatment: treatment, progress: progress)
        }
    }

    /// For each of `keys`, why this keychain cannot use it, or `nil` if it can.
    package func strandings(of keys: [PrivateKey]) throws -> [Stranding.Cause?] {
        try engine.strandings(of: keys.map(\.attributes.stored), for: caller)
    }

    /// Both kinds of rekey.
    package func rekey(
        newUnlockKey: NewUnlockKey?, keeping kept: [SlotCredential], confirmDropping: ([UnlockSlot]) throws -> Bool,
        deliverRecoveryCode: ((RecoveryCode) throws -> Void)?, progress: ProgressHandler?
    ) throws {
        try changingSlots(as: .rekey) {
            try $0.rekey(
                newUnlockKey: newUnlockKey, keeping: kept, confirmDropping: confirmDropping,
                deliverRecoveryCode: deliverRecoveryCode, progress: progress)
        }
    }

    private func changingSlots<Result>(
        as operation: KeychainEvent.Operation = .changeSlots, _ body: (UnlockSlots) throws -> Result
    ) throws -> Result {
        try core.gate.passMaintenance(operation, for: caller) {
            try core.takingTurn { try body(UnlockSlots(core: core)) }
        }
    }
}
