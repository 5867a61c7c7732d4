import KeyholdBase

/// Adds and removes unlock slots.
package struct SlotEditor {
    let store: Store

    /// Adds a slot, and returns the identity that leads to it. `beforeCommit` can hand out the slot's secret.
    /// With an `id`, it takes the place of any slot that has it.
    @discardableResult
    package func add(for secret: SlotSecret, id: Bytes? = nil, beforeCommit: () throws -> Void = {}) throws -> (
        slot: Slot, identity: StoreIdentity
    ) {
        try store.withCurrentKeys { keys in
            let own = try StoreKeys(
                portable: keys.roots.portable, storeID: keys.storeID, epoch: keys.epoch, slotID: id, for: secret.kind)
            let slot = try Slot(wrapping: own, under: secret)
            try changeSlots(with: keys) { slots in
                slots = slots.filter { Slot(encoded: $0)?.id != slot.id } + [slot.encoded]
                try beforeCommit()
            }
            return (slot, try StoreIdentity(own))
        }
    }

    /// Takes the slots of another copy of the store in place of its own, and returns whether it could: that copy must
    /// have the same root, and a digest that vouches for them.
    package func takeSlots(of other: Store) throws -> Bool {
        let slots = try unlessDamaged {
            try other.read(asSnapshot: true) { source -> [Bytes]? in
                let slots = try source.backEnd.slots()
                let digest = try RecordDigest(opening: source.backEnd.header(), with: source.keys)
                return try digest.covers(slots: slots) ? slots : nil
            }
        }
        guard let slots = slots ?? nil, try other.identity.proofHash == store.identity.proofHash else { return false }
        try store.withCurrentKeys { keys in try changeSlots(with: keys) { $0 = slots } }
        return true
    }

    package func remove(id: Bytes) throws {
        try store.withCurrentKeys { keys in
            try changeSlots(with: keys) { slots in
                let ids = slots.map { Slot(encoded: $0)?.id }
                guard ids.contains(id) else {
                    throw KeychainError(
                        .itemNotFound, "there is no slot \(id.hex)",
                        nextStep: "run `keyhold slot list` to see the slots")
                }
                // Only the slot in use is known to open, so it is the one that must stay.
                guard id != keys.slotID, ids.contains(keys.slotID) else {
                    throw KeychainError(
                        .notPermitted,
                        ids.count == 1
                            ? "the last slot cannot be removed" : "the slot that this keychain opens with must stay",
                        nextStep: "keep it; `keyhold rekey --new-unlock-key` gives it a new key on the same token")
                }
                slots.removeAll { Slot(encoded: $0)?.id == id }
            }
        }
    }

    /// Works on a damaged store too, since recovery needs that, but updates the digest only if it was right before.
    private func changeSlots(with keys: StoreKeys, _ change: (inout [Bytes]) throws -> Void) throws {
        try store.backEnd.write { writer in
            var header = try writer.header(current: keys)
            let before = try writer.slots()
            var slots = before
            try change(&slots)
            try writer.setSlots(slots)
            guard var digest = try? RecordDigest(opening: header, with: keys), try digest.covers(slots: before) else {
                return
            }
            try digest.cover(slots: slots)
            header.digest = try digest.sealed(with: keys)
            try writer.setHeader(header)
        }
    }
}
