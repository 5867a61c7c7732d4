import FoundationEssentials
import KeyholdPKCS11
import KeyholdStore

extension Edit {
    /// What the keychain keeps for itself, and takes from no caller.
    private static let bookkeeping: [Field] = [
        .created, .modified, .nonce, .valueHash, .deviceRoot, .passwordSalt, .version, .isRetired,
    ]

    func add<Item: KeychainItem>(_ item: Item) throws -> Item { try store(item, replacing: false) }

    func upsert<Item: KeychainItem>(_ item: Item) throws -> Item { try store(item, replacing: true) }

    func update<Item>(_ query: Query<Item>, allowsWholeClass: Bool, _ change: (inout Item) throws -> Void) throws -> Int
    {
        guard allowsWholeClass || !query.coversWholeClass else {
            throw KeychainError.wholeClass(Item.itemClass, instead: "updateAll")
        }
        let matches = try keychain.matches(of: query, in: reader, withValues: true)
        for (match, original) in zip(matches, try open(matches) as [Item]) {
            var item = original
            try change(&item)
            guard let draft = Item.itemClass.encode(item).first else { continue }
            // Were the closure to assign a new item, its blank attributes must not drop the group or the guards.
            let inherited = match.record.fields.keeping([.accessGroup, .accessibility, .constraints])
            try replace(
                match.record, with: inherited.overlaid(with: draft.fields), content: draft.content,
                noun: Item.itemClass.noun, wasOpened: !Item.itemClass.guardsEachUse)
        }
        return matches.count
    }

