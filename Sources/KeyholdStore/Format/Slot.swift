import FoundationEssentials
import KeyholdBase
import KeyholdCrypto

/// What opens a slot.
package enum SlotSecret: Sendable {
    /// `sign` gives the unlock key's deterministic signature.
    case token(unlockKeyID: Bytes, sign: @Sendable (Bytes) throws -> Secret)
    /// The random bytes of a recovery code.
    case recoveryCode(Secret)
    case passphrase(Secret)

    package var kind: Slot.Kind {
        switch self {
        case .token: .token
        case .recoveryCode: .recoveryCode
        case .passphrase: .passphrase
        }
    }

    package var unlockKeyID: Bytes? { if case .token(let id, _) = self { id } else { nil } }
}

/// An unlock slot: the store's root keys, wrapped under a key that is never stored. Any one slot opens the store.
package struct Slot: Sendable {
    package enum Kind: UInt64, Sendable {
        case token = 1
        case recoveryCode = 2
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

    init(wrapping keys: StoreKeys, under secret: SlotSecret, created: Date = Date()) throws {
        fields = Fields([.slotID: keys.slotID, .salt: try Randomness.bytes(count: 32)])
        fields[number: .slotKind] = secret.kind.rawValue
        fields[number: .epoch] = keys.epoch
        fields[integer: .created] = Int(exactly: (created.timeIntervalSince1970 * 1e6).rounded())
        fields[.unlockKeyID] = secret.unlockKeyID
        if case .passphrase = secret { fields[number: .scryptCost] = Self.scryptCost }
        let sealer = try sealer(for: secret, storeID: keys.storeID)
        fields[.wrappedRoot] = try sealer?.seal(keys.roots.portable, context: context(.portableRoot, keys.storeID))
        fields[.wrappedDeviceRoot] = try keys.roots.device.flatMap {
            try sealer?.seal($0, context: context(.deviceRoot, keys.storeID))
        }
    }

    package var id: Bytes { fields[.slotID] ?? [] }
    package var kind: Kind? { fields[number: .slotKind].flatMap(Kind.init) }
    package var unlockKeyID: Bytes? { fields[.unlockKeyID] }
    package var created: Date { Date(timeIntervalSince1970: Double(fields[integer: .created] ?? 0) / 1e6) }
    package var epoch: UInt64 { fields[number: .epoch] ?? 0 }
    var encoded: Bytes { fields.encoded }

    /// The slot as a backup holds it. The two roots are wrapped apart so that this needs no secret.
    var withoutDeviceRoot: Slot {
        var copy = self
        copy.fields[.wrappedDeviceRoot] = nil
        return copy
    }

    /// `nil` if `secret` is not this slot's, or the slot has been changed.
    func keys(opening secret: SlotSecret, storeID: Bytes) throws -> StoreKeys? {
        guard kind == secret.kind, secret.unlockKeyID ?? unlockKeyID == unlockKeyID,
            let sealer = try sealer(for: secret, storeID: storeID),
            let portable = try sealer.open(fields[.wrappedRoot] ?? [], context: context(.portableRoot, storeID))
        else { return nil }
        // A damaged device root costs only the values that are sealed under it.
        let device = try fields[.wrappedDeviceRoot].flatMap {
            try sealer.open($0, context: context(.deviceRoot, storeID))
        }
        return try StoreKeys(
            roots: Roots(portable: portable, device: device), storeID: storeID, epoch: epoch, slotID: id,
            opened: (encoded, sealer))
    }

    private func context(_ purpose: StoreKeys.Purpose, _ storeID: Bytes) -> Bytes {
        [purpose.rawValue] + storeID + fields.removing([.wrappedRoot, .wrappedDeviceRoot]).encoded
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
        case .recoveryCode(let bytes):
            material = bytes
        case .passphrase(let passphrase):
            guard let cost = fields[number: .scryptCost], Self.scryptCosts.contains(cost) else { return nil }
            material = try KeyDerivation.scrypt(passphrase, salt: salt, cost: UInt8(cost))
        }
        return try Sealer(key: KeyDerivation.hkdf(material, salt: salt, info: "keyhold slot"))
    }
}

extension StoreKeys {
    /// The keys for a slot of `kind` over `portable`, with a device root of its own if it is a token's.
    convenience init(portable: Secret, storeID: Bytes, epoch: UInt64, slotID: Bytes? = nil, for kind: Slot.Kind) throws
    {
        let roots = Roots(portable: portable, device: kind == .token ? try Randomness.secret(count: 32) : nil)
        try self.init(roots: roots, storeID: storeID, epoch: epoch, slotID: slotID ?? Randomness.bytes(count: 8))
    }
}
