import FoundationEssentials

/// Where a private key lives.
public struct KeyLocation: Hashable, Sendable, CustomStringConvertible {
    /// `token`, `wrapped`, `store` or `memory`.
    public let description: String
    /// The value of the field `isOnToken` that a query looks for.
    let code: UInt64

    /// On the token, which it never leaves.
    public static let token: KeyLocation = KeyLocation(description: "token", code: 1)
    /// In the store, encrypted under a key of the token, which alone can use it. It can never be exported, and takes
    /// no room on the token. Deleting it does not revoke its copies in backups.
    public static let wrapped: KeyLocation = KeyLocation(description: "wrapped", code: 1)
    /// Encrypted in the store, from where it can be exported.
    public static let store: KeyLocation = KeyLocation(description: "store", code: 0)
    /// Only in this process, until it is added to a keychain.
    public static let memory: KeyLocation = KeyLocation(description: "memory", code: 2)

    package static let all: [KeyLocation] = [.token, .wrapped, .store, .memory]

    /// Whether only a token can use the key, so that it can never be exported.
    package var needsToken: Bool { self == .token || self == .wrapped }
}

/// What a private key may be used for.
public struct KeyUses: OptionSet, Hashable, Sendable {
    /// The bits, which are stable across releases.
    public let rawValue: UInt32

    /// The uses with these bits.
    public init(rawValue: UInt32) { self.rawValue = rawValue }

    /// Making signatures.
    public static let sign: KeyUses = KeyUses(rawValue: 1 << 0)
    /// Decrypting, with RSA or ECIES.
    public static let decrypt: KeyUses = KeyUses(rawValue: 1 << 1)
    /// Agreeing on secrets, with ECDH or X25519.
    public static let keyAgreement: KeyUses = KeyUses(rawValue: 1 << 2)

    package static let operations: [(use: KeyUses, operation: KeyOperation)] = [
        (.sign, .sign), (.decrypt, .decrypt), (.keyAgreement, .keyAgreement),
    ]

    /// All that keys of this type can do.
    package init(of type: KeyType) {
        self = Self.operations.reduce([]) {
            (try? KeyAlgorithm.preferred(for: $1.operation, with: type)) == nil ? $0 : $0.union($1.use)
        }
    }

    package var verbs: [String] { Self.operations.filter { contains($0.use) }.map(\.operation.description) }

    func allows(_ operation: KeyOperation) -> Bool {
        Self.operations.contains { $0.operation == operation && contains($0.use) }
    }
}

/// The attributes and guards of a key that is to be made or adopted.
public struct KeyOptions: Sendable {
    /// The program's own mark. Several keys may share one.
    public var tag: Data?
    /// A name for people to read.
    public var label: String?
    /// The access group, if not the keychain's first.
    public var accessGroup: String?
    /// What guards the key. A token key's need for presence is fixed when it is made.
    public var accessControl: AccessControl
    /// What the key is for. Each use is tried, and the key is refused if one fails. By default, all that works.
    public var uses: KeyUses?
    /// On a YubiKey, demand a touch for each use. It satisfies `userPresence`, which it implies, without the PIN.
    public var requiresTouch: Bool = false
    /// On a YubiKey, the PIV slot, such as `0x9c`. By default the first free retired slot. It must be empty.
    public var pivSlot: UInt8?
    /// Further attributes, which the record then has from its first write.
    package var fields: Fields = Fields()

    /// Options with a tag that is the UTF-8 of `tag`.
    public init(
        tag: String? = nil, label: String? = nil, accessControl: AccessControl = AccessControl(), uses: KeyUses? = nil
    ) {
        self.tag = tag.map { Data($0.utf8) }
        self.label = label
        self.accessControl = accessControl
        self.uses = uses
    }
}
