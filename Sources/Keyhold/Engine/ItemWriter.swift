import FoundationEssentials
import KeyholdStore

/// Adds and replaces items within one transaction, under the rules for duplicates and guards.
struct ItemWriter {
    /// What the keychain keeps for itself, and takes from no caller.
    static let bookkeeping: [Field] = [
        .created, .modified, .nonce, .valueHash, .deviceRoot, .passwordSalt, .version, .isRetired, .highestVersion,
        .firstVersionNonce,
    ]

    let core: OpenKeychain
    let policy: AccessPolicy
    let store: StoreWriter
    let met: LocalTransaction.PrerequisitesMet

    var reader: ItemReader { ItemReader(core: core, policy: policy) }

    func open(_ matches: [ItemReader.Match], withValues: Bool = true) throws -> [FoundItem] {
        try reader.items(from: matches, withValues: withValues) {
            try requirePresence(at: core, Presence(policy: policy, items: $0))
        }
    }

    func store(_ drafts: [Draft], noun: String, replacing: Bool) throws -> FoundItem {
        var records: [Record] = []
        var duplicates: [Fields] = []
        for draft in drafts {
            let fields = try policy.placed(draft.fields.removing(Self.bookkeeping))
            let isIdentityKey = drafts.count > 1 && fields.recordClass == .privateKey
            var existing = try isIdentityKey ? anyEntry(ofKey: fields) : entry(withPrimaryKeyOf: fields)
            // A query by URL finds both spellings, and would go on giving the old value.
            if replacing, existing == nil { existing = try fields.withOtherSpellingOfPort.flatMap(entry) }
            guard let existing else {
                records.append(try insert(fields, content: draft.content, noun: noun))
                continue
            }
            try policy.requireAccessible(existing.fields.accessControl)
            if isIdentityKey { try requireGuards(of: fields, on: existing.fields) }
            if replacing, !isIdentityKey {
                let merged = existing.fields.removing([.contentType, .subjectKeyID]).overlaid(with: fields)
                records.append(
                    try replace(
                        existing, with: Draft(fields: merged, content: draft.content), noun: noun, wasRead: false))
            } else {
                duplicates.append(fields)
                records += try withValue(existing)
                // An identity must not take another certificate of the same issuer and serial number for its own.
                if drafts.count > 1, case .value(let value) = draft.content, let stored = records.last,
                    try ValueGuard(policy: policy).open(stored) != value
                {
                    throw KeychainError.duplicate("certificate", fields)
                }
            }
        }
        guard duplicates.count < drafts.count, let record = records.first else {
            throw KeychainError.duplicate(noun, duplicates.first ?? Fields())
        }
        return try reader.item(ItemReader.Match(record: record, key: records.dropFirst().first))
    }

    func update(_ search: Search, _ change: (FoundItem) throws -> Draft) throws -> Int {
        let matches = try reader.matches(of: search, in: store.reader, withValues: true, includesGuarded: true)
        for match in matches { try policy.require([.read, .write], to: match.record.fields) }
        var moved: [Fields] = []
        for (match, item) in zip(matches, try open(matches)) {
            var draft = try change(item)
            // Were the closure to assign a new item, its blank attributes must not drop the group or the guards.
            draft.fields = match.record.fields.keeping([.accessGroup, .accessibility, .constraints]).overlaid(
                with: draft.fields)
            let (old, new) = (match.record, try replace(match.record, with: draft, noun: search.noun, wasRead: true))
            if new.fields.keeping([.name, .accessGroup]) != old.fields.keeping([.name, .accessGroup]) {
                moved.append(old.fields)
            }
        }
        // Only now, since this changes records that may be among the matches.
        for fields in moved { try KeyVersions(in: store.reader).reserveNumber(of: fields, with: store) }
        return matches.count
    }

    func requirePresence(at keychain: OpenKeychain, _ presence: Presence) throws {
        guard !met.presence.contains(ObjectIdentifier(keychain)) else { return }
        throw Prerequisite.presence(keychain, presence)
    }

    /// Passes those of a record's guards that storing its item anew under `control` would get round.
    func passGuards(of record: Record, changingTo control: AccessControl) throws {
        let current = record.fields.accessControl
        try policy.requireAccessible(current)
        // Even if the constraint stays, the item would be sealed under whatever password the caller has brought.
        if current.needsPassword, let stored = try withValue(record).first, stored.value != nil {
            _ = try ValueGuard(policy: policy).open(stored)
        }
        let dropsPresence = !current.constraints.subtracting(control.constraints).isDisjoint(with: .presence)
        if record.fields.needsPresenceKey, dropsPresence {
            try requirePresence(at: core, Presence(policy: policy, items: [record.fields]))
        }
    }

    // MARK: Duplicates

