import FoundationEssentials

/// A ``StorableKey`` as the item that holds it. The item's content type is the key's type name.
enum StorableKeyItem {
    case privateKey(PrivateKey)
    case publicKey(PublicKey)
    case password(GenericPassword)

    init<Key: X963StorableKey>(_ key: Key, label: String, accessControl: AccessControl?) throws {
        func labelled<Item: KeyItem>(_ item: Item) -> Item {
            var item = item
            item.attributes.applicationLabel = Data(label.utf8)
            item.attributes.label = label
            // Left unset, so that an upsert keeps the guards that the old key had.
            item.attributes.fields = item.attributes.fields.removing([.accessibility, .constraints])
            if let accessControl { item.attributes.accessControl = accessControl }
            item.attributes.fields[text: .contentType] = Key.keychainTypeName
            return item
        }
        let bytes = Secret(key.x963Representation)
        self =
            try (try? PublicKey(rawRepresentation: bytes, family: .ellipticCurve)).map { .publicKey(labelled($0)) }
            ?? .privateKey(labelled(PrivateKey(rawRepresentation: bytes, family: .ellipticCurve)))
    }

    init(raw key: some RawStorableKey, account: String, accessControl: AccessControl?) {
        self = .password(
            GenericPassword(key, bytes: key.rawRepresentation, account: account, accessControl: accessControl))
    }

    init(symmetric key: some SymmetricStorableKey, account: String, accessControl: AccessControl?) {
        self = .password(GenericPassword(key, bytes: key, account: account, accessControl: accessControl))
    }

    func store(in transaction: borrowing KeychainTransaction, replacing: Bool) throws {
        // An item of another type is not an older value of this key, and replacing it would lose it.
        func store<Item: KeychainItem>(_ item: Item, inPlaceOf query: Query<Item>) throws {
            guard replacing else { return _ = try transaction.add(item) }
            let typeName = item.attributes.fields[text: .contentType] ?? ""
            if let other = try transaction.attributes(of: query).first(where: { !$0.holds(typeName) }) {
                throw KeychainError.wrongType(other.fields, wanted: typeName).recoded(
                    as: .duplicateItem, nextStep: "store this key under another name, or delete that item first")
            }
            try transaction.upsert(item)
        }
        switch self {
        case .privateKey(let key):
            try store(key, inPlaceOf: .privateKeys.applicationLabel(key.applicationLabel).type(key.type))
        case .publicKey(let key):
            try store(key, inPlaceOf: .publicKeys.applicationLabel(key.applicationLabel).type(key.type))
        case .password(let password): try store(password, inPlaceOf: .storedKey(password.account))
        }
    }

    /// Keys of different sizes may share a label, so the one of the right type is picked.
    static func x963Representation(
        label: String, typeName: String, privateKeys: (Query<PrivateKey>) throws -> [PrivateKey],
        publicKeys: (Query<PublicKey>) throws -> [PublicKey]
    ) throws -> Secret? {
        let privateKeys = try privateKeys(.privateKeys.applicationLabel(label))
        if let key = privateKeys.first(where: { $0.attributes.holds(typeName) }) { return try key.export(as: .x963) }
        let publicKeys = try publicKeys(.publicKeys.applicationLabel(label))
        if let key = publicKeys.first(where: { $0.attributes.holds(typeName) }) { return Secret(key.rawRepresentation) }
        guard let other = privateKeys.first?.attributes.fields ?? publicKeys.first?.attributes.fields else {
            return nil
        }
        throw KeychainError.wrongType(other, wanted: typeName)
    }

    static func remove(label: String, typeName: String, from transaction: borrowing KeychainTransaction) throws -> Bool
    {
        try remove(.privateKeys.applicationLabel(label), typeName: typeName, from: transaction)
            || remove(.publicKeys.applicationLabel(label), typeName: typeName, from: transaction)
    }

    static func remove(account: String, typeName: String, from transaction: borrowing KeychainTransaction) throws
        -> Bool
    { try remove(.storedKey(account), typeName: typeName, from: transaction) }

    /// Deletes only the one that a read would give, since other access groups may have their own.
    private static func remove<Item>(
        _ query: Query<Item>, typeName: String, from transaction: borrowing KeychainTransaction
    )
        throws -> Bool
    {
        guard
            let reference = try transaction.attributes(of: query).first(where: { $0.holds(typeName) })?
                .persistentReference
        else { return false }
        return try transaction.delete(query.persistentReference(reference)) > 0
    }
}

extension ItemAttributes {
    fileprivate func holds(_ typeName: String) -> Bool { fields[text: .contentType] == typeName }
}

extension Query where Item == GenericPassword {
    static func storedKey(_ account: String) -> Query { .genericPasswords.service("").account(account) }
}

extension GenericPassword {
    fileprivate init<Key: StorableKey>(
        _ key: Key, bytes: some ContiguousBytes, account: String, accessControl: AccessControl?
    ) {
        self.init(account: account, value: Secret(bytes), accessControl: accessControl)
        attributes.fields[text: .contentType] = Key.keychainTypeName
    }

    func key<Key: StorableKey>(by make: (Secret) throws -> Key) throws -> Key {
        guard attributes.fields[text: .contentType] == Key.keychainTypeName else {
            throw KeychainError.wrongType(attributes.fields, wanted: Key.keychainTypeName)
        }
        return try Key.rebuilt(from: value, by: make)
    }
}

extension StorableKey {
    /// The other library's error is dropped, since nothing says that it holds no key material.
    static func rebuilt(from bytes: Secret, by make: (Secret) throws -> Self) throws -> Self {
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
