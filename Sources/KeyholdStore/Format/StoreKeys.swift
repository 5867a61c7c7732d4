import KeyholdBase
import KeyholdCrypto
import Synchronization

/// The root keys that an unlock slot holds. Every other key of the store is derived from them.
package struct Roots: Sendable {
    let portable: Secret
    /// The root of `ThisDeviceOnly` values, which only a token's slot has.
    let device: Secret?
}

/// Everything derived from the roots of one epoch.
package final class StoreKeys: Sendable {
    /// What a sealed blob is, so that none can stand in for another.
    enum Purpose: UInt8 {
        case attributes = 1
        case value = 2
        case digest = 3
        case proofs = 4
        case intent = 5
        case portableRoot = 6
        case deviceRoot = 7
        case intentProof = 8
    }

    package let storeID: Bytes
    package let epoch: UInt64
    /// The slot that was opened. It names the device root, and owns the token keys that are made under it.
    package let slotID: Bytes
    let roots: Roots
    let attributes: Sealer
    let values: Sealer
    let deviceValues: Sealer?
    /// The key of the slot that was opened, which the holders of the other slots do not have.
    let slotKey: Sealer?
    /// That slot as it was stored, and the hash of all slots when it was last seen to be there still.
    let openedSlot: Bytes?
    let checkedSlotsHash: Mutex<Bytes?> = Mutex(nil)
    /// Shows knowledge of this epoch's root without giving it away.
    let proof: Bytes
    private let index: KeyedHash
    private let digest: KeyedHash

    init(roots: Roots, storeID: Bytes, epoch: UInt64, slotID: Bytes, opened: (slot: Bytes, key: Sealer)? = nil) throws {
        func key(_ name: String, from root: Secret) throws -> Secret {
            try KeyDerivation.hkdf(root, salt: storeID, info: "keyhold \(name)")
        }
        self.roots = roots
        self.storeID = storeID
        self.epoch = epoch
        self.slotID = slotID
        (openedSlot, slotKey) = (opened?.slot, opened?.key)
        attributes = try Sealer(key: key("attributes", from: roots.portable))
        values = try Sealer(key: key("values", from: roots.portable))
        deviceValues = try roots.device.map { try Sealer(key: key("values", from: $0)) }
        index = try KeyedHash(key: key("index", from: roots.portable))
        digest = try KeyedHash(key: key("digest", from: roots.portable))
        proof = Bytes(copying: try key("proof", from: roots.portable))
    }

    package var hasDeviceRoot: Bool { deviceValues != nil }

    /// `number` is the ID of a record or an intent, or the epoch for what belongs to the header.
    func context(_ purpose: Purpose, _ number: some BinaryInteger) -> Bytes {
        [purpose.rawValue] + storeID + Bytes(bigEndian: UInt64(truncatingIfNeeded: number))
    }

    func seal(_ fields: Fields, as purpose: Purpose, _ number: some BinaryInteger) throws -> Bytes {
        try attributes.seal(Secret(fields.encoded), context: context(purpose, number))
    }

    func openFields(_ sealed: Bytes, as purpose: Purpose, _ number: some BinaryInteger) throws -> Fields? {
        try attributes.open(sealed, context: context(purpose, number)).flatMap { Fields(encoded: Bytes(copying: $0)) }
    }

    /// Each earlier epoch followed by its proof, or `nil` if the list has been changed.
    func earlierProofs(in header: StoreHeader) throws -> Bytes? {
        try attributes.open(header.proofs, context: context(.proofs, epoch)).map(Bytes.init(copying:))
    }

    func seal(proofs: Bytes) throws -> Bytes { try attributes.seal(Secret(proofs), context: context(.proofs, epoch)) }

    func primaryHash(of fields: Fields, in recordClass: RecordClass) throws -> Bytes {
        Bytes(
            try index.hash(of: recordClass.indexInput(recordClass.primaryKey, from: fields, isPrimary: true)).prefix(16)
        )
    }

    func indexHash(_ names: [Field], of fields: Fields, in recordClass: RecordClass) throws -> Bytes {
        Bytes(try index.hash(of: recordClass.indexInput(names, from: fields, isPrimary: false)).prefix(16))
    }

    func indexHashes(of fields: Fields, in recordClass: RecordClass) throws -> [Bytes] {
        try recordClass.indexes(covering: fields).map { try indexHash($0, of: fields, in: recordClass) }
    }

    /// A record's share of the digest. The attributes hold the hash of the value, so this covers both.
    func digestHash(id: Int64, sealedAttributes: Bytes) throws -> Bytes {
        try digest.hash(of: Bytes(bigEndian: id) + sealedAttributes)
    }
}
