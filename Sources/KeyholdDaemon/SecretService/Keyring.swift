import FoundationEssentials
import Keyhold

/// The Secret Service's items, for one request.
struct Keyring {
    /// Confined to the service's access group.
    let keychain: Keychain
    let index: KeyringIndex
    /// Held from looking for an item to storing it, so that two clients who store the same one do not make two.
    let creationTurn: InterruptibleLock

    /// The latest first, as GNOME Keyring has it, since clients take the first.
    func search(_ wanted: LookupAttributes) throws -> [KeyringItem] {
        let (items, damage) = try index.matches(of: wanted, in: keychain)
        // A client that finds nothing makes a new secret, and gives up whatever the old one protected.
        if items.isEmpty, let damage { throw damage }
        return Self.latestFirst(items)
    }

    func item(at reference: PersistentReference) throws -> KeyringItem {
        try Self.require(keychain.attributes(of: Self.query(reference)).first)
    }

    /// `nil` if it has been deleted.
    func password(at reference: PersistentReference) throws -> GenericPassword? {
        try keychain.first(Self.query(reference))
    }

    func create(_ new: KeyringItem, value: Secret, replacing: Bool) throws -> (item: KeyringItem, isNew: Bool) {
        try creationTurn.holding {
            let identity = new.lookup.identity
            let alike = try replacing ? index.matches(of: identity, in: keychain).items : []
            let former = Self.latestFirst(alike.filter { $0.lookup.identity == identity }).first?.persistentReference
            let before = try keychain.core.writeCount()
            let (item, isNew) = try keychain.restartableTransaction { transaction -> (KeyringItem, Bool) in
                guard let former, var item = try transaction.attributes(of: Self.query(former)).first else {
                    let named = try new.named { try transaction.count(Self.namesakes(of: $0)) > 0 }
                    return (try transaction.add(named.holding(value)).attributes, true)
                }
                (item.label, item.lookup, item.mediaType) = (new.label, new.lookup, new.mediaType)
                return (try transaction.upsert(item.holding(value)).attributes, false)
            }
            index.note(item, at: try Self.require(item.persistentReference), isNew: isNew, since: before, in: keychain)
            return (item, isNew)
        }
    }

    func setValue(_ value: Secret, mediaType: String, at reference: PersistentReference) throws {
        let before = try keychain.core.writeCount()
        let item = try keychain.restartableTransaction { transaction in
            var item = try Self.require(transaction.attributes(of: Self.query(reference)).first)
            item.mediaType = mediaType
            return try transaction.upsert(item.holding(value)).attributes
        }
        index.note(item, at: reference, since: before, in: keychain)
    }

    /// The item's name follows, if it came from what is changed.
    func change(at reference: PersistentReference, _ change: (inout KeyringItem) -> Void) throws {
        let query = Self.query(reference)
        let before = try keychain.core.writeCount()
        let item = try keychain.restartableTransaction { transaction in
            let old = try Self.require(transaction.attributes(of: query).first)
            var new = old
            change(&new)
            if new.naturalName != old.naturalName {
                new = try new.named { name in
                    try transaction.attributes(of: Self.namesakes(of: name)).contains {
                        $0.persistentReference != reference
                    }
                }
            }
            try transaction.update(query) { $0.attributes = new }
            return try Self.require(transaction.attributes(of: query).first)
        }
        index.note(item, at: reference, since: before, in: keychain)
    }

    func delete(at reference: PersistentReference) throws {
        let before = try keychain.core.writeCount()
        guard try keychain.delete(Self.query(reference)) > 0 else { throw BusError.noSuchObject }
        index.note(nil, at: reference, since: before, in: keychain)
    }

    private static func query(_ reference: PersistentReference) -> Query<GenericPassword> {
        .genericPasswords.persistentReference(reference)
    }

    private static func namesakes(of item: KeyringItem) -> Query<GenericPassword> {
        .genericPasswords.service(item.service).account(item.account).isSynchronizable(nil)
    }

    private static func latestFirst(_ items: [KeyringItem]) -> [KeyringItem] {
        items.map { (time: $0.fields[integer: .modified] ?? 0, item: $0) }.sorted { $0.time > $1.time }.map(\.item)
    }

    private static func require<Value>(_ value: Value?) throws -> Value {
        guard let value else { throw BusError.noSuchObject }
        return value
    }
}
