import KeyholdStore

/// A copy of a store in a file of its own.
struct Backup {
    let path: String
    let progress: Keychain.ProgressHandler?

    func write(from core: OpenKeychain) throws -> [StrandedItem] {
        try core.home.requireForeign(path)
        var stranded: [StrandedItem] = []
        try FileSystem.create(FileSystem.absolute(path)) { staging in
            let target = try SQLiteBackEnd.create(path: staging)
            defer { target.close() }
            try core.store.copier.copy(to: target, keepsTokenSlots: true, progress: progress ?? { _, _ in }) { record in
                if let item = StrandedItem(record) { stranded.append(item) }
            }
        }
        return stranded
    }

    func restore(
        using credential: SlotCredential?, into home: Home, setup: Keychain.Setup, pin: PINSource,
        options: Keychain.Options
    ) throws -> Keychain.Recovery {
        try HomeBuilder(home).requireUnused()
        guard FileSystem.status(of: path)?.isRegularFile == true else {
            throw KeychainError(.invalidInput, "the backup \(path.quoted) is not a file", nextStep: "check the path")
        }
        let opener = try readingBackup {
            try StoreOpener(
                SQLiteBackEnd(path: FileSystem.absolute(path), isReadOnly: true), credential: credential, identity: nil,
                home: home, setup: setup, options: options)
        }
        try opener.requireCredential()
        let pin = try Enrolment.pinReadInAdvance(pin, setup: setup)
        let database = try PostgreSQLAddress(store: setup.store)
        let (enrolment, key) = try HomeBuilder(home).build {
            try StoreLocation(database, in: home).create { target in
                let enrolment = try Enrolment(setup: setup, pin: pin, home: home, options: options)
                let (backup, ownKey) = try opener.store(with: enrolment)
                try readingBackup {
                    try backup.copier.copy(to: target, keepsTokenSlots: false, progress: progress ?? { _, _ in })
                }
                let key = try ownKey ?? enrolment.makeKey()
                let identity = try backup.continued(in: target).slotEditor.add(for: key.secret).identity
                return (enrolment.settings(key: key, database: database, identity: identity), (enrolment, key))
            }
        }
        return try Keychain.Recovery(enrolment.open(home, key: key), formerSettingsPath: nil)
    }

    /// The doctor, to which damage is usually referred, cannot be run on a backup.
    private func readingBackup<Result>(_ body: () throws -> Result) throws -> Result {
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
