import KeyholdStore

extension Keychain {
    /// The oldest item that `query` matches, or `nil` if there is none. A locked or damaged item throws.
    public func first<Item>(_ query: Query<Item>) throws -> Item? { try all(query.first).first }

    /// The items that `query` matches, oldest first. If any need the user's presence, they are asked once.
    public func all<Item>(_ query: Query<Item>) throws -> [Item] {
        try core.perform(.read) { try items(from: find(query, withValues: true)) }
    }

    /// The attributes of the items that `query` matches, oldest first. It opens no value and never prompts.
    public func attributes<Item>(of query: Query<Item>) throws -> [ItemAttributes<Item>] {
        try core.perform(.read) { try find(query, withValues: false).map { ItemAttributes($0.record, in: self) } }
    }

    /// How many items `query` matches. It opens no value and never prompts.
    public func count<Item>(_ query: Query<Item>) throws -> Int {
        try core.perform(.read) { try core.store.read { try count(query, in: $0) } }
    }

    func find<Item>(_ query: Query<Item>, withValues: Bool) throws -> [Match] {
        try core.store.read { try matches(of: query, in: $0, withValues: withValues, skipsGuarded: skipsGuarded) }
    }

    /// It may prompt, so it runs after the store has been let go.
    func items<Item: KeychainItem>(from matches: [Match]) throws -> [Item] {
        if Item.itemClass.readingNeedsPresence(matches) { try provePresence() }
        return try matches.map { try Item.itemClass.decode($0, self) }
    }
}

extension Query {
    var first: Query { limit(min(maximumCount, 1)) }
}
