import KeyholdPKCS11
import KeyholdStore

/// Recovers a keychain whose token, settings or unlock slot is lost, by giving its store a token that works.
struct TokenReplacement {
    let home: Home
    let setup: Keychain.Setup
    let options: Keychain.Options

    func run(using credential: SlotCredential?, pin: PINSource) throws -> Keychain.Recovery {
        try home.requireTrustworthy()
        guard FileSystem.exists(home.path) else { throw nothingToRecover }
        do {
            return try home.takingTurn {
                try ActivityLog(home).recording(operation: "recover") { try recover(using: credential, pin: pin) }
            }
        } catch let error as KeychainError where error.mark == .refersToDoctor && (try? Settings(in: home)) == nil {
            // The doctor and a restore in place both need the settings.
            throw error.recoded(
                as: error.code, nextStep: "move store.db aside, copy a backup to store.db, and run this again")
        }
    }

    private var nothingToRecover: KeychainError {
        KeychainError(
            .storeUnavailable, "\(home.path.quoted) has neither usable settings nor a store",
            nextStep: FileSystem.exists(home.tokenPath)
                ? "to keep the token's keys, copy a backup to store.db there, and run this again"
                : "restore a backup; for a store in PostgreSQL, put back a copy of settings.json")
    }

    private func recover(using credential: SlotCredential?, pin: PINSource) throws -> Keychain.Recovery {
        let settings = try Settings(surviving: home)
        guard settings != nil || FileSystem.exists(home.storePath) else { throw nothingToRecover }
        let backEnd = try StoreLocation(settings?.database, in: home).open(
            isReadOnly: false, reconnectPatience: options.reconnectTimeout)
        defer { backEnd.close() }
        let opener = try StoreOpener(
            backEnd, credential: credential, identity: settings?.identity, home: home, setup: setup, options: options)
        if settings != nil { try opener.requireCredential() }
        let pin = try Enrolment.pinReadInAdvance(pin, setup: setup)
        if let settings, settings.pinSalt != nil, let token = try? TokenSearch.only(settings.tokenAddress(in: home)) {
            PINSaltCopies(of: token, in: home)?.mend(from: settings, isReadOnly: options.isReadOnly)
        }
        let survivor = try opener.survivingPrivateToken(in: home, settings: settings, pin: pin, options: options)
        if survivor == nil { try opener.requireCredential() }
        // A lost token's directory is left free, since it may come back there.
        let name = home.unusedPrivateTokenName(after: settings?.privateToken ?? Home.firstTokenName)
        // A new private token holds nothing of the user's until the settings name it, so a failure takes it away.
        let isNew = !FileSystem.exists("\(home.path)/\(name)")
        defer {
            if isNew, (try? Settings(surviving: home)?.privateToken != name) == true {
                try? FileSystem.remove("\(home.path)/\(name)")
            }
        }
        // A forgotten PIN must not leave the keychain weaker than it was.
        var setup = setup
        if settings?.pinSalt != nil, try setup.tokenURI() == nil { setup.stretchesPIN = true }
        let enrolment =
            try survivor ?? Enrolment(setup: setup, pin: pin, home: home, privateTokenName: name, options: options)
        let (key, formerSettings) = try enrolment.finishing {
            let (store, ownKey) = try opener.store(with: enrolment)
            let key = try ownKey ?? enrolment.makeKey()
            let identity = try ownKey == nil ? store.slotEditor.add(for: key.secret).identity : store.identity
            if ownKey != nil { try dropTokenFiles(from: store) }
            let renewed = try enrolment.settings(key: key, database: settings?.database, identity: identity)
            return (key, try HomeBuilder(home).replaceSettings(with: renewed))
        }
        return try Keychain.Recovery(enrolment.open(home, key: key), formerSettingsPath: formerSettings)
    }

    /// A backup that was put in the store's place may hold the very token that the keychain is back on.
    private func dropTokenFiles(from store: Store) throws {
        _ = try unlessDamaged {
            guard try !store.read({ try $0.all(.tokenFile).isEmpty }) else { return }
            try store.write { writer in try writer.reader.all(.tokenFile).forEach(writer.delete) }
        }
    }
}

extension Settings {
    /// The settings, or `nil` if they are lost or damaged.
    init?(surviving home: Home) throws {
        do {
            try self.init(in: home)
        } catch let error as KeychainError where error.code == .keychainNotFound || error.code == .storeDamaged {
            return nil
        }
    }
}
