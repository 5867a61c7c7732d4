import KeyholdPKCS11
import KeyholdStore

/// Gives a home whose store is lost or damaged the store of a backup. The token is only read.
///
/// The new store is made and checked beside the old one, and opens with the slot ID that the settings have, which is
/// what makes the token's keys this keychain's own.
struct StoreMending {
    typealias Risk = Keychain.InPlaceRecovery.Risk

    let backup: Backup
    let home: Home
    let options: Keychain.Options
    let confirm: (Risk) throws -> Bool
    let deliverRecoveryCode: ((RecoveryCode) throws -> Void)?

    func run(using credential: SlotCredential?, pin: PINSource) throws -> Keychain.InPlaceRecovery {
        try home.requireTrustworthy()
        guard try Settings(surviving: home) != nil else {
            throw KeychainError(
                .keychainNotFound, "\(home.path.quoted) has no usable settings, so there is no keychain to mend",
                nextStep: home.hasRemains
                    ? "to keep the token's keys, run `keyhold recover` first"
                    : "name the right home, or leave out --in-place")
        }
        if let socket = try DaemonClaim.socket(ofDaemonIn: home) {
            throw KeychainError(
                .busy, "a daemon serves this keychain at \(socket.quoted), and would go on using the old store",
                nextStep:
                    "stop it, with `keyhold lock --stop` or systemctl, and try again; then start it with the options that it had, such as --secret-service"
            )
        }
        return try home.takingTurn {
            try ActivityLog(home).recording(operation: "restore") { try mend(credential: credential, pin: pin) }
        }
    }

    private func mend(credential: SlotCredential?, pin: PINSource) throws -> Keychain.InPlaceRecovery {
        let file = try backup.open()
        guard try backup.reading({ try Store.storeID(of: file) }) == Settings(in: home).identity.storeID else {
            throw KeychainError(
                .invalidInput, "\(backup.path.quoted) is a backup of another keychain",
                nextStep: "name one of this keychain, or restore it into another home")
        }
        let former = try FormerStore(in: home, pin: pin, options: options)
        let source = try backup.reading { try open(file, credential: credential, as: former) }
        try former.requireRightSecret(orSlotIn: file)
        let isRevoked = try former.hasRevoked(source)
        // Whoever had the older root could have written this backup, so the token's word is not enough.
        if isRevoked, credential == nil,
            try source.slots().contains(where: { $0.kind != .token && $0.id != former.identity.slotID })
        {
            throw Self.needsCredential("the backup is from before the last rekey")
        }

        let directory = try TemporaryDirectory(replacing: "\(home.storePath)-restored")
        defer { directory.remove() }
        let draftPath = "\(directory.path)/store"
        let (draft, keepsSlots) = try makeDraft(of: source, at: draftPath, replacing: former)
        defer { draft.close() }
        var (leftBehind, isWhole) = try former.items(missingFrom: draft, progress: backup.progress)
        let risks = [risk(ofLeaving: former, isWhole: isWhole, items: leftBehind), isRevoked ? Self.revocation : nil]
            .compactMap { $0 }
        for risk in risks where try !confirm(risk) {
            throw KeychainError(.notPermitted, risk.description, nextStep: "confirm that you want it all the same")
        }
        // Going back to the backup's root would let the revoked slots in again.
        if isRevoked {
            try Rekey(of: draft, keeping: []).run(
                deliveringCode: deliverRecoveryCode, after: former.epoch, progress: backup.progress)
        }
        // Others may have written while the user thought.
        if !risks.isEmpty { leftBehind = try former.items(missingFrom: draft, progress: backup.progress).items }
        try former.handOverAuthorityEntries(to: draft)

        former.store?.close()
        let keptAt = try former.replacement.install(draft, from: draftPath)
        var settings = former.settings
        settings.identity = try draft.identity
        let formerSettings = try isRevoked ? HomeBuilder(home).replaceSettings(with: settings) : nil
        var options = options
        if case .passphrase(let passphrase) = former.secret { options.passphrase = .value(passphrase) }
        let core = try OpenKeychain.open(home.path, pin: pin, options: options, login: former.login)
        let stranding = try Stranding(core)
        let token = try core.token.info
        return Keychain.InPlaceRecovery(
            keychain: Keychain(core), strandedItems: try stranding.items(), formerStore: keptAt,
            formerSettingsPath: formerSettings, hasSlotsOfBackup: !keepsSlots && !isRevoked,
            itemsOnlyInFormerStore: leftBehind,
            unlistedKeys: try stranding.unlistedKeys().filter { $0.publicKey != nil }.map {
                Keychain.InPlaceRecovery.UnlistedKey(
                    label: String(decoding: $0.label, as: UTF8.self), uri: $0.uri(on: token).description)
            })
    }

    private func open(_ file: SQLiteBackEnd, credential: SlotCredential?, as former: FormerStore) throws -> Store {
        let opener = try StoreOpener(
            file, credential: credential, identity: nil, home: home, setup: Keychain.Setup(), options: options)
        if let store = opener.opened { return store }
        let isToken = former.secret.kind == .token
        // The backup may be from when the token had another unlock key, so each of its slots is tried.
        let store =
            try isToken
            ? former.login.token.openOwnSlot(in: file, identity: nil)?.store
            : Store(file, throughAnySlotWith: former.secret, identity: nil)
        guard let store else {
            throw Self.needsCredential(
                "the keychain's own \(isToken ? "token" : "passphrase") does not open the backup")
        }
        return store
    }

    /// The slots stay as they are if they can, since the user's recovery code may be newer than the backup.
    private func makeDraft(of source: Store, at path: String, replacing former: FormerStore) throws -> (
        Store, keepsSlots: Bool
    ) {
        let backEnd = try SQLiteBackEnd.create(path: path)
        try backup.reading {
            try source.copier.copy(to: backEnd, keepsTokenSlots: true, progress: backup.progress, visit: { _ in })
        }
        let slots = try source.continued(in: backEnd).slotEditor
        let keepsSlots = try former.store.map(slots.takeSlots) ?? false
        let identity =
            try keepsSlots ? former.identity : slots.add(for: former.secret, id: former.identity.slotID).identity
        guard let draft = try Store(backEnd, identity: identity, secret: former.secret) else {
            throw KeychainError.opensNoSlot(former.secret.kind)
        }
        try former.handOverDeviceValues(to: draft)
        return (draft, keepsSlots)
    }

    private func risk(ofLeaving former: FormerStore, isWhole: Bool, items: [Keychain.InPlaceRecovery.Item]) -> Risk? {
        if former.mayServeOthers {
            return Risk(
                kind: .storeInUse,
                description: "this home cannot open the store in the database, which other machines may be using")
        }
        guard isWhole, let first = items.first else { return nil }
        return Risk(
            kind: .storeInUse,
            description: "the store is sound, and would lose what the backup lacks or has otherwise: the \(first)"
                + (items.count > 1 ? " and \(items.count - 1) more" : ""))
    }

    private static let revocation: Risk = Risk(
        kind: .backupBeforeRekey,
        description: "the backup is from before the last rekey, so whoever had a slot then could have changed it, "
            + "and every recovery code, passphrase and spare token will be dropped")

    private static func needsCredential(_ reason: String) -> KeychainError {
        KeychainError(
            .authenticationFailed, reason,
            nextStep: "give a recovery code or a passphrase that the keychain had when the backup was made")
    }
}