    private func entry(withPrimaryKeyOf fields: Fields) throws -> Record? {
        guard let recordClass = fields.recordClass else { return nil }
        guard fields[flag: .name] else { return try store.reader.duplicate(of: fields, in: recordClass) }
        guard let current = try KeyVersions(in: store.reader).current(ofNameIn: fields) else { return nil }
        guard current.fields[.publicKey] == fields[.publicKey] else { throw KeychainError.nameInUse(fields) }
        return current
    }

    /// An identity's key may be here already under any name or tag.
    private func anyEntry(ofKey fields: Fields) throws -> Record? {
        try store.reader.all(.privateKey, where: fields.keeping([.publicKeyHash, .accessGroup])).first
    }

    private func withValue(_ record: Record) throws -> [Record] {
        try store.reader.all(record.fields.recordClass ?? .privateKey, id: record.id, withValues: true)
    }

    /// An identity's key that is here already stays as it is, so it must have every guard that was asked for.
    private func requireGuards(of wanted: Fields, on existing: Fields) throws {
        let (asked, has) = (wanted.accessControl, existing.accessControl)
        let staysOnDevice = has.accessibility.isDeviceOnly || existing.isOnToken
        guard has.constraints.isSuperset(of: asked.constraints), wanted.keyUses.isSuperset(of: existing.keyUses),
            staysOnDevice || !asked.accessibility.isDeviceOnly
        else {
            throw KeychainError(
                .unsupported, "the identity's key is stored already, with fewer guards than were asked for",
                nextStep: "update that key first, or add only the certificate")
        }
    }

    // MARK: Writing

    private func insert(_ fields: Fields, content: Draft.Content, noun: String) throws -> Record {
        var fields = fields
        let value = try sealedValue(of: content, fields: &fields)
        if fields.isAuthorityEntry { try requireAuthorityKey(of: fields) }
        guard let record = try store.insertItem(fields, value: value) else {
            throw KeychainError.duplicate(noun, fields)
        }
        policy.trail?.stage(LogEntry("add", item: record.fields))
        return record
    }

    /// Replacing an item must never be a way round its guards. So either the caller has passed them already, or the
    /// item stays under them untouched, or they are passed here.
    ///
    /// - Parameter wasRead: Whether the caller has read the old item's value.
    @discardableResult private func replace(_ old: Record, with draft: Draft, noun: String, wasRead: Bool) throws
        -> Record
    {
        if case .privateKey(let key) = draft.content { try requireNoLoss(of: old.fields, to: key) }
        guard old.fields[.entryKind] == draft.fields[.entryKind] else {
            throw KeychainError(.notPermitted, "an item cannot change its kind", nextStep: "add a new one")
        }
        try requireOwnerForNewTerms(from: old.fields, to: draft.fields)
        var fields = try attributes(draft.fields, succeeding: old.fields)
        let value: Secret
        switch draft.content {
        case .value(let plain):
            value = try sealedValue(of: draft.content, fields: &fields)
            if fields.isAuthorityEntry { try requireNoLoss(ofEntry: old, to: fields, value: plain) }
            if !wasRead { try passGuards(of: old, changingTo: fields.accessControl) }
        case .privateKey(let key):
            guard !fields.isAuthorityEntry else { throw Self.entryStands }
            value = try sealedValue(of: key, replacing: old, fields: &fields)
        }
        fields[date: .modified] = Date()
        guard let record = try store.replace(old, with: fields, value: value) else {
            throw KeychainError.duplicate(noun, fields)
        }
        policy.trail?.stage(LogEntry("update", item: record.fields, former: old.fields))
        return record
    }

    /// Grants go by an item's group and name, so changing those, or shedding a guard, would turn writing into reading.
    private func requireOwnerForNewTerms(from old: Fields, to new: Fields) throws {
        let place: [Field] = [.accessGroup, .name]
        guard
            old.keeping(place).removingEmptyValues != new.keeping(place).removingEmptyValues
                || old.accessControl != new.accessControl || old.keyUses != new.keyUses
        else { return }
        try policy.requireOwner(to: "change an item's access group, name, guards or uses", concerning: old)
    }

    /// A token key cannot be had again, and programs rely on the key that a name stands for.
    private func requireNoLoss(of old: Fields, to key: KeyHandle) throws {
        guard old.isOnToken || old[flag: .name], !key.backEnd.record.isSameKey(as: KeyRecord(old)) else { return }
        throw KeychainError(
            .notPermitted, "replacing this key with another would lose it",
            nextStep: "store the other key under a name or tag of its own")
    }

