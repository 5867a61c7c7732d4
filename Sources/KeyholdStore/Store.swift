import KeyholdBase
import KeyholdCrypto
import Synchronization

/// An unlocked store: records in and out in the clear, and only sealed bytes in the back end.
package final class Store: Sendable {
    let backEnd: any StoreBackEnd
    private let unlocked: Mutex<(keys: StoreKeys, secret: SlotSecret)?>
    private let didFollowRekey: @Sendable (StorePin) -> Void

    /// Fills an empty back end with a new store that `secret` opens.
    package static func create(in backEnd: any StoreBackEnd, secret: SlotSecret) throws -> StorePin {
        let roots = Roots(
            portable: try Randomness.secret(count: 32),
            device: secret.kind == .token ? try Randomness.secret(count: 32) : nil)
        let keys = try StoreKeys(
            roots: roots, storeID: Randomness.bytes(count: 16), epoch: 1, slotID: Randomness.bytes(count: 8))
        let slots = [try Slot(wrapping: keys, under: secret).encoded]
        var digest = RecordDigest()
        try digest.cover(slots: slots)
        let proofs = try keys.attributes.seal("", context: keys.context(.proofs, keys.epoch))
        try backEnd.write { writer in
            try writer.setHeader(
                StoreHeader(storeID: keys.storeID, epoch: keys.epoch, digest: digest.sealed(with: keys), proofs: proofs)
            )
            try writer.setSlots(slots)
        }
        return try StorePin(keys)
    }

    /// `nil` if `secret` does not open the pinned slot. `didFollowRekey` gets each newer pin, for the settings.
    package init?(
        _ backEnd: any StoreBackEnd, pin: StorePin, secret: SlotSecret,
        didFollowRekey: @escaping @Sendable (StorePin) -> Void
    ) throws {
        guard let keys = try pin.unlock(backEnd, with: secret) else { return nil }
        self.backEnd = backEnd
        self.didFollowRekey = didFollowRekey
        unlocked = Mutex((keys, secret))
        if keys.epoch > pin.epoch { didFollowRekey(try StorePin(keys)) }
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

    private func withCurrentKeys<Result>(_ body: (StoreKeys) throws -> Result) throws -> Result {
        while true {
            guard let (keys, secret) = unlocked.withLock({ $0 }) else { throw KeychainError.closed }
            do {
                return try body(keys)
            } catch is StaleEpoch {
                guard let newer = try StorePin(keys).unlock(backEnd, with: secret), newer.epoch > keys.epoch else {
                    throw KeychainError.damagedStore("its epoch has changed, and its unlock slot does not follow")
                }
                unlocked.withLock { $0?.keys = newer }
                didFollowRekey(try StorePin(newer))
            }
        }
    }
}
