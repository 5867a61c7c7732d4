import KeyholdBase
import KeyholdCrypto

/// What the settings remember of a store, so that whoever can write it cannot swap it or take it back to an old root.
package struct StoreIdentity: Hashable, Sendable {
    package let storeID: Bytes
    package let slotID: Bytes
    package let epoch: UInt64
    package let proofHash: Bytes

    package init(storeID: Bytes, slotID: Bytes, epoch: UInt64, proofHash: Bytes) {
        self.storeID = storeID
        self.slotID = slotID
        self.epoch = epoch
        self.proofHash = proofHash
    }

    package init(_ keys: StoreKeys) throws {
        self.init(
            storeID: keys.storeID, slotID: keys.slotID, epoch: keys.epoch,
            proofHash: try HashAlgorithm.sha256.digest(of: keys.proof))
    }

    /// Opens the expected slot and no other. `nil` if `secret` does not open it.
    ///
    /// If a rekey has given the slot another unlock key, `follower` supplies that key.
    func unlock(_ backEnd: any StoreBackEnd, with secret: SlotSecret, follower: (any RekeyFollower)?) throws -> (
        keys: StoreKeys, secret: SlotSecret
    )? {
        let (header, slots) = try backEnd.read(asSnapshot: true) { (try $0.header(), try $0.slots()) }
        try requireSameStore(header)
        guard let slot = slots.lazy.compactMap(Slot.init(encoded:)).first(where: { $0.id == slotID }),
            slot.epoch == header.epoch
        else {
            throw KeychainError(
                .storeDamaged,
                "the store's slot for this keychain is missing or out of date, as after a rekey that dropped it",
                nextStep: KeychainError.adviceToRenewSlot)
        }
        var secret = secret
        if slot.epoch > epoch, secret.kind == .token, let keyID = slot.unlockKeyID, keyID != secret.unlockKeyID {
            secret = try follower?.secret(ofUnlockKey: keyID) ?? secret
        }
        guard let keys = try slot.keys(opening: secret, storeID: storeID) else { return nil }
        try requireLineage(of: header, keys: keys)
        return (keys, secret)
    }

    /// Whether `store` is this keychain's, and from no earlier than the rekey that this identity knows.
    package func admits(_ store: Store) throws -> Bool {
        try unlessDamaged {
            try store.read(asSnapshot: true) { try requireLineage(of: $0.backEnd.header(), keys: $0.keys) }
        } != nil
    }

    /// The root must be the expected one, or carry its proof among those of the earlier epochs.
    func requireLineage(of header: StoreHeader, keys: StoreKeys) throws {
        try requireSameStore(header)
        var proofs = ByteReader(
            try Bytes(bigEndian: keys.epoch) + keys.proof
                + (keys.epoch == epoch ? [] : keys.earlierProofs(in: header) ?? []))
        while let listed = proofs.integer(UInt64.self), let proof = proofs.bytes(32) {
            if listed == epoch, try HashAlgorithm.sha256.digest(of: proof) == proofHash { return }
        }
        throw Self.mismatch("its root does not descend from the one that the settings know")
    }

    private func requireSameStore(_ header: StoreHeader) throws {
        guard header.storeID == storeID else { throw Self.mismatch("it belongs to another keychain") }
        guard header.epoch >= epoch else { throw Self.mismatch("it is from before the last rekey") }
    }

    private static func mismatch(_ fault: String) -> KeychainError {
        KeychainError(
            .storeDamaged, "the store does not match the settings: \(fault)",
            nextStep: "put this keychain's own, current store back, or run `keyhold restore BACKUP --in-place`")
    }
}

/// Keeps a home's settings in step with the store's rekeys.
package protocol RekeyFollower: Sendable {
    /// What opens a slot that has been given another unlock key. It throws unless the settings expect that key.
    func secret(ofUnlockKey id: Bytes) throws -> SlotSecret
    func didFollow(to identity: StoreIdentity, unlockKeyID: Bytes?)
}

extension KeychainError {
    /// Without the token's own PIN and URI, a recovery would leave for a new token, and strand the keys.
    package static let adviceToRenewSlot: String =
        "run `keyhold recover` with the current recovery code, this token's PIN, and its URI unless it is private"
}
