import KeyholdPKCS11
import KeyholdStore

/// What a keychain knows of a private key, apart from its secret.
struct KeyRecord: Sendable {
    /// Where a key is on its token, and what the token does with it.
    struct TokenPlace: Sendable {
        /// Unknown until the key exists, on a token that chooses its IDs itself.
        var objectID: Bytes?
        /// The keychain that made the key, and so destroys it when it is deleted.
        var owner: Bytes?
        var presence: TokenPresence = .none
        var abilities: TokenKeyAbilities = []
        var isImported: Bool = false
        /// The host and home that made the key, if copies of that home may share its store.
        var madeAt: String?
        /// Set for a wrapped key, which has no object of its own.
        var wrappingKeyID: Bytes?
    }

    /// The name, tag, label, guards and all else that is not a fact of the key itself, unknown fields included.
    var attributes: Fields
    var type: KeyType
    var uses: KeyUses
    /// `nil` for a key in the store or in memory.
    var token: TokenPlace?
    /// `nil` until the key has been made.
    private(set) var publicBytes: Bytes?
    private(set) var publicKeyHash: Bytes?

    init(_ fields: Fields) {
        attributes = fields.withoutWrapping.removing(Fields.keyFacts)
        (type, uses, publicBytes, publicKeyHash) = (
            fields.keyType, fields.keyUses, fields[.publicKey], fields[.publicKeyHash]
        )
        guard fields.isOnToken else { return }
        token = TokenPlace(
            objectID: fields[.objectID], owner: fields[.owner], presence: fields.tokenPresence,
            abilities: TokenKeyAbilities(rawValue: UInt32(truncatingIfNeeded: fields[number: .tokenAbilities] ?? 0)),
            isImported: fields[flag: .isImported], madeAt: fields[text: .madeAt], wrappingKeyID: fields.wrappingKeyID)
    }

    /// A key that is yet to be made, for every use that its type has.
    init(_ type: KeyType, as recordClass: RecordClass = .privateKey) {
        attributes = Fields()
        attributes.recordClass = recordClass
        self.type = type
        uses = KeyUses(of: type)
    }

    init(_ key: KeyMaterial) throws {
        self.init(key.type)
        try describe(key)
    }

    /// A key that was found on a token.
    init(foreign info: TokenKeyInfo, publicKey: KeyMaterial) throws {
        try self.init(publicKey)
        token = TokenPlace(objectID: info.id, presence: info.presence)
        if info.presence != .none { attributes.accessControl.constraints = .userPresence }
    }

    var fields: Fields {
        var fields = attributes
        (fields.keyType, fields.keyUses, fields[.publicKey], fields[.publicKeyHash]) = (
            type, uses, publicBytes, publicKeyHash
        )
        guard let token else { return fields }
        (fields.isOnToken, fields[.objectID], fields[.owner]) = (true, token.objectID, token.owner)
        fields[number: .tokenPresence] = UInt64(token.presence.rawValue)
        fields[number: .tokenAbilities] = UInt64(token.abilities.rawValue)
        fields[number: .isImported] = token.isImported ? 1 : nil
        fields[text: .madeAt] = token.madeAt
        return fields.wrapped(under: token.wrappingKeyID)
    }

    var isWrapped: Bool { token?.wrappingKeyID != nil }

    var control: AccessControl { attributes.accessControl }

    /// How events name the key.
    var eventName: String? { attributes[text: .name] ?? publicKeyHash?.hex }

    /// What the key is made for on a token. A key on a curve that needs presence must be able to sign, as that is the
    /// only use of it that a token guards.
    var tokenUses: TokenKeyUses {
        TokenKeyUses(
            signs: uses.contains(.sign)
                || (KeyUses(of: type).isSuperset(of: [.sign, .keyAgreement]) && control.needsPresence),
            decrypts: uses.contains(.decrypt), agrees: !uses.isDisjoint(with: [.decrypt, .keyAgreement]))
    }

    func publicKey() throws -> KeyMaterial { try .publicKey(publicBytes ?? [], family: type.family) }

    func key(on token: Token) throws -> TokenKey {
        TokenKey(
            token: token, id: self.token?.objectID ?? [], publicKey: try publicKey(),
            presence: self.token?.presence ?? .none)
    }

    func isSameKey(as other: KeyRecord) -> Bool {
        publicBytes == other.publicBytes && (token == nil) == (other.token == nil)
    }

    /// Whether this was read from that very record, and its guards have not changed since.
    func wasRead(from stored: Fields) -> Bool {
        let guards: [Field] = [.nonce, .accessibility, .constraints, .passwordSalt]
        return publicBytes == stored[.publicKey] && attributes.keeping(guards) == stored.withoutWrapping.keeping(guards)
    }

    mutating func describe(_ key: KeyMaterial) throws {
        (type, publicBytes) = (key.type, key.publicBytes)
        publicKeyHash = try HashAlgorithm.sha1.digest(of: key.publicBytes)
        if attributes[.applicationLabel] == nil { attributes[.applicationLabel] = publicKeyHash }
    }

