// Reading and writing items. Each write is one transaction, and is durable when it returns.
extension Keychain {
    /// The oldest item that `query` matches, or `nil` if there is none. A locked or damaged item throws.
    public func first<Item>(_ query: Query<Item>) throws -> Item? { try all(query.first).first }

    /// The oldest item that `query` matches, or `nil` if there is none.
    public func first<Item>(_ query: Query<Item>) async throws -> Item? { try await all(query.first).first }

    /// The items that `query` matches, oldest first. If any need the user's presence, they are asked once.
    public func all<Item>(_ query: Query<Item>) throws -> [Item] {
        try engine.find(query.search, withValues: true, for: caller).map(Item.itemClass.decode)
    }

    /// The items that `query` matches, oldest first.
    public func all<Item>(_ query: Query<Item>) async throws -> [Item] {
        try await lane(for: .reading).run { try all(query) }
    }

    /// The attributes of the items that `query` matches, oldest first. It opens no value and never prompts.
    public func attributes<Item>(of query: Query<Item>) throws -> [ItemAttributes<Item>] {
        try engine.find(query.search, withValues: false, for: caller).map { ItemAttributes($0.attributes) }
    }

    /// The attributes of the items that `query` matches, oldest first.
    public func attributes<Item>(of query: Query<Item>) async throws -> [ItemAttributes<Item>] {
        try await lane(for: .reading).run { try attributes(of: query) }
    }

    /// How many items `query` matches. It opens no value and never prompts.
    public func count<Item>(_ query: Query<Item>) throws -> Int { try engine.count(query.search, for: caller) }

    /// How many items `query` matches.
    public func count<Item>(_ query: Query<Item>) async throws -> Int {
        try await lane(for: .reading).run { try count(query) }
    }

    /// Stores a new item, and returns it as stored, with its dates and its persistent reference.
    ///
    /// - Throws: `duplicateItem` if an item with the same primary key, or a key with the same name, exists.
    @discardableResult public func add<Item: KeychainItem>(_ item: Item) throws -> Item {
        try restartableTransaction { try $0.add(item) }
    }

    /// Stores a new item, and returns it as stored.
    @discardableResult public func add<Item: KeychainItem>(_ item: Item) async throws -> Item {
        try await lane(for: .writing).run { try add(item) }
    }

    /// Stores an item, in place of the one with the same primary key if there is one, and returns it as stored.
    ///
    /// The value is replaced without being read. Attributes that `item` does not set keep what they had, the access
    /// control included, and so does the persistent reference. It takes the old item's application password, and the
    /// user's presence if it drops that constraint.
    @discardableResult public func upsert<Item: KeychainItem>(_ item: Item) throws -> Item {
        try restartableTransaction { try $0.upsert(item) }
    }

    /// Stores an item, in place of the one with the same primary key if there is one.
    @discardableResult public func upsert<Item: KeychainItem>(_ item: Item) async throws -> Item {
        try await lane(for: .writing).run { try upsert(item) }
    }

    /// Changes every item that `query` matches, all or none, and returns how many.
    ///
    /// `change` runs again for an item if the user's presence turns out to be needed, so it should do nothing else.
    ///
    /// - Throws: `notPermitted` if `query` is a whole class; `updateAll` does that.
    @discardableResult public func update<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    { try restartableTransaction { try $0.update(query, change) } }

    /// Changes every item that `query` matches, unless that is a whole class, and returns how many.
    @discardableResult public func update<Item>(
        _ query: Query<Item>, _ change: @escaping @Sendable (inout Item) throws -> Void
    ) async throws -> Int {
        try await lane(for: .writing).run { try update(query, change) }
    }

    /// Changes every item that `query` matches, even if that is a whole class, and returns how many.
    @discardableResult public func updateAll<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    { try restartableTransaction { try $0.updateAll(query, change) } }

