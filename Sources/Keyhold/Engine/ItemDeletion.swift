import KeyholdStore

/// Deletes what a search matches within one transaction, and notes which token keys are to be destroyed after it.
struct ItemDeletion {
    let count: Int
    private(set) var destructions: [Intent] = []

    init(of search: Search, reach: DeletionReach, by writer: ItemWriter) throws {
        let store = writer.store
        let matches = try writer.reader.matches(of: search, in: store.reader, withValues: false, includesGuarded: true)
        for record in matches.map(\.record) + matches.compactMap(\.key) {
            try writer.policy.require(.write, to: record.fields)
        }
        guard !matches.contains(where: \.record.fields.isAuthorityEntry) else {
            throw KeychainError(
                .notPermitted, "an authority's records are never deleted",
                nextStep: "revoke a certificate that is no longer wanted, or issue one in place of a revoked one")
        }
        guard reach != .adopted || matches.count <= 1 else {
            throw KeychainError(
                .ambiguous, "the query matches \(matches.count) keys", nextStep: "narrow it to the one to destroy")
        }
        if reach == .adopted, writer.policy.caller.visitor != nil {
            // Its refusals would tell of the key's other entries.
            try writer.policy.requireOwner(to: "destroy a key", nextStep: "delete it")
            guard matches.allSatisfy({ $0.record.fields[.owner] == writer.core.owner || !$0.record.fields.isOnToken })
            else {
                throw KeychainError.maintenance("destroying an adopted key")
            }
        }
        count = matches.count
        var deleted = matches.map(\.record)
        for record in deleted { try store.delete(record) }
        // An identity's key goes with its last certificate.
        var seen: Set<Int64> = []
        for key in matches.compactMap(\.key) where seen.insert(key.id).inserted {
            let certificates = try store.reader.all(
                .certificate, where: key.fields.keeping([.publicKeyHash]), among: writer.policy.mayConcern)
            guard certificates.isEmpty else { continue }
            try store.delete(key)
            deleted.append(key)
        }
        for record in deleted { try KeyVersions(in: store.reader).reserveNumber(of: record.fields, with: store) }
        let keys = try Self.keysToDestroy(among: deleted, reach: reach, by: writer)
        let lifecycle = TokenKeyLifecycle(core: writer.core)
        for key in keys { try lifecycle.requireUnreserved(key.token?.objectID ?? [], in: store.reader) }
        let unchecked = keys.filter { !writer.met.destructibility.contains($0.publicBytes ?? []) }
        if !unchecked.isEmpty, try writer.core.token.needsManagementKey {
            throw Prerequisite.destructibility(unchecked)
        }
        try TokenListing.shared { try lifecycle.checkDestructible(unchecked) }
        for var key in keys {
            // Only the owner's intents are finished after a crash, and an adopted key is ours to destroy from now on.
            key.token?.owner = writer.core.owner
            destructions.append(try writer.core.store.makeIntent(.destroy, fields: key.fields))
        }
        for intent in destructions { try store.begin(intent) }
        for record in deleted {
            let isDestroyed = record.fields.isOnToken && keys.contains { $0.publicBytes == record.fields[.publicKey] }
            writer.policy.trail?.stage(LogEntry(isDestroyed ? "destroy-key" : "delete", item: record.fields))
        }
    }

    private static func keysToDestroy(among deleted: [Record], reach: DeletionReach, by writer: ItemWriter) throws
        -> [KeyRecord]
    {
        var keys: [Bytes?: KeyRecord] = [:]
        for key in deleted.map({ KeyRecord($0.fields) }) {
            guard let place = key.token, reach == .adopted || key.isWrapped || place.owner == writer.core.owner else {
                continue
            }
            // The key may also be listed under another name or tag, or in another group.
            if try !writer.store.reader.lists(key) {
                keys[key.publicBytes] = key
            } else if reach == .adopted {
                throw KeychainError(
                    .notPermitted, "the keychain lists this key more than once",
                    nextStep: "delete the other entries first")
            }
        }
        guard reach == .broad || keys.count <= 1 else {
            throw KeychainError(
                .notPermitted, "the query would destroy \(keys.count) token keys",
                nextStep: "narrow it, or call deleteAll if you mean that")
        }
        // A wrapped key is lost with its record, so it counts. But the token has nothing of it to destroy.
        return keys.values.filter { !$0.isWrapped }
    }
}
