import KeyholdBase
import KeyholdCrypto

/// What the settings remember of a store, so that whoever can write it cannot swap it or take it back to an old root.
package struct StorePin: Hashable, Sendable {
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

    /// Opens the pinned slot and no other. `nil` if `secret` does not open it.
    func unlock(_ backEnd: any StoreBackEnd, with secret: SlotSecret) throws -> StoreKeys? {
        let (header, slots) = try backEnd.read(asSnapshot: true) { (try $0.header(), try $0.slots()) }
        guard header.storeID == storeID else { throw Self.mismatch("it belongs to another keychain") }
        guard header.epoch >= epoch else { throw Self.mismatch("it is from before the last rekey") }
        guard let slot = slots.lazy.compactMap(Slot.init(encoded:)).first(where: { $0.id == slotID }),
            slot.epoch == header.epoch
        else {
            throw Self.mismatch("its unlock slot for this keychain is missing or out of date")
        }
        guard let keys = try slot.keys(opening: secret, storeID: storeID) else { return nil }
        guard let proof = try keys.epoch == epoch ? keys.proof : earlierProof(in: header, keys: keys),
            try HashAlgorithm.sha256.digest(of: proof) == proofHash
        else { throw Self.mismatch("its root does not descend from the one that the settings know") }
        return keys
    }

    /// The header lists each earlier epoch with its proof.
    private func earlierProof(in header: StoreHeader, keys: StoreKeys) throws -> Bytes? {
        guard let proofs = try keys.attributes.open(header.proofs, context: keys.context(.proofs, keys.epoch)) else {
            return nil
        }
        var reader = ByteReader(Bytes(copying: proofs))
        while let listed = reader.integer(UInt64.self), let proof = reader.bytes(32) {
            if listed == epoch { return proof }
        }
        return nil
    }

    private static func mismatch(_ fault: String) -> KeychainError {
        KeychainError(
            .storeDamaged, "the store does not match the settings: \(fault)",
            nextStep: "put this keychain's own, current store back")
    }
}
