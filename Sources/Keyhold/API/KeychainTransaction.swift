/// Reads and writes that commit together. Each method works as the ``Keychain`` method of the same name does.
///
/// A method that throws has changed nothing, so the closure may catch its error and go on.
public struct KeychainTransaction: ~Copyable {
    let steps: any ItemTransaction

    // Swift 6.3's optimizer crashes when it inlines this into a closure.
    @inline(never) init(steps: any ItemTransaction) { self.steps = steps }

    /// Stores a new item.
    @discardableResult public func add<Item: KeychainItem>(_ item: Item) throws -> Item {
        try store(item, replacing: false)
    }

    /// Stores an item, in place of the one with the same primary key if there is one.
    @discardableResult public func upsert<Item: KeychainItem>(_ item: Item) throws -> Item {
        try store(item, replacing: true)
    }

    /// Changes every item that `query` matches, unless that is a whole class.
    @discardableResult public func update<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    { try update(query, allowsWholeClass: false, change) }

    /// Changes every item that `query` matches.
    @discardableResult public func updateAll<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    { try update(query, allowsWholeClass: true, change) }

    /// Deletes every item that `query` matches, unless that is a whole class or several token keys.
    @discardableResult public func delete<Item>(_ query: Query<Item>) throws -> Int {
        try steps.delete(query.search, reach: .narrow)
    }

    /// Deletes an item that the keychain returned.
    @discardableResult public func delete<Item: KeychainItem>(_ item: Item) throws -> Int {
        guard let reference = item.attributes.persistentReference else {
            throw KeychainError(
                .invalidInput, "this \(Item.itemClass.noun) did not come from the keychain",
                nextStep: "delete what `add` or a query returned, or delete by a query")
        }
        return try delete(Query<Item>().persistentReference(reference))
    }

    /// Deletes every item that `query` matches.
    @discardableResult public func deleteAll<Item>(_ query: Query<Item>) throws -> Int {
        try steps.delete(query.search, reach: .broad)
    }

    /// The oldest item that `query` matches, as the transaction has left things so far.
    public func first<Item>(_ query: Query<Item>) throws -> Item? { try all(query.first).first }

    /// The items that `query` matches, as the transaction has left things so far.
    public func all<Item>(_ query: Query<Item>) throws -> [Item] {
        try steps.find(query.search, withValues: true).map(Item.itemClass.decode)
    }

    /// The attributes of the items that `query` matches.
    public func attributes<Item>(of query: Query<Item>) throws -> [ItemAttributes<Item>] {
        try steps.find(query.search, withValues: false).map { ItemAttributes($0.attributes) }
    }

    /// How many items `query` matches.
    public func count<Item>(_ query: Query<Item>) throws -> Int { try steps.count(query.search) }

    private func store<Item: KeychainItem>(_ item: Item, replacing: Bool) throws -> Item {
        let itemClass = Item.itemClass
        return try steps.store(
            itemClass.encode(item), noun: itemClass.noun, replacing: replacing, decode: itemClass.decode)
    }

    private func update<Item>(_ query: Query<Item>, allowsWholeClass: Bool, _ change: (inout Item) throws -> Void)
        throws -> Int
    {
        try steps.update(query.search, allowsWholeClass: allowsWholeClass) { found in
            var item = try Item.itemClass.decode(found)
            try change(&item)
            return Item.itemClass.encode(item)[0]
        }
    }
}
