/// Reads and writes that commit together. Each method works as the ``Keychain`` method of the same name does.
///
/// A method that throws has changed nothing, so the closure may catch its error and go on.
public struct KeychainTransaction: ~Copyable {
    let edit: Edit

    /// Stores a new item.
    @discardableResult public func add<Item: KeychainItem>(_ item: Item) throws -> Item {
        try step { try edit.add(item) }
    }

    /// Stores an item, in place of the one with the same primary key if there is one.
    @discardableResult public func upsert<Item: KeychainItem>(_ item: Item) throws -> Item {
        try step { try edit.upsert(item) }
    }

    /// Changes every item that `query` matches, unless that is a whole class.
    @discardableResult public func update<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    {
        try step { try edit.update(query, allowsWholeClass: false, change) }
    }

    /// Changes every item that `query` matches.
    @discardableResult public func updateAll<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    {
        try step { try edit.update(query, allowsWholeClass: true, change) }
    }

    /// Deletes every item that `query` matches, unless that is a whole class or several token keys.
    @discardableResult public func delete<Item>(_ query: Query<Item>) throws -> Int {
        try step { try edit.delete(query, reach: .narrow) }
    }

    /// Deletes every item that `query` matches.
    @discardableResult public func deleteAll<Item>(_ query: Query<Item>) throws -> Int {
        try step { try edit.delete(query, reach: .broad) }
    }

    /// The oldest item that `query` matches, as the transaction has left things so far.
    public func first<Item>(_ query: Query<Item>) throws -> Item? { try all(query.first).first }

    /// The items that `query` matches, as the transaction has left things so far.
    public func all<Item>(_ query: Query<Item>) throws -> [Item] { try step { try edit.read(query) } }

    /// The attributes of the items that `query` matches.
    public func attributes<Item>(of query: Query<Item>) throws -> [ItemAttributes<Item>] {
        let keychain = edit.keychain
        return try keychain.matches(of: query, in: edit.reader, withValues: false, skipsGuarded: keychain.skipsGuarded)
            .map { ItemAttributes($0.record, in: keychain) }
    }

    /// How many items `query` matches.
    public func count<Item>(_ query: Query<Item>) throws -> Int { try edit.keychain.count(query, in: edit.reader) }

    /// The caller's closure cannot be run twice, so what a single write would stop for and then resume is an error.
    private func step<Result>(_ body: () throws -> Result) throws -> Result {
        do {
            return try edit.atomically(body)
        } catch let missing as Prerequisite {
            throw missing.errorInTransaction
        }
    }
}
