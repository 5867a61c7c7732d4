import KeyholdBase
import KeyholdCrypto

/// What opens a slot.
package enum SlotSecret: Sendable {
    /// `sign` gives the unlock key's deterministic signature.
    case token(unlockKeyID: Bytes, sign: @Sendable (Bytes) throws -> Secret)
    case passphrase(Secret)

    var kind: Slot.Kind {
        switch self {
        case .token: .token
        case .passphrase: .passphrase
        }
    }
}

/// The roots, wrapped under a key that is never stored. Any one slot opens the store.
package struct Slot: Sendable {
    package enum Kind: UInt64, Sendable {
        case token = 1
        case passphrase = 3
    }

    /// 128 MiB. A stored cost may be at most 1 GiB, so that a forged slot cannot exhaust the memory.
    private static let scryptCost: UInt64 = 17
    private static let scryptCosts: ClosedRange<UInt64> = 14...20

    private var fields: Fields

    package init?(encoded: Bytes) {
        guard let fields = Fields(encoded: encoded) else { return nil }
        self.fields = fields
    }

    init(wrapping keys: StoreKeys, under secret: SlotSecret) throws {
        fields = Fields([.slotID: keys.slotID, .salt: try Randomness.bytes(count: 32)])
        fields[number: .slotKind] = secret.kind.rawValue
        fields[number: .epoch] = keys.epoch
        switch secret {
        case .token(let unlockKeyID, _): fields[.unlockKeyID] = unlockKeyID
        case .passphrase: fields[number: .scryptCost] = Self.scryptCost
        }
        let roots = Secret(
            joining: [keys.roots.portable] + (secret.kind == .token ? [keys.roots.device].compactMap { $0 } : []))
        fields[.wrappedRoots] = try sealer(for: secret, storeID: keys.storeID)?.seal(
            roots, context: context(storeID: keys.storeID))
    }

    package var id: Bytes { fields[.slotID] ?? [] }
    package var kind: Kind? { fields[number: .slotKind].flatMap(Kind.init) }
    var epoch: UInt64 { fields[number: .epoch] ?? 0 }
    var encoded: Bytes { fields.encoded }

    /// `nil` if `secret` is not this slot's, or the slot has been changed.
    func keys(opening secret: SlotSecret, storeID: Bytes) throws -> StoreKeys? {
        guard kind == secret.kind, let wrapped = fields[.wrappedRoots],
            let roots = try sealer(for: secret, storeID: storeID)?.open(wrapped, context: context(storeID: storeID))
        else { return nil }
        let device = roots.count == 64 ? roots.slice(32..<64) : nil
        return try StoreKeys(
            roots: Roots(portable: roots.slice(0..<32), device: device), storeID: storeID, epoch: epoch, slotID: id)
    }

    private func context(storeID: Bytes) -> Bytes {
        [StoreKeys.Purpose.slot.rawValue] + storeID + fields.removing([.wrappedRoots]).encoded
    }

    private func sealer(for secret: SlotSecret, storeID: Bytes) throws -> Sealer? {
        let salt = fields[.salt] ?? []
        let material: Secret
        switch secret {
        case .token(_, let sign):
            // Hashing what the store supplies keeps it from choosing what the token signs.
            material = try sign(
                Bytes("keyhold unlock".utf8) + HashAlgorithm.sha256.digest(of: storeID + Bytes(bigEndian: epoch) + salt)
            )
        case .passphrase(let passphrase):
            guard let cost = fields[number: .scryptCost], Self.scryptCosts.contains(cost) else { return nil }
            material = try KeyDerivation.scrypt(passphrase, salt: salt, cost: UInt8(cost))
        }
        return try Sealer(key: KeyDerivation.hkdf(material, salt: salt, info: "keyhold slot"))
    }
}
