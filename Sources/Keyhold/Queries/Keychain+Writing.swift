// Each of these is one transaction, and is durable when it returns.
extension Keychain {
    /// Stores a new item, and returns it as stored, with its dates and its persistent reference.
    ///
    /// - Throws: `duplicateItem` if an item with the same primary key, or a key with the same name, exists.
    @discardableResult public func add<Item: KeychainItem>(_ item: Item) throws -> Item {
        try edit { try $0.add(item) }
    }

    /// Stores an item, in place of the one with the same primary key if there is one, and returns it as stored.
    ///
    /// The value is replaced without being read. Attributes that `item` does not set keep what they had, the access
    /// control included, and so does the persistent reference. It takes the old item's application password, and the
    /// user's presence if it drops that constraint.
    @discardableResult public func upsert<Item: KeychainItem>(_ item: Item) throws -> Item {
        try edit { try $0.upsert(item) }
    }

    /// Changes every item that `query` matches, all or none, and returns how many.
    ///
    /// `change` runs again for an item if the user's presence turns out to be needed, so it should do nothing else.
    ///
    /// - Throws: `notPermitted` if `query` is a whole class; `updateAll` does that.
    @discardableResult public func update<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    {
        try edit { try $0.update(query, allowsWholeClass: false, change) }
    }

    /// Changes every item that `query` matches, even if that is a whole class, and returns how many.
    @discardableResult public func updateAll<Item>(_ query: Query<Item>, _ change: (inout Item) throws -> Void) throws
        -> Int
    {
        try edit { try $0.update(query, allowsWholeClass: true, change) }
    }

    /// Deletes every item that `query` matches, and returns how many.
    ///
    /// A token key that the keychain made is destroyed for good. An adopted one is forgotten, and stays on the token.
    ///
    /// - Throws: `notPermitted` if `query` is a whole class, or would destroy more than one token key.
    @discardableResult public func delete<Item>(_ query: Query<Item>) throws -> Int {
        try edit { try $0.delete(query, reach: .narrow) }
    }

    /// Deletes every item that `query` matches, even a whole class or many token keys, and returns how many.
    @discardableResult public func deleteAll<Item>(_ query: Query<Item>) throws -> Int {
        try edit { try $0.delete(query, reach: .broad) }
    }

    /// Deletes the one key that `query` matches, and destroys it on the token even if it was adopted.
    ///
    /// - Returns: 1, or 0 if nothing matches.
    @discardableResult public func destroy(_ query: Query<PrivateKey>) throws -> Int {
        try edit { try $0.delete(query, reach: .adopted) }
    }

    /// Makes several writes as one: all of them are stored, or none if `body` throws.
    ///
    /// Other writers wait while `body` runs, so it never prompts, and it cannot create token keys. Those that it
    /// deletes are destroyed once it has committed.
    public func transaction<Result>(_ body: (borrowing KeychainTransaction) throws -> Result) throws -> Result {
        try edit { try body(KeychainTransaction(edit: $0)) }
    }
}
