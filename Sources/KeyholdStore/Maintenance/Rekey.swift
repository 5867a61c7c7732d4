import KeyholdBase
import KeyholdCrypto

/// A change of the store's root keys, with the slots that it keeps and drops.
package struct Rekey {
    private let store: Store
    /// The slot in use comes first.
    private let kept: [(slot: Slot, secret: SlotSecret, keys: StoreKeys)]
    package let dropped: [Slot]

    /// Opens the slots to keep, which may take a token or a slow derivation, before any writer is made to wait.
    package init(of store: Store, keeping secrets: [SlotSecret]) throws {
        let (keys, slots) = try store.read(asSnapshot: true) { reader in
            _ = try reader.backEnd.header(current: reader.keys)
            return (reader.keys, try reader.backEnd.slots().compactMap(Slot.init(encoded:)))
        }
        guard let own = slots.first(where: { $0.id == keys.slotID }) else {
            throw KeychainError.damagedStore("its slot for this keychain is gone")
        }
        var kept = [(slot: own, secret: try store.secretInUse(), keys: keys)]
        for secret in secrets {
            // A slot that someone else put there may open, but it holds another root than this store's.
            let opened = try slots.compactMap { slot in
                try slot.keys(opening: secret, storeID: keys.storeID).map { (slot: slot, secret: secret, keys: $0) }
            }
            .filter { $0.keys.proof == keys.proof }
            guard !opened.isEmpty else { throw KeychainError.opensNoSlot(secret.kind) }
            kept += opened.filter { candidate in !kept.contains { $0.slot.id == candidate.slot.id } }
        }
        (self.store, self.kept) = (store, kept)
        dropped = slots.filter { slot in !kept.contains { $0.slot.id == slot.id } }
    }

    /// Replaces the roots and seals everything again, in one transaction. `beforeCommit` can hand out `added`.
    ///
    /// - Parameters:
    ///   - replacement: What is to open the slot in use from now on.
    ///   - seenEpoch: An epoch that the new one must also come after.
    package func run(
        adding added: SlotSecret?, replacement: SlotSecret? = nil, after seenEpoch: UInt64 = 0,
        progress: ProgressReport, beforeCommit: () throws -> Void
    ) throws {
        let old = kept[0].keys
        let portable = try Randomness.secret(count: 32)
        let epoch = max(old.epoch, seenEpoch) + 1
        func renewed(slotID: Bytes?, kind: Slot.Kind) throws -> StoreKeys {
            try StoreKeys(portable: portable, storeID: old.storeID, epoch: epoch, slotID: slotID, for: kind)
        }
        let secrets = [replacement ?? kept[0].secret] + kept.dropFirst().map(\.secret)
        var slots: [Slot] = []
        var renewals: [(old: StoreKeys, new: StoreKeys)] = []
        for (former, secret) in zip(kept, secrets) {
            let slot = try Slot(
                wrapping: renewed(slotID: former.slot.id, kind: secret.kind), under: secret,
                created: former.slot.created)
            // The new keys are taken from the slot, which shows that it opens before anything depends on it.
            guard let keys = try slot.keys(opening: secret, storeID: old.storeID) else {
                throw KeychainError.opensNoSlot(secret.kind)
            }
            slots.append(slot)
            renewals.append((former.keys, keys))
        }
        if let added { slots.append(try Slot(wrapping: renewed(slotID: nil, kind: added.kind), under: added)) }
        let new = renewals[0].new
        try store.backEnd.write { writer in
            let planned = Set(kept.map(\.slot.id) + dropped.map(\.id))
            guard try writer.header().epoch == old.epoch,
                try Set(writer.slots().compactMap { Slot(encoded: $0)?.id }) == planned
            else {
                throw KeychainError(
                    .busy, "another process has just changed the slots", nextStep: "look at them, then try again")
            }
            var walk = try RecordWalk(writer, keys: old)
            var digest = walk.expected?.emptied ?? RecordDigest()
            try writer.deleteIndexes()
            try walk.runVerifying(progress: progress) { record, row in
                // A backup that was put in the store's place has these, and a store must not give a token away.
                guard record.fields.recordClass != .tokenFile else {
                    return try writer.delete(id: record.id, indexHashes: [])
                }
                let device = renewals.first { $0.old.slotID == record.fields[.deviceRoot] }
                let sealed: (record: Record, row: RecordRow)
                if let value = try record.value ?? device?.old.openValue(of: row, described: record.fields) {
                    sealed = try (device?.new ?? new).seal(id: record.id, fields: record.fields, value: value)
                } else if device != nil {
                    // The slot has lost its device root. Under the one that it gets now, the value would seem damaged.
                    sealed = try new.sealWithoutValue(record)
                } else {
                    // A value under a device root that is not at hand stays as it is, for a copy of the old slot to open.
                    sealed = try new.seal(id: record.id, fields: record.fields, sealedValue: row.value ?? [])
                }
                try writer.delete(id: record.id, indexHashes: [])
                try writer.file(sealed.row, described: record.fields, keys: new)
                try digest.include(sealed.record, keys: new)
            }
            for (id, sealed) in try writer.intents() {
                var fields = try old.openFields(sealed, as: .intent, id)
                if let intent = fields,
                    let author = try renewals.first(where: { try $0.old.hasProved(intent: intent, id: id) })
                {
                    fields?[.intentProof] = try author.new.proof(ofIntent: intent, id: id)
                }
                try writer.setIntent(id: id, sealed: fields.map { try new.seal($0, as: .intent, id) })
            }
            guard let proofs = try old.earlierProofs(in: walk.header) else {
                throw KeychainError.damagedStore("its list of earlier roots has been changed")
            }
            var header = walk.header
            header.epoch = new.epoch
            header.proofs = try new.seal(proofs: proofs + Bytes(bigEndian: old.epoch) + old.proof)
            try writer.finish(header: header, digest: digest, slots: slots.map(\.encoded), keys: new)
            try beforeCommit()
        }
        try store.follow(new, openedBy: secrets[0])
    }
}

extension KeychainError {
    package static func opensNoSlot(_ kind: Slot.Kind) -> KeychainError {
        switch kind {
        case .token:
            KeychainError(
                .wrongToken, "the token opens no slot of this store", nextStep: "use a recovery code or a passphrase")
        case .passphrase:
            KeychainError(
                .authenticationFailed, "the passphrase opens no slot of this store", nextStep: "check the passphrase")
        case .recoveryCode:
            KeychainError(
                .authenticationFailed, "the recovery code opens no slot of this store",
                nextStep: "use this keychain's code, as it was when the store was written")
        }
    }
}
