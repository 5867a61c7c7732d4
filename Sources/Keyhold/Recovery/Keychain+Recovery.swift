import KeyholdPKCS11
import KeyholdStore

extension Keychain {
    /// A keychain that has been restored or recovered.
    public struct Recovery: Sendable {
        /// The keychain, open on its new token.
        public let keychain: Keychain
        /// The items that it lists but cannot use.
        public let strandedItems: [StrandedItem]
        /// After a recovery, where the former settings were kept. Putting them back returns to the former token.
        public let formerSettingsPath: String?
    }

    /// Writes a verified copy of the store, as of one moment, to a new file. Writers wait while it is read.
    ///
    /// Every slot that there is now opens the backup. It holds no token key and no `ThisDeviceOnly` value.
    ///
    /// - Returns: The items whose secrets are not in it.
    /// - Throws: `duplicateItem` if the file exists, or `storeDamaged`.
    @discardableResult public func backup(to path: String, progress: ProgressHandler? = nil) throws -> [StrandedItem] {
        try maintain(.backup, writes: false) {
            try core.home.requireForeign(path)
            var stranded: [StrandedItem] = []
            try FileSystem.create(FileSystem.absolute(path)) { staging in
                let target = try SQLiteBackEnd.create(path: staging)
                defer { target.close() }
                try core.store.copy(to: target, keepsTokenSlots: true, progress: progress ?? { _, _ in }) { record in
                    if let item = StrandedItem(record) { stranded.append(item) }
                }
            }
            return stranded
        }
    }

    /// Makes a new keychain from a backup. Its token keys count as adopted, so deleting them there destroys nothing.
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
        let home = try Home(home)
        try home.requireUnused()
        guard FileSystem.status(of: path)?.isRegularFile == true else {
            throw KeychainError(.invalidInput, "the backup \(path.quoted) is not a file", nextStep: "check the path")
        }
        let entry = try readingBackup {
            try StoreEntry(
                SQLiteBackEnd(path: FileSystem.absolute(path), isReadOnly: true), credential: credential, identity: nil,
                home: home, setup: setup, options: options)
        }
        try entry.requireWayIn()
        let pin = try Enrolment.settledPIN(pin, setup: setup)
        let database = try PostgreSQLAddress(store: setup.store)
        let (enrolment, key) = try home.build {
            try StoreLocation(database, in: home).create { target in
                let enrolment = try Enrolment(setup: setup, pin: pin, home: home, options: options)
                let (backup, ownKey) = try entry.store(with: enrolment)
                try readingBackup {
                    try backup.copy(to: target, keepsTokenSlots: false, progress: progress ?? { _, _ in }) { _ in }
                }
                let key = try ownKey ?? enrolment.makeKey()
                let identity = try backup.continued(in: target).addSlot(for: key.secret).identity
                return (enrolment.settings(key: key, database: database, identity: identity), (enrolment, key))
            }
        }
        return try Recovery(enrolment.open(home, key: key), formerSettingsPath: nil)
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
        let home = try Home(home)
        try home.requireTrustworthy()
        let settings = try Settings(surviving: home)
        guard settings != nil || FileSystem.exists(home.storePath) else {
            throw KeychainError(
                .storeUnavailable, "\(home.path.quoted) has neither usable settings nor a store",
                nextStep: "restore a backup; for a store in PostgreSQL, put back a copy of settings.json")
        }
        let backEnd = try StoreLocation(settings?.database, in: home).open(
            isReadOnly: false, reconnectPatience: options.reconnectTimeout)
        defer { backEnd.close() }
        let entry = try StoreEntry(
            backEnd, credential: credential, identity: settings?.identity, home: home, setup: setup, options: options)
        if settings != nil { try entry.requireWayIn() }
        let pin = try Enrolment.settledPIN(pin, setup: setup)
        let (enrolment, key, formerSettings) = try FileLock.holding(home.path, .exclusive) {
            let survivor = try entry.survivingPrivateToken(in: home, settings: settings, pin: pin, options: options)
            if survivor == nil { try entry.requireWayIn() }
            // A lost token's directory is left free, since it may come back there.
            let name = home.unusedPrivateTokenName(after: settings?.privateToken ?? Home.firstTokenName)
            let enrolment =
                try survivor ?? Enrolment(setup: setup, pin: pin, home: home, privateTokenName: name, options: options)
            let (store, ownKey) = try entry.store(with: enrolment)
            let key = try ownKey ?? enrolment.makeKey()
            let identity = try ownKey == nil ? store.addSlot(for: key.secret).identity : store.identity
            return (
                enrolment, key,
                try home.replaceSettings(
                    with: enrolment.settings(key: key, database: settings?.database, identity: identity))
            )
        }
        return try Recovery(enrolment.open(home, key: key), formerSettingsPath: formerSettings)
    }

    /// The doctor, to which damage is usually referred, cannot be run on a backup.
    private static func readingBackup<Result>(_ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch let error as KeychainError where error.code == .storeDamaged {
            throw error.recoded(
                as: error.code,
                nextStep: "use another backup, or copy this one to store.db in an empty home, "
                    + "and there run `keyhold recover` and `keyhold doctor --salvage`")
        }
    }
}

extension Settings {
    /// The settings, or `nil` if they are lost or damaged.
    fileprivate init?(surviving home: Home) throws {
        do {
            try self.init(in: home)
        } catch let error as KeychainError where error.code == .keychainNotFound || error.code == .storeDamaged {
            return nil
        }
    }
}

extension Keychain.Recovery {
    fileprivate init(_ keychain: Keychain, formerSettingsPath: String?) throws {
        let core = keychain.core
        let onToken = Set(try core.token.keys().compactMap(\.publicKey?.publicBytes))
        var stranded: [StrandedItem] = []
        for recordClass in RecordClass.allCases {
            // Damage is for the doctor to report, and must not undo a recovery that has worked.
            _ = try unlessDamaged {
                try core.store.read { reader in
                    try reader.forEach(recordClass, withValues: false, onDamage: { _ in }) { record in
                        let fields = record.fields
                        let isUsable =
                            fields.isOnToken
                            ? onToken.contains(fields[.publicKey] ?? []) : fields[.deviceRoot] == core.owner
                        if !isUsable, let item = StrandedItem(record) { stranded.append(item) }
                        return true
                    }
                }
            }
        }
        self.init(keychain: keychain, strandedItems: stranded, formerSettingsPath: formerSettingsPath)
    }
}
