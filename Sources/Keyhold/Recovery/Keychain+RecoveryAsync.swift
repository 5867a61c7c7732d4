// Each of these runs its blocking twin on one of Keyhold's own threads, and throws only if it did not take effect.
extension Keychain {
    /// Points a name at a new key, and retires its current one.
    @discardableResult public func rotateKey(named name: String) async throws -> PrivateKey {
        try await WorkerPool.general.run(.awaitOutcome, timeout: core.options.timeout) { try rotateKey(named: name) }
    }

    /// The ways into the store, oldest first.
    public func slots() async throws -> [UnlockSlot] {
        try await core.readers.run(.abandon, timeout: core.options.timeout) { try slots() }
    }

    /// Adds a slot for a new recovery code, which `deliver` gets first.
    @discardableResult public func addRecoveryCode(deliver: @escaping @Sendable (RecoveryCode) throws -> Void)
        async throws -> UnlockSlot
    {
        try await Self.offloaded { try addRecoveryCode(deliver: deliver) }
    }

    /// Adds a slot for a passphrase.
    @discardableResult public func addPassphrase(_ passphrase: PINSource) async throws -> UnlockSlot {
        try await Self.offloaded { try addPassphrase(passphrase) }
    }

    /// Adds a slot for another token.
    @discardableResult public func addSpareToken(_ setup: Setup, pin: PINSource) async throws -> UnlockSlot {
        try await Self.offloaded { try addSpareToken(setup, pin: pin) }
    }

    /// Removes a slot other than the one in use.
    public func removeSlot(id: UnlockSlot.ID) async throws { try await Self.offloaded { try removeSlot(id: id) } }

    /// Replaces the store's roots and seals everything again, all or nothing.
    public func rekey(
        keeping kept: [SlotCredential] = [],
        confirmDropping: @escaping @Sendable ([UnlockSlot]) throws -> Bool = { _ in false },
        deliverRecoveryCode: (@Sendable (RecoveryCode) throws -> Void)?, progress: ProgressHandler? = nil
    ) async throws {
        try await Self.offloaded {
            try rekey(
                keeping: kept, confirmDropping: confirmDropping, deliverRecoveryCode: deliverRecoveryCode,
                progress: progress)
        }
    }

    /// Writes a verified copy of the store to a new file, and returns the items whose secrets are not in it.
    @discardableResult public func backup(to path: String, progress: ProgressHandler? = nil) async throws
        -> [StrandedItem]
    {
        try await Self.offloaded { try backup(to: path, progress: progress) }
    }

    /// Makes a new keychain from a backup.
    public static func restore(
        from path: String, using credential: SlotCredential?, home: String? = nil, setup: Setup = Setup(),
        pin: PINSource = .automatic,
        options: Options = Options(), progress: ProgressHandler? = nil
    ) async throws -> Recovery {
        try await offloaded {
            try restore(
                from: path, using: credential, home: home, setup: setup, pin: pin, options: options, progress: progress)
        }
    }

    /// Moves a keychain's store to another token.
    public static func recover(
        using credential: SlotCredential?, home: String? = nil, setup: Setup = Setup(), pin: PINSource = .automatic,
        options: Options = Options()
    ) async throws -> Recovery {
        try await offloaded { try recover(using: credential, home: home, setup: setup, pin: pin, options: options) }
    }

    /// Checks a keychain from its files to its every record, and mends what `treatment` allows.
    public static func diagnose(
        home: String? = nil, pin: PINSource = .automatic, options: Options = Options(),
        treatment: Diagnosis.Treatment = .reportOnly, progress: ProgressHandler? = nil
    ) async throws -> Diagnosis {
        try await offloaded {
            try diagnose(home: home, pin: pin, options: options, treatment: treatment, progress: progress)
        }
    }

    private static func offloaded<Value: Sendable>(_ body: @escaping @Sendable () throws -> Value) async throws -> Value
    {
        try await WorkerPool.general.run(.awaitOutcome, body)
    }
}