    /// To rewrite an authority's record would be as good as to delete it.
    private func requireNoLoss(ofEntry old: Record, to fields: Fields, value: Secret) throws {
        guard let stored = try withValue(old).first,
            try AuthorityEntry(fields, value: value).mayReplace(
                AuthorityEntry(stored.fields, value: ValueGuard(policy: policy).open(stored)))
        else { throw Self.entryStands }
        if fields[.authorityKeyHash] != old.fields[.authorityKeyHash] { try requireAuthorityKey(of: fields) }
    }

    private static var entryStands: KeychainError {
        KeychainError(
            .notPermitted, "an authority's record is never changed, except that a revocation may become a compromise",
            nextStep: "issue a new certificate")
    }

    /// The caller's attributes with the old record's bookkeeping, and a new version if the key has moved to another name.
    private func attributes(_ changed: Fields, succeeding old: Fields) throws -> Fields {
        var fields = try policy.placed(changed.removing(Self.bookkeeping)).overlaid(with: old.keeping(Self.bookkeeping))
        guard fields.keeping([.name, .accessGroup]) != old.keeping([.name, .accessGroup]) else { return fields }
        try KeyVersions(in: store.reader).assignNext(to: &fields)
        // Moving the versions of a name must not bring an old one back into use, nor renumber it.
        if let next = fields[integer: .version], let version = old[integer: .version] {
            (fields[integer: .version], fields[.isRetired]) = (max(next, version), old[.isRetired])
        }
        return fields
    }

    /// Reading a key's record passes none of its guards, which wait for each use. So they are seen to here.
    private func sealedValue(of key: KeyHandle, replacing old: Record, fields: inout Fields) throws -> Secret {
        let stored = KeyRecord(old.fields)
        let isSameKey = key.backEnd.record.isSameKey(as: stored)
        if isSameKey { fields = fields.withKeyFacts(of: old.fields) }
        try policy.requireStorable(fields)
        // A key whose guards stay as they are need not be opened, so nobody is asked.
        if isSameKey, fields.accessControl == old.fields.accessControl, let untouched = old.value { return untouched }

        // The handle's guards are passed here. If it did not come from this record, the record's are passed too.
        let value = try sealedValue(of: .privateKey(key), fields: &fields)
        if !key.backEnd.record.wasRead(from: old.fields) { try passGuards(of: old, changingTo: fields.accessControl) }
        // Who owns a token key, and what its trials found, is not the handle's to say.
        if stored.token != nil { fields = fields.withKeyFacts(of: old.fields) }
        return value
    }

    /// Otherwise whoever may write one access group could revoke the certificates of an authority in another.
    private func requireAuthorityKey(of entry: Fields) throws {
        let key = entry.authorityKey.overlaid(with: entry.keeping([.accessGroup]))
        guard try store.reader.all(.privateKey, where: key).isEmpty else { return }
        throw KeychainError(
            .notPermitted, "an authority's records belong in the access group of its key", nextStep: "use that group")
    }

    /// Checks the item, and puts its value under its guards.
    private func sealedValue(of content: Draft.Content, fields: inout Fields) throws -> Secret {
        let plain: Secret
        switch content {
        case .value(let value): plain = value
        case .privateKey(let key):
            fields = fields.withKeyFacts(of: key.backEnd.record.fields)
            plain = try key.backEnd.value(forStoringAs: fields, by: self, under: .admitting(key))
        }
        try policy.requireStorable(fields, valueSize: plain.count)
        if fields.needsPresenceKey, try Presence.keyRecord(of: core, in: store.reader) == nil {
            throw Prerequisite.presenceKey
        }
        return try ValueGuard(policy: policy).seal(plain, fields: &fields, deviceRoot: core.owner)
    }
}

extension StoreWriter {
    /// Stores a new item with its dates and its version. `nil` if it is a duplicate.
    func insertItem(_ fields: Fields, value: Secret) throws -> Record? {
        var fields = fields
        try KeyVersions(in: reader).assignNext(to: &fields)
        if fields.isAuthorityEntry { fields[flag: .isRetired] = true }
        fields[.nonce] = try Randomness.bytes(count: PersistentReference.nonceSize)
        fields[date: .created] = Date()
        fields[.modified] = fields[.created]
        if fields[flag: .isWrapped] {
            var note = fields.keeping([.wrappingKeyID, .nonce, .created, .modified])
            note.recordClass = .wrappingNote
            _ = try insert(note, value: "")
        }
        return try insert(fields, value: value)
    }
}

extension KeychainError {
    static func duplicate(_ noun: String, _ fields: Fields) -> KeychainError {
        guard !fields[flag: .name] else { return nameInUse(fields) }
        let summary = fields.recordClass == .certificate ? "this issuer and serial number" : fields.summary
        return KeychainError(
            .duplicateItem, "the \(noun)\(summary.isEmpty ? "" : " with \(summary)") exists already",
            nextStep: "use the one that is stored, or update it")
    }
}