    private func store<Item: KeychainItem>(_ item: Item, replacing: Bool) throws -> Item {
        let noun = Item.itemClass.noun
        var records: [Record] = []
        var duplicates: [Fields] = []
        let drafts = Item.itemClass.encode(item)
        for draft in drafts {
            let fields = try keychain.placed(draft.fields.removing(Self.bookkeeping))
            // An identity's key may be here already under any name or tag.
            let isIdentityKey = drafts.count > 1 && fields.recordClass == .privateKey
            guard
                let existing = try isIdentityKey
                    ? reader.all(.privateKey, where: fields.keeping([.publicKeyHash, .accessGroup]), withValues: true)
                        .first : existing(fields)
            else {
                records.append(try insert(fields, content: draft.content, noun: noun))
                continue
            }
            try keychain.requireAccessible(existing.fields.accessControl)
            if isIdentityKey { try requireGuards(of: fields, on: existing.fields) }
            if replacing, !isIdentityKey {
                let merged = existing.fields.removing([.contentType, .subjectKeyID]).overlaid(with: fields)
                records.append(
                    try replace(existing, with: merged, content: draft.content, noun: noun, wasOpened: false))
            } else {
                duplicates.append(fields)
                records += try reader.all(existing.fields.recordClass ?? .privateKey, id: existing.id, withValues: true)
            }
        }
        guard duplicates.count < drafts.count, let record = records.first else {
            throw KeychainError.duplicate(noun, duplicates.first ?? Fields())
        }
        return try Item.itemClass.decode(Match(record: record, key: records.dropFirst().first), keychain)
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

    private func existing(_ fields: Fields) throws -> Record? {
        guard let recordClass = fields.recordClass else { return nil }
        guard fields[flag: .name] else { return try reader.duplicate(of: fields, in: recordClass) }
        let current = try reader.versions(ofNameIn: fields).first { !$0.fields[flag: .isRetired] }
        guard let current else { return nil }
        guard current.fields[.publicKey] == fields[.publicKey] else { throw KeychainError.nameInUse(fields) }
        return current
    }

    private func insert(_ fields: Fields, content: Draft.Content, noun: String) throws -> Record {
        var fields = fields
        let value = try storedValue(of: content, fields: &fields)
        guard let record = try writer.insertItem(fields, value: value) else {
            throw KeychainError.duplicate(noun, fields)
        }
        return record
    }

    /// `wasOpened` says that the caller has read the old item, and so has passed its guards.
    @discardableResult private func replace(
        _ old: Record, with changed: Fields, content: Draft.Content, noun: String, wasOpened: Bool
    ) throws -> Record {
        var fields = try keychain.placed(changed.removing(Self.bookkeeping)).overlaid(
            with: old.fields.keeping(Self.bookkeeping))
        var value: Secret?
        var passesGuards = wasOpened
        if case .privateKey(let custody) = content {
            passesGuards = custody.enforcesGuards(of: old)
            let isSameKey =
                custody.publicKey.publicBytes == old.fields[.publicKey] && custody.isOnToken == old.fields.isOnToken
            guard isSameKey || !(old.fields.isOnToken || old.fields[flag: .name]) else {
                throw KeychainError(
                    .notPermitted, "replacing this key with another would lose it",
                    nextStep: "delete it first, if that is what you mean")
            }
            if isSameKey {
                fields = fields.removing(Fields.keyFacts).overlaid(with: old.fields.keeping(Fields.keyFacts))
                // A key whose guards stay as they are need not be opened, so nobody is asked.
                if fields.accessControl == old.fields.accessControl { value = old.value }
            }
        }
        if fields.keeping([.name, .accessGroup]) != old.fields.keeping([.name, .accessGroup]) {
            try reader.assignVersion(in: &fields)
            // Moving the versions of a name must not bring an old one back into use, nor renumber it.
            if let next = fields[integer: .version], let version = old.fields[integer: .version] {
                (fields[integer: .version], fields[.isRetired]) = (max(next, version), old.fields[.isRetired])
            }
        }
        try keychain.requireValid(fields)
        let facts = fields.keeping(Fields.keyFacts)
        let stored = try value ?? storedValue(of: content, fields: &fields)
        if value == nil, !passesGuards { try passGuards(of: old, changingTo: fields.accessControl) }
        if old.fields.isOnToken { fields = fields.removing(Fields.keyFacts).overlaid(with: facts) }
        fields[date: .modified] = Date()
        guard let record = try writer.replace(old, with: fields, value: stored) else {
            throw KeychainError.duplicate(noun, fields)
        }
        return record
    }

    /// Checks the item, and puts its value under its guards.
    private func storedValue(of content: Draft.Content, fields: inout Fields) throws -> Secret {
        let plain: Secret
        switch content {
        case .value(let value): plain = value
        case .privateKey(let custody): plain = try custody.value(forStoringIn: self, fields: &fields)
        }
        try keychain.requireValid(fields, valueSize: plain.count)
        if fields.needsPresenceKey, try keychain.core.presenceKeyRecord(in: reader) == nil {
            throw Prerequisite.presenceKey
        }
        return try keychain.guardedValue(plain, fields: &fields)
    }
}

extension StoreWriter {
    /// Stores a new item with its dates and its version. `nil` if it is a duplicate.
    func insertItem(_ fields: Fields, value: Secret) throws -> Record? {
        var fields = fields
        try reader.assignVersion(in: &fields)
        fields[.nonce] = try Randomness.bytes(count: PersistentReference.nonceSize)
        fields[date: .created] = Date()
        fields[.modified] = fields[.created]
        return try insert(fields, value: value)
    }
}

extension StoreReader {
    func versions(ofNameIn fields: Fields) throws -> [Record] {
        try all(.privateKey, where: fields.keeping([.name, .accessGroup]))
    }

    /// Makes the key the newest version of its name, and throws if the name has a current key.
    func assignVersion(in fields: inout Fields) throws {
        (fields[.version], fields[.isRetired]) = (nil, nil)
        guard fields[flag: .name] else { return }
        let versions = try versions(ofNameIn: fields)
        guard versions.allSatisfy({ $0.fields[flag: .isRetired] }) else { throw KeychainError.nameInUse(fields) }
        fields[integer: .version] = 1 + (versions.compactMap { $0.fields[integer: .version] }.max() ?? 0)
    }
}

extension KeychainError {
    static func duplicate(_ noun: String, _ fields: Fields) -> KeychainError {
        guard !fields[flag: .name] else { return nameInUse(fields) }
        let summary = fields.summary
        return KeychainError(
            .duplicateItem, "the \(noun)\(summary.isEmpty ? "" : " with \(summary)") exists already",
            nextStep: "update it, or delete it first")
    }

    static func nameInUse(_ fields: Fields) -> KeychainError {
        KeychainError(
            .duplicateItem, "a key named \((fields[text: .name] ?? "").quoted) exists already",
            nextStep: "choose another name, or delete that key first")
    }

    static func wholeClass<Item>(_ itemClass: ItemClass<Item>, instead method: String) -> KeychainError {
        KeychainError(
            .notPermitted, "the query matches every \(itemClass.noun)",
            nextStep: "narrow it, or call \(method) if you mean that")
    }
}
