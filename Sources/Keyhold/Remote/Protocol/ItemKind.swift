/// A type of item as a message names it, by its class. The keychain's own records have no such type.
struct ItemKind {
    let recordClass: RecordClass
    let noun: String
    /// Throws unless the records make a whole item.
    let check: (FoundItem) throws -> Void
    private let encodeAnew: (FoundItem) throws -> Draft

    init(_ recordClass: RecordClass?, withKey: Bool) throws {
        switch (recordClass, withKey) {
        case (.genericPassword, false): self.init(GenericPassword.itemClass)
        case (.internetPassword, false): self.init(InternetPassword.itemClass)
        case (.certificate, false): self.init(X509Certificate.itemClass)
        case (.certificate, true): self.init(Identity.itemClass, stored: X509Certificate.itemClass)
        case (.privateKey, false): self.init(PrivateKey.itemClass)
        case (.publicKey, false): self.init(PublicKey.itemClass)
        case (.secretKey, false): self.init(SecretKey.itemClass)
        default: throw KeychainError.malformedMessage("it names no class of item")
        }
    }

    /// The kind of a record that is to be stored.
    init(of fields: Fields?, withKey: Bool) throws {
        guard fields?.isAuthorityEntry == true else {
            try self.init(fields?.recordClass, withKey: withKey)
            return
        }
        guard fields?.recordClass == .certificate, !withKey else {
            throw KeychainError.malformedMessage("it names no class of item")
        }
        self.init(AuthorityEntry.itemClass)
    }

    private init<Item>(_ itemClass: ItemClass<Item>) { self.init(itemClass, stored: itemClass) }

    private init<Item, Stored>(_ itemClass: ItemClass<Item>, stored: ItemClass<Stored>) {
        (recordClass, noun) = (itemClass.recordClass, itemClass.noun)
        check = { _ = try itemClass.decode($0) }
        encodeAnew = { try stored.encode(stored.decode($0))[0] }
    }

    /// The record that the typed API would make of this value. So what follows from the value, such as the key that a
    /// certificate belongs to, is never the client's to say.
    func draft(_ fields: Fields, _ value: Secret) throws -> Draft {
        let attributes = StoredAttributes(recordID: 0, fields: fields.removing([.name]), isOwned: false)
        guard let draft = try? encodeAnew(FoundItem(attributes: attributes, value: value)) else {
            throw KeychainError.malformedMessage("its value is no \(noun)")
        }
        return draft
    }
}
