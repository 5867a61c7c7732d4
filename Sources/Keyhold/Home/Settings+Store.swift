import KeyholdStore

extension Settings {
    func storeLocation(in home: Home) -> StoreLocation { StoreLocation(database, in: home) }

    func openBackEnd(in home: Home, options: Keychain.Options) throws -> any StoreBackEnd {
        try storeLocation(in: home).open(isReadOnly: options.isReadOnly, reconnectPatience: options.reconnectTimeout)
    }
}

extension StoreLocation {
    init(_ database: PostgreSQLAddress?, in home: Home) {
        self = database.map(StoreLocation.database) ?? .file(home.storePath)
    }
}

extension PostgreSQLAddress {
    /// A new place in the database that `store` names, or `nil` for the home's SQLite file.
    init?(store: String?) throws {
        guard let store, !["sqlite", "sqlite:"].contains(store.lowercased()) else { return nil }
        try self.init(url: store)
    }
}
