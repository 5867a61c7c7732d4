import KeyholdPKCS11
import KeyholdStore

/// Gives a home whose store is lost or damaged the store of a backup. The token is only read.
///
/// The new store is made and checked beside the old one, and opens with the slot ID that the settings have, which is
/// what makes the token's keys this keychain's own.
struct StoreMending {
    let backup: Backup
    let home: Home
    let options: Keychain.Options
    let confirm: (_ consequence: String) throws -> Bool
    let deliverRecoveryCode: ((RecoveryCode) throws -> Void)?

    func run(using credential: SlotCredential?, pin: PINSource) throws -> Keychain.Mending {
        try home.requireTrustworthy()
        guard try Settings(surviving: home) != nil else {
            throw KeychainError(
                .keychainNotFound, "\(home.path.quoted) has no usable settings, so there is no keychain to mend",
                nextStep: FileSystem.exists(home.tokenPath) || FileSystem.exists(home.storePath)
                    ? "to keep the token's keys, run `keyhold recover` first"
                    : "name the right home, or leave out --in-place")
        }
        return try home.takingTurn { try mend(Settings(in: home), credential: credential, pin: pin) }
    }

    private func mend(_ settings: Settings, credential: SlotCredential?, pin: PINSource) throws -> Keychain.Mending {
        let file = try backup.open()
        guard try backup.reading({ try Store.storeID(of: file) }) == settings.identity.storeID else {
            throw KeychainError(
                .invalidInput, "\(backup.path.quoted) is a backup of another keychain",
                nextStep: "name one of this keychain, or restore it into another home")
        }
        let login = try settings.logIn(from: home, pin: pin, options: options)
        let secret = try settings.unlock.secret(on: login.token, options: options)
        let replacement = StoreReplacement(at: settings.storeLocation(in: home))
        let present = try replacement.present().flatMap { backEnd in
            try unlessDamaged { try Store(backEnd, identity: settings.identity, secret: secret) } ?? nil
        }
        let identity = try present?.identity ?? settings.identity
        let source = try backup.reading { try open(file, credential: credential, secret: secret, token: login.token) }
        let isRevoked = try !identity.admits(source)
        // Whoever had the older root could have written this backup, so the token's word is not enough.
        if isRevoked, credential == nil, try source.slots().contains(where: { $0.kind == .recoveryCode }) {
            throw Self.needsCredential("the backup is from before the last rekey")
        }
        // The new slot is made with this secret, so a mistyped passphrase would become the keychain's.
        if secret.kind == .token {
            try settings.unlock.requireKnownKey(on: login.token)
        } else if present == nil, try source.slots().contains(where: { $0.id == identity.slotID }),
            try Store(file, throughAnySlotWith: secret, identity: nil) == nil
        {
            throw try settings.unlock.failure(on: login.token)
        }

        let directory = try TemporaryDirectory(replacing: "\(home.storePath)-restored")
        defer { directory.remove() }
        let draftPath = "\(directory.path)/store"
        let draft = try makeDraft(of: source, at: draftPath, slotID: identity.slotID, secret: secret)
        defer { draft.close() }
        let (leftBehind, isWhole) = try compare(present, with: draft)
        present?.close()
        if isWhole, !leftBehind.isEmpty {
            try requireConsent(
                "the store is sound, and would lose what the backup lacks or has otherwise: the \(leftBehind[0])"
                    + (leftBehind.count > 1 ? " and \(leftBehind.count - 1) more" : ""))
        }
        if isRevoked {
            try requireConsent(
                "the backup is from before the last rekey, so whoever had a slot then could have read or changed it")
            // Going back to its root would let the revoked slots in again.
            let code = try deliverRecoveryCode.map { _ in try RecoveryCode.generate() }
            try Rekey(of: draft, keeping: []).run(
                adding: code?.slotSecret, after: identity.epoch, progress: backup.progress
            ) {
                if let code { try deliverRecoveryCode?(code) }
            }
        }

        let formerStore = try replacement.install(draft, from: draftPath)
        var renewed = settings
        renewed.identity = try draft.identity
        let formerSettings = try isRevoked ? HomeBuilder(home).replaceSettings(with: renewed) : nil
        var options = options
        if case .passphrase(let passphrase) = secret { options.passphrase = .value(passphrase) }
        let core = try OpenKeychain.open(home.path, pin: pin, options: options, login: login)
        let stranding = try Stranding(core)
        return Keychain.Mending(
            keychain: Keychain(core), strandedItems: try stranding.items(), formerStore: formerStore,
            formerSettingsPath: formerSettings, itemsOnlyInFormerStore: leftBehind,
            unlistedKeys: try stranding.unlistedKeys().filter { $0.publicKey != nil }.map {
                Keychain.Mending.UnlistedKey(
                    label: String(decoding: $0.label, as: UTF8.self), uri: $0.uri(on: login.token.info).description)
            })
    }

    private func open(_ file: SQLiteBackEnd, credential: SlotCredential?, secret: SlotSecret, token: Token) throws
        -> Store
    {
        if let credential {
            let (given, enrolment) = try credential.resolved(against: file, home: home, options: options)
            defer { enrolment?.login.close() }
            guard let store = try Store(file, throughAnySlotWith: given, identity: nil) else {
                throw KeychainError.opensNoSlot(given.kind)
            }
            return store
        }
        // The backup may be from when the token had another unlock key.
        guard
            let store = try Store(file, throughAnySlotWith: secret, identity: nil)
                ?? (secret.kind == .token ? token.openOwnSlot(in: file, identity: nil)?.store : nil)
        else {
            throw Self.needsCredential(
                "the keychain's own \(secret.kind == .token ? "token" : "passphrase") does not open the backup")
        }
        return store
    }

    private func makeDraft(of source: Store, at draftPath: String, slotID: Bytes, secret: SlotSecret) throws -> Store {
        let backEnd = try SQLiteBackEnd.create(path: draftPath)
        try backup.reading {
            try source.copier.copy(to: backEnd, keepsTokenSlots: true, progress: backup.progress, visit: { _ in })
        }
        let identity = try source.continued(in: backEnd).slotEditor.add(for: secret, id: slotID).identity
        guard let draft = try Store(backEnd, identity: identity, secret: secret) else {
            throw KeychainError.opensNoSlot(secret.kind)
        }
        return draft
    }

    /// The whole items of the present store that the backup lacks or has otherwise, and whether that store is sound.
    private func compare(_ present: Store?, with draft: Store) throws -> (items: [String], isWhole: Bool) {
        var items: [String] = []
        let inspection = try unlessDamaged {
            try present?.inspect(progress: backup.progress) { record in
                guard let recordClass = record.fields.recordClass, record.fields[.accessGroup] != nil,
                    record.value != nil
                else { return }
                let marks: [Field] = [.nonce, .modified, .deviceRoot]
                let copy = try draft.read { try $0.all(recordClass, id: record.id).first }
                if copy?.fields.keeping(marks) != record.fields.keeping(marks) {
                    items.append(record.fields.itemInWords)
                }
            }
        }
        return (items, inspection??.isWhole == true)
    }

    private func requireConsent(_ consequence: String) throws {
        guard try !confirm(consequence) else { return }
        throw KeychainError(.notPermitted, consequence, nextStep: "confirm that you want it all the same")
    }

    private static func needsCredential(_ reason: String) -> KeychainError {
        KeychainError(
            .authenticationFailed, reason,
            nextStep: "give the recovery code that the keychain had when the backup was made")
    }
}
