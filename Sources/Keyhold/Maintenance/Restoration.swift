import KeyholdPKCS11
import KeyholdStore

/// Makes a new keychain from a backup.
struct Restoration {
    let backup: Backup
    let home: Home
    let setup: Keychain.Setup
    let options: Keychain.Options

    func run(using credential: SlotCredential?, pin: PINSource) throws -> Keychain.Recovery {
        try HomeBuilder(home).requireUnused(toRestore: true)
        let backEnd = try backup.open()
        let opener = try backup.reading {
            try StoreOpener(backEnd, credential: credential, identity: nil, home: home, setup: setup, options: options)
        }
        try opener.requireCredential()
        let takesToken = try setup.restoresToken && setup.tokenURI() == nil
        let tokenFiles = try backup.reading {
            try takesToken ? opener.opened?.read { try $0.all(.tokenFile, withValues: true) } ?? [] : []
        }
        let pin = try tokenFiles.isEmpty ? Enrolment.pinReadInAdvance(pin, setup: setup) : setup.restoredTokenPIN ?? pin
        let database = try PostgreSQLAddress(store: setup.store)
        let (enrolment, key) = try HomeBuilder(home).build {
            try StoreLocation(database, in: home).create { target in
                let enrolment = try enrol(unpacking: tokenFiles, pin: pin)
                let (key, identity) = try enrolment.finishing {
                    try fill(target, from: opener, on: enrolment, tokenFiles: takesToken ? tokenFiles : nil)
                }
                return (try enrolment.settings(key: key, database: database, identity: identity), (enrolment, key))
            }
        }
        var recovery = try Keychain.Recovery(enrolment.open(home, key: key), formerSettingsPath: nil)
        recovery.hasTokenFromBackup = !tokenFiles.isEmpty
        return recovery
    }

    /// `tokenFiles` are those that were unpacked, or `nil` if the backup's token is not wanted.
    private func fill(
        _ target: any StoreBackEnd, from opener: StoreOpener, on enrolment: Enrolment, tokenFiles: [Record]?
    ) throws -> (Enrolment.Key, StoreIdentity) {
        let (source, ownKey) = try opener.store(with: enrolment)
        try backup.reading {
            var fileCount = 0
            try source.copier.copy(
                to: target, keepsTokenSlots: false, progress: backup.progress,
                visit: { if $0.fields.recordClass == .tokenFile { fileCount += 1 } })
            // The files were found through an index, for which the digest does not vouch.
            guard tokenFiles?.count ?? fileCount == fileCount else {
                throw KeychainError.damagedStore("its index misses some of the token's files")
            }
        }
        let key = try ownKey ?? enrolment.makeKey()
        let store = try source.continued(in: target)
        let identity = try store.slotEditor.add(for: key.secret).identity
        if let owner = tokenFiles?.first?.fields[.owner] {
            try handOver(keysOf: owner, to: identity.slotID, in: store)
        }
        return (key, identity)
    }

    private func enrol(unpacking files: [Record], pin: PINSource) throws -> Enrolment {
        guard !files.isEmpty else { return try Enrolment(setup: setup, pin: pin, home: home, options: options) }
        try SoftHSMArchive(files: files.map { ($0.fields[text: .path] ?? "", $0.value ?? "") })
            .unpack(as: home.privateToken(named: Home.firstTokenName))
        do {
            return try Enrolment(setup: setup, pin: pin, home: home, options: options)
        } catch let error as KeychainError where error.code == .incorrectPIN || error.code == .missingPIN {
            throw error.concerning("the backup holds a token").recoded(
                as: error.code,
                nextStep: "give the PIN that it had when the backup was made; --without-token restores all but its keys"
            )
        }
    }

    /// The token is this home's own copy, so deleting a key here should destroy it, and can harm no other keychain.
    private func handOver(keysOf former: Bytes, to owner: Bytes, in store: Store) throws {
        try store.write { writer in
            for recordClass in [RecordClass.privateKey, .presenceKey] {
                for record in try writer.reader.all(recordClass, where: Fields([.owner: former])) {
                    try writer.relabel(record, with: Fields([.owner: owner]))
                }
            }
        }
    }
}
