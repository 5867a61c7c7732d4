// Other libraries' keys. Each call only hands its key to a `StorableKeyItem`.
extension Keychain {
    /// Stores a NIST key as a key item with this label, which is also its application label.
    public func add(_ key: some X963StorableKey, label: String, accessControl: AccessControl = AccessControl()) throws {
        try store(StorableKeyItem(key, label: label, accessControl: accessControl), replacing: false)
    }

    /// Stores a key as a generic password with this account and no service.
    public func add(_ key: some RawStorableKey, account: String, accessControl: AccessControl = AccessControl()) throws
    {
        try store(StorableKeyItem(raw: key, account: account, accessControl: accessControl), replacing: false)
    }

    /// Stores a symmetric key as a generic password with this account and no service.
    public func add(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl = AccessControl())
        throws
    {
        try store(StorableKeyItem(symmetric: key, account: account, accessControl: accessControl), replacing: false)
    }

    /// Stores a NIST key in place of any of the same type with this label. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some X963StorableKey, label: String, accessControl: AccessControl? = nil) throws {
        try store(StorableKeyItem(key, label: label, accessControl: accessControl), replacing: true)
    }

    /// Stores a key in place of any of the same type with this account. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some RawStorableKey, account: String, accessControl: AccessControl? = nil) throws {
        try store(StorableKeyItem(raw: key, account: account, accessControl: accessControl), replacing: true)
    }

    /// Stores a symmetric key in place of any of the same type with this account. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl? = nil) throws {
        try store(StorableKeyItem(symmetric: key, account: account, accessControl: accessControl), replacing: true)
    }

    /// The NIST key with this label, or `nil`. It throws if the key was stored as another type.
    public func key<Key: X963StorableKey>(_ type: Key.Type, label: String) throws -> Key? {
        let typeName = Key.keychainTypeName
        let bytes = try StorableKeyItem.x963Representation(
            label: label, typeName: typeName, privateKeys: { try all($0) }, publicKeys: { try all($0) })
        return try bytes.map { try Key.rebuilt(from: $0, by: Key.init(x963Representation:)) }
    }

    /// The key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: RawStorableKey>(_ type: Key.Type, account: String) throws -> Key? {
        try first(.storedKey(account))?.key(by: Key.init(rawRepresentation:))
    }

    /// The symmetric key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: SymmetricStorableKey>(_ type: Key.Type, account: String) throws -> Key? {
        try first(.storedKey(account))?.key(by: Key.init(data:))
    }

    /// Deletes the key of this type with this label, and returns whether there was one. Other types are left alone.
    @discardableResult public func remove<Key: X963StorableKey>(_ type: Key.Type, label: String) throws -> Bool {
        try restartableTransaction {
            try StorableKeyItem.remove(label: label, typeName: Key.keychainTypeName, from: $0)
        }
    }

    /// Deletes the key of this type with this account, and returns whether there was one. Other types are left alone.
    @discardableResult public func remove<Key: StorableKey>(_ type: Key.Type, account: String) throws -> Bool {
        try restartableTransaction {
            try StorableKeyItem.remove(account: account, typeName: Key.keychainTypeName, from: $0)
        }
    }

    private func store(_ item: StorableKeyItem, replacing: Bool) throws {
        try restartableTransaction { try item.store(in: $0, replacing: replacing) }
    }
}

extension Keychain {
    /// Stores a NIST key as a key item with this label, which is also its application label.
    public func add(_ key: some X963StorableKey, label: String, accessControl: AccessControl = AccessControl())
        async throws
    {
        try await store(StorableKeyItem(key, label: label, accessControl: accessControl), replacing: false)
    }

    /// Stores a key as a generic password with this account and no service.
    public func add(_ key: some RawStorableKey, account: String, accessControl: AccessControl = AccessControl())
        async throws
    {
        try await store(StorableKeyItem(raw: key, account: account, accessControl: accessControl), replacing: false)
    }

    /// Stores a symmetric key as a generic password with this account and no service.
    public func add(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl = AccessControl())
        async throws
    {
        try await store(
            StorableKeyItem(symmetric: key, account: account, accessControl: accessControl), replacing: false)
    }

