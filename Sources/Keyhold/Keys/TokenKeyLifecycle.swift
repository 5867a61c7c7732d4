import KeyholdPKCS11
import KeyholdStore

/// Makes and destroys token keys, which spans two systems.
///
/// An intent is stored first, then the token acts, and then the store is brought up to date. Whoever next finds the
/// intent abandoned finishes the job.
struct TokenKeyLifecycle {
    private let core: OpenKeychain
    private let options: Keychain.Options
    private let managementKey: @Sendable () throws -> Secret

    private var store: Store { core.store }

    /// Each value asks for the management key at most once: as the caller's `options` say, or else the keychain's.
    init(core: OpenKeychain, options: Keychain.Options? = nil) {
        self.core = core
        self.options = options ?? core.options
        managementKey = self.options.managementKeyAskedOnce()
    }

    /// The unlock key and the presence key may lack their label, so they are known by their IDs.
    func requireUnreserved(_ objectID: Bytes, in reader: StoreReader) throws {
        guard
            try objectID == core.unlockKeyID()
                || objectID == Presence.keyRecord(of: core, in: reader)?.token?.objectID
        else { return }
        throw KeychainError.reservedKey
    }

    // MARK: Making

    /// Makes the key that `record` describes, or puts `imported` on the token, and stores its record with `value`.
    func create(_ record: KeyRecord, value: Secret, options: KeyOptions = KeyOptions(), imported: KeyMaterial? = nil)
        throws -> Record
    {
        try core.gate.requireWritable()
        try? settleAbandonedIntents()
        let token = try core.token
        var request = try request(for: record, options: options)
        request.imported = imported
        var record = record
        let plannedID = try token.uniqueID(for: request)
        record.token = KeyRecord.TokenPlace(
            objectID: plannedID, owner: core.owner, presence: request.presence, isImported: imported != nil,
            madeAt: KeyProvenance(core: core).placeAmongTwins)
        if record.fields.needsPresenceKey { try Presence.key(of: core, options: self.options) }
        var intent = try store.makeIntent(
            .create, fields: record.fields.overlaid(with: Fields([.intentValue: Bytes(copying: value)])))
        try store.write { writer in
            // A name that is taken is refused now, before the token has made anything.
            var probe = record.fields
            if probe[.replacedKey] == nil { try KeyVersions(in: writer.reader).assignNext(to: &probe) }
            guard try imported == nil || !writer.reader.lists(record) else {
                throw KeychainError(
                    .duplicateItem, "this key is on the token already", nextStep: "use it under the name that it has")
            }
            try writer.begin(intent)
        }
        return try CallControl.uninterrupted {
            let made: TokenKeyInfo
            do {
                made = try token.create(request, id: plannedID)
            } catch let error as KeychainError where error.code != .tokenAbsent {
                try? store.write { try $0.end(intent) }
                throw error
            }
            do {
                if made.id != plannedID {
                    // Only now is it known where the key is, which whoever finishes the job must know too.
                    (intent.fields[.objectID], intent.fields[.publicKey]) = (made.id, made.publicKey?.publicBytes)
                    try store.write { try $0.begin(intent) }
                }
                return try complete(intent, with: made, demanding: options.uses ?? [])
            } catch let error as KeychainError where error.condemnsNewKey {
                try? discard(made, of: intent)
                throw error
            }
        }
    }

    private func request(for record: KeyRecord, options: KeyOptions) throws -> KeyPairRequest {
        let (attributes, control, uses) = (record.attributes, record.control, record.tokenUses)
        let reservation: ReservedKey? = attributes.recordClass == .presenceKey ? .presence : nil
        // With a reserved key's label, this one would be taken for the keychain's own, and could never be deleted.
        let chosen = (attributes[text: .name] ?? attributes[text: .label]).flatMap { text in
            ReservedKey(rawValue: text.filter { $0 > " " }) == nil ? text : nil
        }
        let label = reservation?.rawValue ?? chosen ?? "keyhold"
        var request = KeyPairRequest(type: record.type, label: label, uses: uses, managementKey: managementKey)
        let wantsPIN =
            control.constraints.contains(.devicePasscode) || (control.needsPresence && !options.requiresTouch)
        // A token guards only signing and RSA decryption with a PIN. For any other key, the presence key stands in.
        request.presence = TokenPresence(
            needsPIN: wantsPIN && (uses.signs || uses.decrypts), needsTouch: options.requiresTouch)
        request.reservation = reservation
        request.pivSlot = options.pivSlot
        request.fillers = try store.read { try $0.all(.pivFiller) }.compactMap { $0.fields[.publicKey] }
        return request
    }

