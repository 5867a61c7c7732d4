import KeyholdBase
import KeyholdCrypto
import Synchronization

/// An unlocked store: records in and out in the clear, and only sealed bytes in the back end.
///
/// In this module a "slot" is always an unlock slot (``Slot``), never a PKCS#11 slot or a PIV slot.
package final class Store: Sendable {
    package let backEnd: any StoreBackEnd
    private let unlocked: Mutex<(keys: StoreKeys, secret: SlotSecret)?>
    private let follower: (any RekeyFollower)?

    /// Fills an empty back end with a new store that `secret` opens.
    package convenience init(creatingIn backEnd: any StoreBackEnd, secret: SlotSecret) throws {
        let keys = try StoreKeys(
            portable: Randomness.secret(count: 32), storeID: Randomness.bytes(count: 16), epoch: 1, for: secret.kind)
        let header = StoreHeader(
            storeID: keys.storeID, epoch: keys.epoch, digest: [], proofs: try keys.seal(proofs: []))
        let slots = [try Slot(wrapping: keys, under: secret).encoded]
        try backEnd.write { try $0.finish(header: header, digest: RecordDigest(), slots: slots, keys: keys) }
        self.init(backEnd, keys: keys, secret: secret)
    }

    /// Opens the expected slot and no other. `nil` if `secret` does not open it.
    package convenience init?(
        _ backEnd: any StoreBackEnd, identity: StoreIdentity, secret: SlotSecret, follower: (any RekeyFollower)? = nil
    ) throws {
        guard let (keys, secret) = try identity.unlock(backEnd, with: secret, follower: follower) else { return nil }
        self.init(backEnd, keys: keys, secret: secret, follower: follower)
        if keys.epoch > identity.epoch { try follow(keys, openedBy: secret) }
    }

    /// Opens whichever slot `secret` fits, the newest first, as recovery must. `nil` if there is none.
    ///
    /// With an `identity`, the store must still be that keychain's, and no older.
    package convenience init?(
        _ backEnd: any StoreBackEnd, throughAnySlotWith secret: SlotSecret, identity: StoreIdentity?
    ) throws {
        let (header, slots) = try backEnd.read(asSnapshot: true) { (try $0.header(), try $0.slots()) }
        for slot in slots.reversed().compactMap(Slot.init(encoded:)) where slot.epoch == header.epoch {
            guard let keys = try slot.keys(opening: secret, storeID: header.storeID) else { continue }
            try identity?.requireLineage(of: header, keys: keys)
            self.init(backEnd, keys: keys, secret: secret)
            return
        }
        return nil
    }

    private init(
        _ backEnd: any StoreBackEnd, keys: StoreKeys, secret: SlotSecret, follower: (any RekeyFollower)? = nil
    ) {
        self.backEnd = backEnd
        self.follower = follower
        unlocked = Mutex((keys, secret))
    }

    /// The identity that leads to the slot in use.
    package var identity: StoreIdentity {
        get throws { try withCurrentKeys(StoreIdentity.init) }
    }

    /// The same store in a back end that it has been copied to.
    package func continued(in backEnd: any StoreBackEnd) throws -> Store {
        try withCurrentKeys { Store(backEnd, keys: $0, secret: try secretInUse()) }
    }

    /// Drops the keys, which wipes them.
    package func close() {
        unlocked.withLock { $0 = nil }
        backEnd.close()
    }

    /// `body` runs again if the store turns out to have been rekeyed, so it must only read.
    package func read<Result>(asSnapshot: Bool = false, _ body: (StoreReader) throws -> Result) throws -> Result {
        try withCurrentKeys { keys in
            try backEnd.read(asSnapshot: asSnapshot) { try body(StoreReader(keys: keys, backEnd: $0)) }
        }
    }

    /// `body` runs once, and what it wrote is durable when this returns.
    package func write<Result>(_ body: (StoreWriter) throws -> Result) throws -> Result {
        try withCurrentKeys { keys in
            try backEnd.write { backEnd in
                let writer = try StoreWriter(keys: keys, backEnd: backEnd)
                let result = try body(writer)
                try writer.finish()
                return result
            }
        }
    }

    /// The slots of a store that is still locked. Nothing about them is authenticated.
    package static func slots(in backEnd: any StoreBackEnd) throws -> [Slot] {
        try backEnd.read(asSnapshot: true) { reader in
            _ = try reader.header()
            return try reader.slots().compactMap(Slot.init(encoded:))
        }
    }

    /// The ID of a store that is still locked. It is not authenticated.
    package static func storeID(of backEnd: any StoreBackEnd) throws -> Bytes {
        try backEnd.read(asSnapshot: true) { try $0.header().storeID }
    }

    /// Rises with each record that anybody adds, changes or deletes.
    package func writeCount() throws -> Int64 {
        try read { reader in
            let header = try reader.backEnd.header()
            guard header.epoch == reader.keys.epoch else { throw StaleEpoch() }
            return try RecordDigest(opening: header, with: reader.keys).writeCount
        }
    }

    package func slots() throws -> [Slot] { try Self.slots(in: backEnd) }

    package var slotEditor: SlotEditor { SlotEditor(store: self) }
    package var copier: StoreCopier { StoreCopier(store: self) }

    package func inspect(progress: ProgressReport, visit: (Record) throws -> Void) throws -> StoreInspection {
        try read(asSnapshot: true) { try StoreInspection($0, progress: progress, visit: visit) }
    }

    /// Whether the move with this mark took effect. Taking the writers' lock settles a commit that is on its way.
    package static func hasMoved(from backEnd: any StoreBackEnd, mark: Int64) throws -> Bool {
        do {
            _ = try backEnd.write { try $0.header() }
            return false
        } catch let error as KeychainError where error == .movedStore(mark: mark) {
            return true
        }
    }

    /// Runs `body` again with the newer keys if it finds that the store has been rekeyed.
    func withCurrentKeys<Result>(_ body: (StoreKeys) throws -> Result) throws -> Result {
        while true {
            guard let (keys, secret) = unlocked.withLock({ $0 }) else { throw KeychainError.closed }
            do {
                return try body(keys)
            } catch is StaleEpoch {
                guard let newer = try StoreIdentity(keys).unlock(backEnd, with: secret, follower: follower),
                    newer.keys.openedSlot != keys.openedSlot
                else {
                    throw KeychainError.damagedStore(
                        "its epoch or its unlock slot has changed, and the slot no longer opens")
                }
                try follow(newer.keys, openedBy: newer.secret)
            }
        }
    }

    package func secretInUse() throws -> SlotSecret {
        guard let secret = unlocked.withLock({ $0?.secret }) else { throw KeychainError.closed }
        return secret
    }

    func follow(_ newer: StoreKeys, openedBy secret: SlotSecret) throws {
        unlocked.withLock { if $0?.keys.epoch ?? .max <= newer.epoch { $0 = (newer, secret) } }
        follower?.didFollow(to: try StoreIdentity(newer), unlockKeyID: secret.unlockKeyID)
    }
}