    /// Stores a NIST key in place of any of the same type with this label. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some X963StorableKey, label: String, accessControl: AccessControl? = nil) async throws {
        try await store(StorableKeyItem(key, label: label, accessControl: accessControl), replacing: true)
    }

    /// Stores a key in place of any of the same type with this account. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some RawStorableKey, account: String, accessControl: AccessControl? = nil) async throws {
        try await store(StorableKeyItem(raw: key, account: account, accessControl: accessControl), replacing: true)
    }

    /// Stores a symmetric key in place of any of the same type with this account. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl? = nil)
        async throws
    {
        try await store(
            StorableKeyItem(symmetric: key, account: account, accessControl: accessControl), replacing: true)
    }

    /// The NIST key with this label, or `nil`. It throws if the key was stored as another type.
    public func key<Key: X963StorableKey>(_ type: Key.Type, label: String) async throws -> Key? {
        let typeName = Key.keychainTypeName
        let bytes = try await lane(for: .reading).run {
            try StorableKeyItem.x963Representation(
                label: label, typeName: typeName, privateKeys: { try all($0) }, publicKeys: { try all($0) })
        }
        return try bytes.map { try Key.rebuilt(from: $0, by: Key.init(x963Representation:)) }
    }

    /// The key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: RawStorableKey>(_ type: Key.Type, account: String) async throws -> Key? {
        try await first(.storedKey(account))?.key(by: Key.init(rawRepresentation:))
    }

    /// The symmetric key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: SymmetricStorableKey>(_ type: Key.Type, account: String) async throws -> Key? {
        try await first(.storedKey(account))?.key(by: Key.init(data:))
    }

    /// Deletes the key of this type with this label, and returns whether there was one. Other types are left alone.
    @discardableResult public func remove<Key: X963StorableKey>(_ type: Key.Type, label: String) async throws -> Bool {
        let typeName = Key.keychainTypeName
        return try await lane(for: .writing).run {
            try restartableTransaction { try StorableKeyItem.remove(label: label, typeName: typeName, from: $0) }
        }
    }

    /// Deletes the key of this type with this account, and returns whether there was one. Other types are left alone.
    @discardableResult public func remove<Key: StorableKey>(_ type: Key.Type, account: String) async throws -> Bool {
        let typeName = Key.keychainTypeName
        return try await lane(for: .writing).run {
            try restartableTransaction { try StorableKeyItem.remove(account: account, typeName: typeName, from: $0) }
        }
    }

    private func store(_ item: StorableKeyItem, replacing: Bool) async throws {
        try await lane(for: .writing).run { try store(item, replacing: replacing) }
    }
}

extension KeychainTransaction {
    /// Stores a NIST key as a key item with this label, which is also its application label.
    public func add(_ key: some X963StorableKey, label: String, accessControl: AccessControl = AccessControl()) throws {
        try StorableKeyItem(key, label: label, accessControl: accessControl).store(in: self, replacing: false)
    }

    /// Stores a key as a generic password with this account and no service.
    public func add(_ key: some RawStorableKey, account: String, accessControl: AccessControl = AccessControl()) throws
    {
        try StorableKeyItem(raw: key, account: account, accessControl: accessControl).store(in: self, replacing: false)
    }

    /// Stores a symmetric key as a generic password with this account and no service.
    public func add(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl = AccessControl())
        throws
    {
        try StorableKeyItem(symmetric: key, account: account, accessControl: accessControl).store(
            in: self, replacing: false)
    }

    /// Stores a NIST key in place of any of the same type with this label. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some X963StorableKey, label: String, accessControl: AccessControl? = nil) throws {
        try StorableKeyItem(key, label: label, accessControl: accessControl).store(in: self, replacing: true)
    }

    /// Stores a key in place of any of the same type with this account. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some RawStorableKey, account: String, accessControl: AccessControl? = nil) throws {
        try StorableKeyItem(raw: key, account: account, accessControl: accessControl).store(in: self, replacing: true)
    }

    /// Stores a symmetric key in place of any of the same type with this account. With no `accessControl`, it keeps that one's.
    public func upsert(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl? = nil) throws {
        try StorableKeyItem(symmetric: key, account: account, accessControl: accessControl).store(
            in: self, replacing: true)
    }

    /// The NIST key with this label, or `nil`. It throws if the key was stored as another type.
    public func key<Key: X963StorableKey>(_ type: Key.Type, label: String) throws -> Key? {
        let typeName = Key.keychainTypeName
        let bytes = try StorableKeyItem.x963Representation(
            label: label, typeName: typeName, privateKeys: { try all($0) }, publicKeys: { try all($0) })
        return try bytes.map { try Key.rebuilt(from: $0, by: Key.init(x963Representation:)) }
    }

    /// The key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: RawStorableKey>(_ type: Key.Type, account: String) throws -> Key? {
        try first(.storedKey(account))?.key(by: Key.init(rawRepresentation:))
    }

    /// The symmetric key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: SymmetricStorableKey>(_ type: Key.Type, account: String) throws -> Key? {
        try first(.storedKey(account))?.key(by: Key.init(data:))
    }

    /// Deletes the key of this type with this label, and returns whether there was one. Other types are left alone.
    @discardableResult public func remove<Key: X963StorableKey>(_ type: Key.Type, label: String) throws -> Bool {
        try StorableKeyItem.remove(label: label, typeName: Key.keychainTypeName, from: self)
    }

    /// Deletes the key of this type with this account, and returns whether there was one. Other types are left alone.
    @discardableResult public func remove<Key: StorableKey>(_ type: Key.Type, account: String) throws -> Bool {
        try StorableKeyItem.remove(account: account, typeName: Key.keychainTypeName, from: self)
    }
}
