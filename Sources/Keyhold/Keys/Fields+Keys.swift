import FoundationEssentials
import KeyholdPKCS11
import KeyholdStore

// How a record describes a key.
extension Fields {
    /// The fields that follow from the key itself, which no update can change.
    static let keyFacts: [Field] = [
        .keyFamily, .keyBits, .publicKey, .publicKeyHash, .keyUses, .isOnToken, .objectID, .owner, .tokenPresence,
        .tokenAbilities, .isImported,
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

    var tokenPresence: TokenPresence {
        get { TokenPresence(rawValue: UInt8(clamping: self[number: .tokenPresence] ?? 0)) ?? .pinAndTouch }
        set { self[number: .tokenPresence] = UInt64(newValue.rawValue) }
    }

    var tokenAbilities: TokenKeyAbilities {
        TokenKeyAbilities(rawValue: UInt32(truncatingIfNeeded: self[number: .tokenAbilities] ?? 0))
    }

    /// A key on a curve that needs presence must be able to sign, as that is the only use that a token guards.
    var signsOnToken: Bool {
        keyUses.contains(.sign) || (keyType.family == .ellipticCurve && accessControl.needsPresence)
    }

    var tokenUses: TokenKeyUses {
        TokenKeyUses(
            signs: signsOnToken, decrypts: keyUses.contains(.decrypt),
            agrees: !keyUses.isDisjoint(with: [.decrypt, .keyAgreement]))
    }

    /// Whether the item needs presence that it cannot demand by itself.
    var needsPresenceKey: Bool {
        let control = accessControl
        // A touch policy does not stand in for the PIN.
        if control.constraints.contains(.devicePasscode) { return !tokenPresence.needsPIN }
        return control.needsPresence && tokenPresence == .none
    }

    /// How events name the key.
    var keyIdentifier: String? { self[text: .name] ?? self[.publicKeyHash]?.hex }

    func publicKey() throws -> KeyMaterial { try .publicKey(self[.publicKey] ?? [], family: keyType.family) }

    mutating func describe(_ key: KeyMaterial) throws {
        keyType = key.type
        self[.publicKey] = key.publicBytes
        self[.publicKeyHash] = try HashAlgorithm.sha1.digest(of: key.publicBytes)
        if self[.applicationLabel] == nil { self[.applicationLabel] = self[.publicKeyHash] }
    }

    mutating func apply(_ options: KeyOptions, name: String?) throws {
        let possible = KeyUses(of: keyType)
        let uses = options.uses ?? possible
        guard !uses.isEmpty, possible.isSuperset(of: uses) else {
            throw KeychainError(
                .unsupported, "\(keyType) keys can only \(possible.verbs.joined(separator: " and "))",
                nextStep: "ask for one or more of those uses")
        }
        keyUses = uses
        self[text: .name] = name
        self[data: .tag] = options.tag
        self[text: .label] = options.label
        self[text: .accessGroup] = options.accessGroup
        self = overlaid(with: options.fields)
        accessControl = options.accessControl
        if options.requiresTouch { accessControl.constraints.insert(.userPresence) }
    }

    /// Narrows the key's uses to what the token does with it, and throws if that leaves out one of `demanded`.
    mutating func record(_ abilities: TokenKeyAbilities, demanding demanded: KeyUses) throws {
        var working: KeyUses = abilities.canSign ? .sign : []
        if abilities.canDecrypt { working.insert(.decrypt) }
        if abilities.contains(.agreement) { working.formUnion([.decrypt, .keyAgreement]) }
        let missing = (working.isDisjoint(with: keyUses) ? keyUses : demanded).subtracting(working)
        guard missing.isEmpty else {
            throw KeychainError(
                .unsupported, "the token cannot \(missing.verbs.joined(separator: " or ")) with a \(keyType) key",
                nextStep: "choose another type, or make an exportable key (--exportable)")
        }
        keyUses = keyUses.intersection(working)
        self[number: .tokenAbilities] = UInt64(abilities.rawValue)
    }

    /// Describes a key that was found on a token.
    init(foreign info: TokenKeyInfo, publicKey: KeyMaterial) throws {
        self.init([.objectID: info.id])
        recordClass = .privateKey
        try describe(publicKey)
        keyUses = KeyUses(of: publicKey.type)
        isOnToken = true
        tokenPresence = info.presence
        if info.presence != .none { accessControl.constraints = .userPresence }
    }
}
