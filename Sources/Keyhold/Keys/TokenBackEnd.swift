import KeyholdPKCS11
import KeyholdStore

/// A key whose bytes only a token ever holds.
protocol TokenBackEnd: KeyBackEnd {}

extension TokenBackEnd {
    func performs(_ algorithm: KeyAlgorithm) -> Bool { record.token?.abilities.allows(algorithm) == true }

    /// Passes the guards that a new record with `fields` could shed, and throws if the key may not have one.
    func requireListable(
        _ key: TokenKey, from listing: KeyListing?, as fields: Fields, by writer: ItemWriter, under policy: AccessPolicy
    ) throws {
        // Whoever could list a token key anew could do so where they may use it.
        try writer.policy.requireOwner(to: "list a token key under other terms")
        try listing?.passGuards(under: policy) { try writer.requirePresence(at: $0, presence(under: policy)) }
        guard try key.token === writer.core.token else {
            throw KeychainError(
                .wrongToken, "the key lives on another token than this keychain's",
                nextStep: "add it to a keychain on that token")
        }
        try TokenKeyLifecycle(core: writer.core).requireUnreserved(key.id, in: writer.store.reader)
        guard key.presence == .none || fields.accessControl.needsPresence else {
            throw KeychainError(
                .unsupported, "the token demands presence for this key, and always will",
                nextStep: "keep that constraint, or make a new key")
        }
        // Its URI, or a copy from before it was guarded, must not give a listed key a second, laxer entry.
        for listed in try writer.store.reader.entries(of: record) where !record.wasRead(from: listed.fields) {
            if listing == nil { try writer.policy.caller.requireAccess(to: listed.fields[text: .accessGroup] ?? "") }
            try writer.passGuards(of: listed, changingTo: fields.accessControl)
        }
        guard try exists() else {
            throw KeychainError(.itemNotFound, "the token no longer holds this key", nextStep: "make a new one")
        }
    }
}
