import KeyholdPKCS11
import KeyholdStore

/// As much as can still be learnt of a home's lost or damaged store, with the login that should have opened it.
struct FormerStore {
    let settings: Settings
    let login: TokenLogin
    let secret: SlotSecret
    let replacement: StoreReplacement
    /// `nil` unless it opens.
    let store: Store?
    let identity: StoreIdentity
    /// Those that can be read without opening it, or `nil` if not even its header can.
    private let slots: [Slot]?

    init(in home: Home, pin: PINSource, options: Keychain.Options) throws {
        let found = try Settings(in: home)
        let login = try found.logIn(from: home, pin: pin, options: options)
        let given = try found.unlock.secret(on: login.token, options: options)
        let follower = SettingsFollower(home: home, token: login.token)
        replacement = StoreReplacement(at: found.storeLocation(in: home))
        let backEnd = try replacement.present()
        store = try backEnd.flatMap { backEnd in
            try unlessDamaged { try Store(backEnd, identity: found.identity, secret: given, follower: follower) } ?? nil
        }
        slots = try backEnd.flatMap { backEnd in
            try unlessDamaged {
                try Store.storeID(of: backEnd) == found.identity.storeID ? Store.slots(in: backEnd) : []
            }
        }
        // Opening it may have followed a rekey.
        settings = try Settings(in: home)
        secret = try store?.secretInUse() ?? given
        identity = try store?.identity ?? settings.identity
        self.login = login
    }

    /// The newest epoch that there is a sign of. One that no number of rekeys could reach is damage.
    var epoch: UInt64 { ([identity.epoch] + (slots ?? []).map(\.epoch).filter { $0 < 1 << 32 }).max() ?? 0 }

    /// A shared store also fails to open if another machine has merely dropped this one's slot.
    var mayServeOthers: Bool { settings.database != nil && slots != nil && store == nil }

    /// Whether `backup` has a root that a rekey has replaced since, or that never was this keychain's.
    func hasRevoked(_ backup: Store) throws -> Bool {
        try !identity.admits(backup) || (store == nil && backup.identity.epoch < epoch)
    }

    /// A new slot is made with the secret, so a mistyped passphrase would become the keychain's.
    func requireRightSecret(orSlotIn backup: any StoreBackEnd) throws {
        guard store == nil else { return }
        guard secret.kind == .passphrase else { return try settings.unlock.requireKnownKey(on: login.token) }
        let known = try (slots ?? []) + Store.slots(in: backup)
        guard known.contains(where: { $0.id == identity.slotID }),
            try Store(backup, throughAnySlotWith: secret, identity: nil) == nil
        else { return }
        throw try settings.unlock.failure(on: login.token)
    }

    /// Gives the `ThisDeviceOnly` items of `draft` their values, which no backup holds, as far as they are whole here.
    func handOverDeviceValues(to draft: Store) throws {
        guard let store else { return }
        try draft.write { writer in
            for recordClass in RecordClass.allCases {
                var emptied: [Record] = []
                try writer.reader.forEach(recordClass, withValues: false) { record in
                    if record.fields[.deviceRoot] != nil { emptied.append(record) }
                    return true
                }
                for record in emptied {
                    let found = try unlessDamaged {
                        try store.read { try $0.all(recordClass, id: record.id, withValues: true) }
                    }
                    guard let own = found?.first, own.fields[.nonce] == record.fields[.nonce], let value = own.value
                    else { continue }
                    _ = try writer.replace(record, with: own.fields, value: value)
                }
            }
        }
    }

    /// Gives `draft` what authorities have recorded since the backup, as far as it is whole here. A revocation that was
    /// undone would make a certificate good again.
    func handOverAuthorityEntries(to draft: Store) throws {
        guard let store else { return }
        var entries: [Record] = []
        _ = try unlessDamaged {
            try store.read { reader in
                try reader.forEach(.certificate, among: \.isAuthorityEntry, withValues: true, onDamage: { _ in }) {
                    entries.append($0)
                    return true
                }
            }
        }
        guard !entries.isEmpty else { return }
        try draft.write { writer in
            for entry in entries {
                guard let value = entry.value else { continue }
                guard let older = try writer.reader.duplicate(of: entry.fields, in: .certificate) else {
                    _ = try writer.insert(entry.fields, value: value)
                    continue
                }
                guard older.fields[integer: .modified] ?? 0 < entry.fields[integer: .modified] ?? 0 else { continue }
                _ = try writer.replace(older, with: entry.fields, value: value)
            }
        }
    }

    /// Its whole items that `draft` lacks or has otherwise, and whether it is sound.
    func items(missingFrom draft: Store, progress: ProgressReport) throws -> (
        items: [Keychain.InPlaceRecovery.Item], isWhole: Bool
    ) {
        var items: [Keychain.InPlaceRecovery.Item] = []
        let inspection = try unlessDamaged {
            try store?.inspect(progress: progress) { record in
                // What the keychain keeps for itself is in no access group.
                guard let recordClass = record.fields.recordClass, record.fields[.accessGroup] != nil,
                    record.value != nil, !record.fields.isAuthorityEntry
                else { return }
                let marks: [Field] = [.nonce, .modified, .deviceRoot]
                let copy = try draft.read { try $0.all(recordClass, id: record.id).first }
                guard copy?.fields.keeping(marks) != record.fields.keeping(marks) else { return }
                items.append(
                    Keychain.InPlaceRecovery.Item(
                        description: record.fields.itemInWords,
                        persistentReference: PersistentReference(
                            recordID: record.id, nonce: record.fields[.nonce] ?? [])))
            }
        }
        return (items, inspection??.isWhole == true)
    }
}