    mutating func apply(_ options: KeyOptions, name: String?) throws {
        let possible = KeyUses(of: type)
        uses = options.uses ?? possible
        guard !uses.isEmpty, possible.isSuperset(of: uses) else {
            throw KeychainError(
                .unsupported, "\(type) keys can only \(possible.verbs.joined(separator: " and "))",
                nextStep: "ask for one or more of those uses")
        }
        attributes[text: .name] = name
        attributes[data: .tag] = options.tag
        attributes[text: .label] = options.label
        attributes[text: .accessGroup] = options.accessGroup
        attributes = attributes.overlaid(with: options.fields.removing(Fields.keyFacts))
        attributes.accessControl = options.accessControl
        if options.requiresTouch || token?.presence.needsPerson == true {
            attributes.accessControl.constraints.insert(.userPresence)
        }
    }

    /// Narrows the key's uses to what the token does with it, and throws if that leaves out one of `demanded`.
    mutating func narrow(to abilities: TokenKeyAbilities, demanding demanded: KeyUses) throws {
        var working: KeyUses = abilities.canSign ? .sign : []
        if abilities.canDecrypt { working.insert(.decrypt) }
        if abilities.contains(.agreement) { working.formUnion([.decrypt, .keyAgreement]) }
        let missing = (working.isDisjoint(with: uses) ? uses : demanded).subtracting(working)
        guard missing.isEmpty else {
            throw KeychainError(
                .unsupported, "the token cannot \(missing.verbs.joined(separator: " or ")) with a \(type) key",
                nextStep: "choose another type, or make an exportable key (--exportable)")
        }
        uses.formIntersection(working)
        token?.abilities = abilities
    }
}

// The few facts of a key that queries and attributes read straight from its fields.
extension Fields {
    /// The fields that follow from the key itself, which no caller can set.
    static let keyFacts: [Field] = [.keyFamily, .keyBits, .publicKey, .publicKeyHash, .keyUses] + tokenFacts
    static let tokenFacts: [Field] = [
        .isOnToken, .objectID, .owner, .tokenPresence, .tokenAbilities, .isImported, .madeAt, .isWrapped,
        .wrappingKeyID,
    ]

    package var keyType: KeyType {
        get { KeyType(family: KeyType.Family(self[text: .keyFamily] ?? ""), bits: self[integer: .keyBits] ?? 0) }
        set { (self[text: .keyFamily], self[integer: .keyBits]) = (newValue.family.description, newValue.bits) }
    }

    package var keyUses: KeyUses {
        get { KeyUses(rawValue: UInt32(truncatingIfNeeded: self[number: .keyUses] ?? 0)) }
        set { self[number: .keyUses] = UInt64(newValue.rawValue) }
    }

    package var isOnToken: Bool {
        get { self[flag: .isOnToken] }
        set { self[flag: .isOnToken] = newValue }
    }

    /// A value from a later release counts as the strictest.
    fileprivate var tokenPresence: TokenPresence {
        TokenPresence(rawValue: UInt8(clamping: self[number: .tokenPresence] ?? 0)) ?? .pinAndTouch
    }

    /// Whether the item needs presence that it cannot demand by itself.
    var needsPresenceKey: Bool {
        let control = accessControl
        // A touch policy does not stand in for the PIN.
        if control.constraints.contains(.devicePasscode) { return !tokenPresence.needsPIN }
        return control.needsPresence && tokenPresence == .none
    }

    func withKeyFacts(of other: Fields) -> Fields {
        withoutWrapping.removing(Self.keyFacts).overlaid(with: other.keeping(Self.keyFacts))
            .wrapped(under: other.wrappingKeyID)
    }

    /// `nil` unless these are the fields of a wrapped key.
    var wrappingKeyID: Bytes? { self[flag: .isWrapped] ? self[.wrappingKeyID] ?? [] : nil }

    /// Without the marks of a wrapped key, of which one is among the constraints.
    var withoutWrapping: Fields {
        guard self[flag: .isWrapped] else { return self }
        var fields = removing([.isWrapped, .wrappingKeyID])
        fields.accessControl = accessControl
        return fields
    }

    fileprivate func wrapped(under id: Bytes?) -> Fields {
        guard let id else { return self }
        var fields = self
        (fields[flag: .isWrapped], fields[.wrappingKeyID]) = (true, id)
        fields.accessControl = accessControl
        return fields
    }
}

extension StoreReader {
    /// The records of one token key, which may be listed under several names.
    func entries(of key: KeyRecord, withValues: Bool = false) throws -> [Record] {
        try all(
            key.attributes.recordClass ?? .privateKey, where: key.fields.keeping([.publicKeyHash, .isOnToken]),
            withValues: withValues)
    }

    func lists(_ key: KeyRecord) throws -> Bool { try !entries(of: key).isEmpty }
}