    /// Changes every item that `query` matches, and returns how many.
    @discardableResult public func updateAll<Item>(
        _ query: Query<Item>, _ change: @escaping @Sendable (inout Item) throws -> Void
    ) async throws -> Int {
        try await lane(for: .writing).run { try updateAll(query, change) }
    }

    /// Deletes every item that `query` matches, and returns how many.
    ///
    /// A token key that the keychain made is destroyed for good. An adopted one is forgotten, and stays on the token.
    ///
    /// - Throws: `notPermitted` if `query` is a whole class, or would destroy more than one token key.
    @discardableResult public func delete<Item>(_ query: Query<Item>) throws -> Int {
        try restartableTransaction { try $0.delete(query) }
    }

    /// Deletes every item that `query` matches, unless that is a whole class or several token keys.
    @discardableResult public func delete<Item>(_ query: Query<Item>) async throws -> Int {
        try await lane(for: .writing).run { try delete(query) }
    }

    /// Deletes an item that the keychain returned, as it is now, and returns 1, or 0 if it is gone already.
    ///
    /// Another that has since taken its name or its primary key stays. Of a named key, this deletes the one version.
    ///
    /// - Throws: `invalidInput` if the item has never been stored.
    @discardableResult public func delete<Item: KeychainItem>(_ item: Item) throws -> Int {
        try restartableTransaction { try $0.delete(item) }
    }

    /// Deletes an item that the keychain returned, and returns 1, or 0 if it is gone already.
    @discardableResult public func delete<Item: KeychainItem>(_ item: Item) async throws -> Int {
        try await lane(for: .writing).run { try delete(item) }
    }

    /// Deletes every item that `query` matches, even a whole class or many token keys, and returns how many.
    @discardableResult public func deleteAll<Item>(_ query: Query<Item>) throws -> Int {
        try restartableTransaction { try $0.deleteAll(query) }
    }

    /// Deletes every item that `query` matches, and returns how many.
    @discardableResult public func deleteAll<Item>(_ query: Query<Item>) async throws -> Int {
        try await lane(for: .writing).run { try deleteAll(query) }
    }

    /// Deletes the one key that `query` matches, and destroys it on the token even if it was adopted.
    ///
    /// - Returns: 1, or 0 if nothing matches.
    @discardableResult public func destroy(_ query: Query<PrivateKey>) throws -> Int {
        try restartableTransaction { try $0.steps.delete(query.search, reach: .adopted) }
    }

    /// Deletes the one key that `query` matches, and destroys it on the token even if it was adopted.
    @discardableResult public func destroy(_ query: Query<PrivateKey>) async throws -> Int {
        try await lane(for: .writing).run { try destroy(query) }
    }

    /// Makes several writes as one: all of them are stored, or none if `body` throws.
    ///
    /// Other writers wait while `body` runs, so it never prompts, and it cannot create token keys. Those that it
    /// deletes are destroyed once it has committed.
    public func transaction<Result>(_ body: (borrowing KeychainTransaction) throws -> Result) throws -> Result {
        try engine.write(mayRestart: false, for: caller) { try body(KeychainTransaction(steps: $0)) }
    }

    /// Makes several writes as one. `body` itself is synchronous, because other writers wait for it.
    public func transaction<Result: Sendable>(
        _ body: @escaping @Sendable (borrowing KeychainTransaction) throws -> Result
    ) async throws -> Result {
        try await lane(for: .writing).run { try transaction(body) }
    }

    /// A transaction that may ask for the user. `body` then starts again, so it must only write, and catch no error.
    package func restartableTransaction<Result>(_ body: (borrowing KeychainTransaction) throws -> Result) throws
        -> Result
    {
        try engine.write(mayRestart: true, for: caller) { try body(KeychainTransaction(steps: $0)) }
    }

    /// The passwords of one service in the keychain's first access group. What it stores gets `accessControl`.
    public func service(_ name: String, accessControl: AccessControl? = nil) -> KeychainService {
        KeychainService(name: name, keychain: self, accessControl: accessControl)
    }
}
