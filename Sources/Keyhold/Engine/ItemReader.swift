import KeyholdStore

/// Finds the records that a caller may see, and opens them as items.
struct ItemReader {
    struct Match {
        let record: Record
        /// For an identity, the record of its key.
        var key: Record?
    }

    let core: OpenKeychain
    let policy: AccessPolicy

    /// A match that is locked throws, since it is not absent.
    ///
    /// A caller may have asked to pass over the items that need the user. A change must never do that, and says so
    /// with `includesGuarded`.
    func matches(of search: Search, in store: StoreReader, withValues: Bool, includesGuarded: Bool = false) throws
        -> [Match]
    {
        var matches: [Match] = []
        try forEachMatch(of: search, in: store, withValues: withValues, includesGuarded: includesGuarded) {
            // At once, so that a search which is refused has not first filled the memory.
            if withValues { try policy.requireReadableValue(of: $0.record.fields) }
            try policy.caller.visitor?.results?.take($0.record.fields.encoded.count + ($0.record.value?.count ?? 0))
            matches.append($0)
        }
        return matches
    }

    func count(_ search: Search, in store: StoreReader) throws -> Int {
        var count = 0
        try forEachMatch(of: search, in: store, withValues: false, includesGuarded: false) { _ in count += 1 }
        return count
    }

    /// `provePresence` runs once, with the values that need the user. A private key's guards wait for each use of it.
    func items(from matches: [Match], withValues: Bool, provePresence: ([Fields]) throws -> Void) throws -> [FoundItem]
    {
        guard withValues else { return matches.map { FoundItem(attributes: attributes(of: $0.record)) } }
        let guarded = matches.map(\.record.fields).filter {
            $0.recordClass != .privateKey && $0.accessControl.needsPresence
        }
        let secrets = matches.lazy.map(\.record.fields).filter(\.holdsSecretValue)
        return try policy.trail.using(secrets.map { LogEntry("read", item: $0) }) {
            if !guarded.isEmpty {
                try provePresence(guarded)
                // The keychain may have been locked while the user thought.
                for match in matches { try policy.requireAccessible(match.record.fields.accessControl) }
            }
            return try matches.map(item)
        }
    }

    /// The caller has seen to the user's presence.
    func item(_ match: Match) throws -> FoundItem {
        var item = FoundItem(attributes: attributes(of: match.record))
        let isKey = match.record.fields.recordClass == .privateKey
        if !isKey { item.value = try ValueGuard(policy: policy).open(match.record) }
        item.key = try (isKey ? match.record : match.key).map {
            (attributes(of: $0), try KeyHandle(listedAs: $0, in: core, for: policy.caller))
        }
        return item
    }

    private func attributes(of record: Record) -> StoredAttributes {
        // Where a key was made names the owner's host and home.
        let fields = policy.isForOtherUser ? record.fields.removing([.madeAt]) : record.fields
        return StoredAttributes(recordID: record.id, fields: fields, isOwned: record.fields[.owner] == core.owner)
    }

    private func forEachMatch(
        of search: Search, in store: StoreReader, withValues: Bool, includesGuarded: Bool, visit: (Match) throws -> Void
    ) throws {
        let selection = search.selection
        if let group = selection.conditions[text: .accessGroup] { try policy.caller.requireAccess(to: group) }
        let skipsGuarded = !includesGuarded && policy.caller.authentication.interaction == .skip
        var remaining = search.limit
        guard remaining > 0, policy.mayFindAnything(under: selection.conditions) else { return }
        // Reading a large value takes long enough to tell another user that it is there, so theirs are read one by one.
        let defersValues = withValues && policy.isForOtherUser && search.recordClass != .privateKey
        let seeksEntries = selection.conditions.isAuthorityEntry
        func isWanted(_ fields: Fields) -> Bool {
            fields.isAuthorityEntry == seeksEntries && (seeksEntries || policy.mayConcern(fields))
        }
        func forEachRecord(id: Int64?, withValues: Bool, visit: (Record) throws -> Bool) throws {
            try store.forEach(
                search.recordClass, where: selection.conditions, id: id, among: isWanted,
                withValues: withValues,
                onDamage: { damage in
                    guard let report = policy.caller.onDamagedItem, !store.isInWrite else { throw damage }
                    report(damage)
                }, visit: visit)
        }
        func consider(_ record: Record) throws -> Bool {
            try CallControl.checkpoint()
            guard try policy.canSee(record.fields, in: store) else { return true }
            var match = Match(record: record)
            if let keySelection = search.keySelection {
                match.key = try key(certifiedBy: record, matching: keySelection, in: store)
                guard match.key != nil else { return true }
            }
            let controls = [record, match.key].compactMap { $0?.fields.accessControl }
            if skipsGuarded, controls.contains(where: \.needsPresence), !policy.isApproved { return true }
            for control in controls { try policy.requireAccessible(control) }
            try visit(match)
            remaining -= 1
            return remaining > 0
        }
        try forEachRecord(id: selection.recordID, withValues: withValues && !defersValues) { record in
            guard defersValues else { return try consider(record) }
            try forEachRecord(id: record.id, withValues: true, visit: consider)
            return remaining > 0
        }
        guard remaining == search.limit, search.takesNoPortAsDefault, selection.conditions.hasDefaultPort else {
            return
        }
        var portless = search
        portless.selection.conditions[integer: .port] = 0
        try forEachMatch(
            of: portless, in: store, withValues: withValues, includesGuarded: includesGuarded, visit: visit)
    }

    private func key(certifiedBy certificate: Record, matching selection: Search.Selection, in store: StoreReader)
        throws -> Record?
    {
        guard certificate.fields.satisfies(selection.conditions.keeping([.publicKeyHash])) else { return nil }
        // Unless the caller says which key they mean, a retired or synchronizable one belongs to its certificates too.
        let ignored: [Field] = selection == Search.Selection() ? [.isRetired, .synchronizable] : []
        let conditions = selection.conditions.removing(ignored).overlaid(
            with: certificate.fields.keeping([.publicKeyHash]))
        return try store.all(
            .privateKey, where: conditions, id: selection.recordID, among: policy.mayConcern, withValues: true
        ).first {
            try policy.canSee($0.fields, in: store)
        }
    }
}
