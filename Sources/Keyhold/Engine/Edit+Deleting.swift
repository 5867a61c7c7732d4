import KeyholdPKCS11
import KeyholdStore

extension Edit {
    /// How much a deletion may take.
    enum Reach {
        /// Not a whole class, and at most one token key.
        case narrow
        case broad
        /// One key, which is destroyed even if it was adopted.
        case adopted
    }

    func delete<Item>(_ query: Query<Item>, reach: Reach) throws -> Int {
        guard reach == .broad || !query.coversWholeClass else {
            throw KeychainError.wholeClass(Item.itemClass, instead: "deleteAll")
        }
        let matches = try keychain.matches(of: query, in: reader, withValues: false)
        guard reach != .adopted || matches.count <= 1 else {
            throw KeychainError(
                .ambiguous, "the query matches \(matches.count) keys", nextStep: "narrow it to the one to destroy")
        }
        var deleted = matches.map(\.record)
        for record in deleted { try writer.delete(record) }
        for key in matches.compactMap(\.key) where !deleted.contains(where: { $0.id == key.id }) {
            guard try reader.all(.certificate, where: key.fields.keeping([.publicKeyHash])).isEmpty else { continue }
            try writer.delete(key)
            deleted.append(key)
        }
        try scheduleDestruction(of: deleted.filter(\.fields.isOnToken).map(\.fields), reach: reach)
        return matches.count
    }

    private func scheduleDestruction(of deleted: [Fields], reach: Reach) throws {
        let core = keychain.core
        var doomed: [Bytes: Fields] = [:]
        for var fields in deleted where reach == .adopted || fields[.owner] == core.owner {
            // The key may also be listed under another name or tag, or in another group.
            guard try !reader.listsTokenKey(fields) else {
                guard reach == .adopted else { continue }
                throw KeychainError(
                    .notPermitted, "the keychain lists this key more than once",
                    nextStep: "delete the other entries first")
            }
            fields[.owner] = core.owner
            doomed[fields[.publicKey] ?? []] = fields
        }
        guard reach == .broad || doomed.count <= 1 else {
            throw KeychainError(
                .notPermitted, "the query would destroy \(doomed.count) token keys",
                nextStep: "narrow it, or call deleteAll if you mean that")
        }
        let unchecked = try deleted.filter {
            doomed[$0[.publicKey] ?? []] != nil && !clearance.destructible.contains($0[.publicKey] ?? [])
        }
        .map { (key: try core.tokenKey($0), isAdopted: $0[.owner] != core.owner) }
        if !unchecked.isEmpty, try core.token.needsManagementKey { throw Prerequisite.destructibility(unchecked) }
        for (key, isAdopted) in unchecked {
            try key.checkDestructible(isAdopted: isAdopted, managementKey: core.options.managementKeyAskedOnce())
        }
        for fields in doomed.values {
            let intent = try core.store.makeIntent(.destroy, fields: fields)
            try writer.begin(intent)
            destructions.append(intent)
        }
    }
}

extension StoreReader {
    func entries(ofTokenKey fields: Fields, withValues: Bool = false) throws -> [Record] {
        try all(
            fields.recordClass ?? .privateKey, where: fields.keeping([.publicKeyHash, .isOnToken]),
            withValues: withValues)
    }

    func listsTokenKey(_ fields: Fields) throws -> Bool { try !entries(ofTokenKey: fields).isEmpty }
}
