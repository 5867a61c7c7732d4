import FoundationEssentials
import KeyholdStore

/// One way into a store. Each slot opens it by itself.
public struct UnlockSlot: Hashable, Sendable, Identifiable {
    /// What opens a slot. Later releases may add more.
    public struct Kind: Hashable, Sendable, CustomStringConvertible {
        /// The name on the command line.
        public let description: String

        /// A token's unlock key.
        public static let token: Kind = Kind(description: "token")
        /// A ``RecoveryCode``.
        public static let recoveryCode: Kind = Kind(description: "recovery-code")
        /// A passphrase.
        public static let passphrase: Kind = Kind(description: "passphrase")

        fileprivate static let unknown: Kind = Kind(description: "unknown")
    }

    /// Sixteen hex digits, which stay the same when a rekey keeps the slot.
    public let id: String
    /// What opens it.
    public let kind: Kind
    /// When it was added.
    public let creationDate: Date
    /// Whether this keychain opens with it.
    public let isInUse: Bool

    init(_ slot: Slot, in core: OpenKeychain) {
        let kinds: [Slot.Kind?: Kind] = [.token: .token, .recoveryCode: .recoveryCode, .passphrase: .passphrase]
        id = slot.id.hex
        kind = kinds[slot.kind] ?? .unknown
        creationDate = slot.created
        isInUse = slot.id == core.owner
    }
}

/// The token key that is to unlock a store after a rekey.
public struct NewUnlockKey: Sendable {
    /// The URI of an HMAC or RSA key on the keychain's token. With none, the token makes a key.
    public var uri: String?
    /// The PIV slot for a key that a YubiKey makes. By default it is the first free retired slot.
    public var pivSlot: UInt8?

    /// Describes the key at `uri`, or one that is to be made.
    public init(uri: String? = nil) { self.uri = uri }
}

/// What is presented to open a slot.
public struct SlotCredential: Sendable {
    enum Kind {
        case recoveryCode(RecoveryCode)
        case passphrase(PINSource)
        case token(uri: String, pin: PINSource)
    }

    let kind: Kind

    /// A recovery code.
    public static func recoveryCode(_ code: RecoveryCode) -> SlotCredential {
        SlotCredential(kind: .recoveryCode(code))
    }

    /// A passphrase.
    public static func passphrase(_ source: PINSource) -> SlotCredential { SlotCredential(kind: .passphrase(source)) }

    /// A token that has a slot, such as a spare, with its own PIN.
    public static func token(_ uri: String, pin: PINSource) -> SlotCredential {
        SlotCredential(kind: .token(uri: uri, pin: pin))
    }

    /// The secret, and for a token the login that must stay open while the secret is in use.
    func resolved(against backEnd: any StoreBackEnd, home: Home, options: Keychain.Options) throws -> (
        secret: SlotSecret, enrolment: Enrolment?
    ) {
        switch kind {
        case .recoveryCode(let code): return (code.slotSecret, nil)
        case .passphrase(let source): return (.passphrase(try source.secret(for: .keychainPassphrase)), nil)
        case .token(let uri, let pin):
            let enrolment = try Enrolment(setup: Keychain.Setup(token: uri), pin: pin, home: home, options: options)
            guard let key = try enrolment.login.token.openOwnSlot(in: backEnd, identity: nil)?.key else {
                throw KeychainError.opensNoSlot(.token)
            }
            return (key.secret, enrolment)
        }
    }
}
