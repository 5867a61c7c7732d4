import FoundationEssentials

extension Keychain {
    /// Stores a NIST key as a key item with this application label.
    public func add(_ key: some X963StorableKey, label: String, accessControl: AccessControl = AccessControl()) throws {
        try X963Item(key, label: label, accessControl: accessControl).add(to: self)
    }

    /// Stores a key as a generic password with this account and no service.
    public func add(_ key: some RawStorableKey, account: String, accessControl: AccessControl = AccessControl()) throws
    {
        try add(GenericPassword(key, bytes: key.rawRepresentation, account: account, accessControl: accessControl))
    }

    /// Stores a symmetric key as a generic password with this account and no service.
    public func add(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl = AccessControl())
        throws
    {
        try add(GenericPassword(key, bytes: key, account: account, accessControl: accessControl))
    }

    /// The NIST key with this application label, or `nil`. It throws if the key was stored as another type.
    public func key<Key: X963StorableKey>(_ type: Key.Type, label: String) throws -> Key? {
        try x963Representation(label: label, typeName: Key.keychainTypeName).map {
            try Key.rebuilt(from: $0, by: Key.init(x963Representation:))
        }
    }

    /// The key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: RawStorableKey>(_ type: Key.Type, account: String) throws -> Key? {
        try first(.storedKey(account))?.key(by: Key.init(rawRepresentation:))
    }

    /// The symmetric key with this account, or `nil`. It throws if the key was stored as another type.
    public func key<Key: SymmetricStorableKey>(_ type: Key.Type, account: String) throws -> Key? {
        try first(.storedKey(account))?.key(by: Key.init(data:))
    }

    /// Stores a NIST key as a key item with this application label.
    public func add(_ key: some X963StorableKey, label: String, accessControl: AccessControl = AccessControl())
        async throws
    {
        let item = try X963Item(key, label: label, accessControl: accessControl)
        try await lane(for: .writing).run { try item.add(to: self) }
    }

    /// Stores a key as a generic password with this account and no service.
    public func add(_ key: some RawStorableKey, account: String, accessControl: AccessControl = AccessControl())
        async throws
    {
        try await add(
            GenericPassword(key, bytes: key.rawRepresentation, account: account, accessControl: accessControl))
    }

    /// Stores a symmetric key as a generic password with this account and no service.
    public func add(_ key: some SymmetricStorableKey, account: String, accessControl: AccessControl = AccessControl())
        async throws
    {
        try await add(GenericPassword(key, bytes: key, account: account, accessControl: accessControl))
    }

    /// The NIST key with this application label, or `nil`. It throws if the key was stored as another type.
    public func key<Key: X963StorableKey>(_ type: Key.Type, label: String) async throws -> Key? {
        let typeName = Key.keychainTypeName
        let bytes = try await lane(for: .reading).run {
            try x963Representation(label: label, typeName: typeName)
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

    /// Keys of different sizes may share a label, so the one of the right type is picked.
    private func x963Representation(label: String, typeName: String) throws -> Secret? {
        let privateKeys = try all(.privateKeys.applicationLabel(label))
        if let key = privateKeys.first(where: { $0.attributes.fields[text: .contentType] == typeName }) {
            return try key.export(as: .x963)
        }
        let publicKeys = try all(.publicKeys.applicationLabel(label))
        if let key = publicKeys.first(where: { $0.attributes.fields[text: .contentType] == typeName }) {
            return Secret(key.rawRepresentation)
        }
        guard let other = privateKeys.first?.attributes.fields ?? publicKeys.first?.attributes.fields else {
            return nil
        }
        throw KeychainError.wrongType(other, wanted: typeName)
    }
}

private enum X963Item {
    case privateKey(PrivateKey)
    case publicKey(PublicKey)

    init<Key: X963StorableKey>(_ key: Key, label: String, accessControl: AccessControl) throws {
        func labelled<Item: KeyItem>(_ item: Item) -> Item {
            var item = item
            item.attributes.applicationLabel = Data(label.utf8)
            item.attributes.accessControl = accessControl
            item.attributes.fields[text: .contentType] = Key.keychainTypeName
            return item
        }
        let bytes = Secret(key.x963Representation)
        self =
            try (try? PublicKey(rawRepresentation: bytes, family: .ellipticCurve)).map { .publicKey(labelled($0)) }
            ?? .privateKey(labelled(PrivateKey(rawRepresentation: bytes, family: .ellipticCurve)))
    }

    func add(to keychain: Keychain) throws {
        switch self {
        case .privateKey(let key): try keychain.add(key)
        case .publicKey(let key): try keychain.add(key)
        }
    }
}

extension Query where Item == GenericPassword {
    fileprivate static func storedKey(_ account: String) -> Query { .genericPasswords.service("").account(account) }
}

extension GenericPassword {
    fileprivate init<Key: StorableKey>(
        _ key: Key, bytes: some ContiguousBytes, account: String, accessControl: AccessControl
    ) {
        self.init(account: account, value: Secret(bytes), accessControl: accessControl)
        attributes.fields[text: .contentType] = Key.keychainTypeName
    }

    fileprivate func key<Key: StorableKey>(by make: (Secret) throws -> Key) throws -> Key {
        guard attributes.fields[text: .contentType] == Key.keychainTypeName else {
            throw KeychainError.wrongType(attributes.fields, wanted: Key.keychainTypeName)
        }
        return try Key.rebuilt(from: value, by: make)
    }
}

extension StorableKey {
    /// The other library's error is dropped, since nothing says that it holds no key material.
    fileprivate static func rebuilt(from bytes: Secret, by make: (Secret) throws -> Self) throws -> Self {
        guard let key = try? make(bytes) else {
            throw KeychainError(
                .invalidInput, "the stored bytes are not a valid \(keychainTypeName)",
                nextStep: "check what has changed the item")
        }
        return key
    }
}

extension KeychainError {
    fileprivate static func wrongType(_ fields: Fields, wanted: String) -> KeychainError {
        KeychainError(
            .invalidInput,
            "the item was stored as \(fields[text: .contentType]?.printable ?? "an ordinary item"), not as \(wanted)",
            nextStep: "read it as what it is")
    }
}