    /// Proves the new key by trial, and stores its record.
    ///
    /// `demanded` is `nil` when this finishes the job after a crash, so that nobody is there to touch the token.
    private func complete(_ intent: Intent, with made: TokenKeyInfo, demanding demanded: KeyUses?) throws -> Record {
        var record = KeyRecord(intent.fields.removing([.intentValue]))
        guard let publicKey = made.publicKey, publicKey.type == record.type, made.isSensitive, !made.isExtractable,
            record.publicBytes ?? publicKey.publicBytes == publicKey.publicBytes
        else {
            throw KeychainError(
                .unsupported, "the token made a key that could leave it, or one of another type",
                nextStep: "use another token")
        }
        try record.describe(publicKey)
        record.token?.objectID = made.id
        let key = try record.key(on: core.token)
        let trial = try KeyTrial(key)
        let isEnforced =
            try !key.presence.needsPIN
            || (key.presence.needsTouch
                ? made.presence.needsPIN : trial.enforcesPINForEachUse(signs: record.tokenUses.signs))
        guard isEnforced, made.presence.needsTouch == key.presence.needsTouch else {
            throw KeychainError.presenceNotEnforced
        }
        let skipsTrial = demanded == nil && key.presence.needsTouch
        try record.narrow(
            to: skipsTrial ? made.abilities : trial.abilities(for: record.tokenUses, claimed: made.abilities),
            demanding: demanded ?? [])
        return try store.write { writer in
            try writer.end(intent)
            // When a database restarts, the intent's lock is lost, and another process may have finished the job.
            if let stored = try writer.reader.entries(of: record, withValues: true).first { return stored }
            var fields = record.fields
            try KeyVersions(in: writer.reader).retire(replacedBy: &fields, with: writer)
            guard let stored = try writer.insertItem(fields, value: Secret(intent.fields[.intentValue] ?? [])) else {
                throw KeychainError.duplicate("key", fields)
            }
            return stored
        }
    }

    /// Destroys a new key that is of no use. That is safe only while no record lists it, since nobody has seen it then.
    private func discard(_ made: TokenKeyInfo, of intent: Intent) throws {
        guard let publicKey = made.publicKey else { return }
        var record = KeyRecord(intent.fields)
        try record.describe(publicKey)
        guard try !store.read({ try $0.lists(record) }) else { return }
        let key = TokenKey(token: try core.token, id: made.id, publicKey: publicKey, presence: made.presence)
        try finish(intent, leaving: key.destroy(managementKey: managementKey))
    }

    // MARK: Destroying

    func checkDestructible(_ keys: [KeyRecord]) throws {
        for key in keys {
            try key.key(on: core.token).checkDestructible(
                isAdopted: key.token?.owner != core.owner, managementKey: managementKey)
        }
    }

    /// Destroys the keys whose records a transaction has just deleted.
    func finishDestructions(_ intents: [Intent], for caller: Caller) throws {
        for intent in intents {
            do {
                try CallControl.uninterrupted {
                    try core.gate.pass(.destroyKey, for: caller, key: KeyRecord(intent.fields).eventName) { _ in
                        try destroy(intent, managementKey: managementKey)
                    }
                }
            } catch let error as KeychainError {
                throw error.concerning("the key has left the keychain, but may still be on the token")
                    .recoded(as: error.code, nextStep: "mend that, and it is destroyed when the keychain next opens")
            }
        }
    }

    private func destroy(_ intent: Intent, managementKey: () throws -> Secret) throws {
        let record = KeyRecord(intent.fields)
        let isSpared = try !intent.isProven || store.read { try $0.lists(record) }
        try finish(
            intent, leaving: isSpared ? nil : record.key(on: core.token).destroy(managementKey: managementKey))
    }

    private func finish(_ intent: Intent, leaving filler: KeyMaterial?) throws {
        try store.write { writer in
            try writer.end(intent)
            guard let filler else { return }
            let place = intent.fields.keeping([.objectID, .owner])
            for older in try writer.reader.all(.pivFiller, where: place) { try writer.delete(older) }
            var fields = try KeyRecord(filler).fields.removing([.keyUses]).overlaid(with: place)
            fields.recordClass = .pivFiller
            _ = try writer.insertItem(fields, value: "")
        }
    }

    // MARK: After a crash

    /// Finishes what dead processes began. A key that was being made is recorded or passed over, never destroyed.
    func settleAbandonedIntents() throws {
        // Another token's intents wait for that token.
        for intent in try store.abandonedIntents() where intent.fields[.owner] == core.owner {
            try core.token.syncObjects()
            guard intent.kind == .create else {
                try? destroy(intent) {
                    guard let key = try core.options.managementKey.unattendedSecret(for: .managementKey) else {
                        throw KeychainError.dismissedPrompt
                    }
                    return key
                }
                continue
            }
            do {
                if let made = try keyMade(under: intent) {
                    let trail = core.gate.log?.trail(for: Caller())
                    _ = try trail.changing(LogEntry("add", item: intent.fields), item: { (key: Record) in key.fields })
                    {
                        try complete(intent, with: made, demanding: nil)
                    }
                    continue
                }
            } catch let error as KeychainError where error.code == .unsupported || error.code == .duplicateItem {
                // The key is half made, or its name has been taken since. It stays on the token, unlisted.
            } catch let error as KeychainError where error.condemnsNewKey {
                // The token's failure may pass, so the intent waits for the next opening, and holds up no other.
                continue
            }
            try store.write { try $0.end(intent) }
        }
    }

    /// An ID that was chosen for the key proves whose it is. Any other, such as a card's slot, may be anybody's by now.
    private func keyMade(under intent: Intent) throws -> TokenKeyInfo? {
        let (token, record) = (try core.token, KeyRecord(intent.fields))
        guard let id = record.token?.objectID, let made = try token.key(withID: id) else { return nil }
        guard let expected = record.publicBytes else { return token.needsManagementKey ? nil : made }
        return made.publicKey?.publicBytes == expected ? made : nil
    }
}

extension KeychainError {
    static var presenceNotEnforced: KeychainError {
        KeychainError(
            .unsupported, "the token does not enforce a PIN or a touch at each use",
            nextStep: "drop the presence constraint, or use another token")
    }

    /// Whether a key that has just been made is of no use, as against a lost token or store that may come back.
    fileprivate var condemnsNewKey: Bool {
        [.unsupported, .duplicateItem, .tokenFailed, .notPermitted, .itemNotFound].contains(code)
    }
}
