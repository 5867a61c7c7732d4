import FoundationEssentials

// Each of these runs its blocking twin on one of Keyhold's own threads. A read that is cancelled or late throws at once.
// A write throws only if it did not commit.
extension Keychain {
    /// Makes a keychain and opens it, without blocking the caller's thread.
    public static func create(
        home: String? = nil, setup: Setup = Setup(), pin: PINSource = .automatic, options: Options = Options()
    ) async throws -> Keychain {
        try await WorkerPool.general.run(.awaitOutcome) {
            try create(home: home, setup: setup, pin: pin, options: options)
        }
    }

    /// Logs in to a keychain's token and unlocks its store, without blocking the caller's thread.
    public static func open(home: String? = nil, pin: PINSource = .automatic, options: Options = Options()) async throws
        -> Keychain
    {
        try await WorkerPool.general.run(.abandon, timeout: options.timeout) {
            try open(home: home, pin: pin, options: options)
        }
    }

    /// Wipes the store's keys and gives up the token's login, once the calls in flight have ended.
    public func close() async {
        // A task of its own, because a cancelled caller still wants the keychain closed.
        let closing = Task { try await WorkerPool.general.run(.awaitOutcome) { core.close() } }
        if case .failure = await closing.result { core.close() }
    }

    /// Ends a ``lock()``, if the PIN is the one that the token accepted.
    public func unlock(pin: PINSource = .automatic) async throws {
        try await changing(on: .general) { try unlock(pin: pin) }
    }

    /// Has the token do real work, and reads the store.
    public func checkHealth() async throws { try await reading(on: core.token.workers) { try checkHealth() } }

    /// Changes the token's PIN.
    public func changePIN(to newPIN: PINSource) async throws {
        try await changing(on: .general) { try changePIN(to: newPIN) }
    }

    /// The oldest item that `query` matches, or `nil` if there is none.
    public func first<Item>(_ query: Query<Item>) async throws -> Item? { try await all(query.first).first }

    /// The items that `query` matches, oldest first.
    public func all<Item>(_ query: Query<Item>) async throws -> [Item] {
        if let unguarded = try await reading({ try allUnlessGuarded(query) }) { return unguarded }
        // Waiting for a person must not take a thread from the other readers.
        return try await reading(on: .general) { try all(query) }
    }

    /// The attributes of the items that `query` matches, oldest first.
    public func attributes<Item>(of query: Query<Item>) async throws -> [ItemAttributes<Item>] {
        try await reading { try attributes(of: query) }
    }

    /// How many items `query` matches.
    public func count<Item>(_ query: Query<Item>) async throws -> Int { try await reading { try count(query) } }

    /// Stores a new item, and returns it as stored.
    @discardableResult public func add<Item: KeychainItem>(_ item: Item) async throws -> Item {
        try await changing { try add(item) }
    }

    /// Stores an item, in place of the one with the same primary key if there is one.
    @discardableResult public func upsert<Item: KeychainItem>(_ item: Item) async throws -> Item {
        try await changing { try upsert(item) }
    }

    /// Changes every item that `query` matches, unless that is a whole class, and returns how many.
    @discardableResult public func update<Item>(
        _ query: Query<Item>, _ change: @escaping @Sendable (inout Item) throws -> Void
    ) async throws -> Int {
        try await changing { try update(query, change) }
    }

    /// Changes every item that `query` matches, and returns how many.
    @discardableResult public func updateAll<Item>(
        _ query: Query<Item>, _ change: @escaping @Sendable (inout Item) throws -> Void
    ) async throws -> Int {
        try await changing { try updateAll(query, change) }
    }

    /// Deletes every item that `query` matches, unless that is a whole class or several token keys.
    @discardableResult public func delete<Item>(_ query: Query<Item>) async throws -> Int {
        try await changing { try delete(query) }
    }

    /// Deletes every item that `query` matches, and returns how many.
    @discardableResult public func deleteAll<Item>(_ query: Query<Item>) async throws -> Int {
        try await changing { try deleteAll(query) }
    }

    /// Deletes the one key that `query` matches, and destroys it on the token even if it was adopted.
    @discardableResult public func destroy(_ query: Query<PrivateKey>) async throws -> Int {
        try await changing { try destroy(query) }
    }

    /// Makes several writes as one. `body` itself is synchronous, because other writers wait for it.
    public func transaction<Result: Sendable>(
        _ body: @escaping @Sendable (borrowing KeychainTransaction) throws -> Result
    ) async throws -> Result {
        try await changing { try transaction(body) }
    }

    /// Makes a key pair and stores it.
    @discardableResult public func createKey(
        named name: String? = nil, type: KeyType = .p256, in location: KeyLocation = .token,
        options: KeyOptions = KeyOptions()
    ) async throws -> PrivateKey {
        try await changing(on: .general) { try createKey(named: name, type: type, in: location, options: options) }
    }

    /// Puts a copy of `key` on the token, and lists it as imported.
    @discardableResult public func importToToken(
        _ key: PrivateKey, named name: String? = nil, options: KeyOptions = KeyOptions()
    )
        async throws -> PrivateKey
    {
        try await changing(on: .general) { try importToToken(key, named: name, options: options) }
    }

    /// Lists a key that another tool made on this keychain's token.
    @discardableResult public func adoptKey(
        at uri: String, named name: String? = nil, options: KeyOptions = KeyOptions()
    ) async throws -> PrivateKey {
        try await changing(on: .general) { try adoptKey(at: uri, named: name, options: options) }
    }

    /// The token key that gave this ``PrivateKey/dataRepresentation``.
    public func key(dataRepresentation: some ContiguousBytes) async throws -> PrivateKey {
        let bytes = Bytes(copying: dataRepresentation)
        return try await reading(on: core.token.workers) { try key(dataRepresentation: bytes) }
    }

    /// `nil` if a person is needed. No event is reported then, since the read has not ended.
    private func allUnlessGuarded<Item>(_ query: Query<Item>) throws -> [Item]? {
        let start = ContinuousClock.now
        let found = Result { try find(query, withValues: true) }
        if case .success(let matches) = found, Item.itemClass.readingNeedsPresence(matches) { return nil }
        var options = core.options
        if let report = options.onEvent {
            options.onEvent = {
                report(
                    KeychainEvent(operation: .read, key: nil, duration: start.duration(to: .now), failure: $0.failure))
            }
        }
        return try options.observing(.read) { try items(from: found.get()) }
    }

    package func reading<Value: Sendable>(on pool: WorkerPool? = nil, _ body: @escaping @Sendable () throws -> Value)
        async throws -> Value
    {
        try await (pool ?? core.readers).run(.abandon, timeout: core.options.timeout, body)
    }

    package func changing<Value: Sendable>(on pool: WorkerPool? = nil, _ body: @escaping @Sendable () throws -> Value)
        async throws -> Value
    {
        try await (pool ?? core.writers).run(.awaitOutcome, timeout: core.options.timeout, body)
    }
}
