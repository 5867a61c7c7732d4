import KeyholdStore

extension Keychain {
    /// Visits what `query` matches among the groups that this keychain sees. A locked match throws: it is not absent.
    func forEachMatch<Item>(
        of query: Query<Item>, in reader: StoreReader, withValues: Bool, skipsGuarded: Bool,
        visit: (Match) throws -> Void
    ) throws {
        let itemClass = Item.itemClass
        let selection = query.selection
        if let group = selection.conditions[text: .accessGroup] { try requireAccess(to: group) }
        var remaining = query.maximumCount
        guard remaining > 0 else { return }
        try reader.forEach(
            itemClass.recordClass, where: selection.conditions, id: selection.recordID, withValues: withValues
        ) { damage in
            guard let onDamagedItem, !reader.isInWrite else { throw damage }
            onDamagedItem(damage)
        } visit: { record in
            try CallControl.checkpoint()
            guard canSee(record) else { return true }
            var match = Match(record: record)
            if itemClass.joinsPrivateKey {
                match.key = try keys(certifiedBy: record, matching: query.keySelection, in: reader).first
                guard match.key != nil else { return true }
            }
            let controls = [record, match.key].compactMap { $0?.fields.accessControl }
            if skipsGuarded, controls.contains(where: \.needsPresence) { return true }
            for control in controls { try requireAccessible(control) }
            try visit(match)
            remaining -= 1
            return remaining > 0
        }
    }

    func matches<Item>(of query: Query<Item>, in reader: StoreReader, withValues: Bool, skipsGuarded: Bool = false)
        throws -> [Match]
    {
        var matches: [Match] = []
        try forEachMatch(of: query, in: reader, withValues: withValues, skipsGuarded: skipsGuarded) {
            matches.append($0)
        }
        return matches
    }

    func count<Item>(_ query: Query<Item>, in reader: StoreReader) throws -> Int {
        var count = 0
        try forEachMatch(of: query, in: reader, withValues: false, skipsGuarded: skipsGuarded) { _ in count += 1 }
        return count
    }

    var skipsGuarded: Bool { authentication.interaction == .skip }

    private func canSee(_ record: Record) -> Bool {
        accessGroups == nil || canAccess(record.fields[text: .accessGroup] ?? "")
    }

    /// A retired key still belongs to its certificates.
    private func keys(certifiedBy certificate: Record, matching selection: Selection, in reader: StoreReader) throws
        -> [Record]
    {
        guard certificate.fields.satisfies(selection.conditions.keeping([.publicKeyHash])) else { return [] }
        let ignored: [Field] = selection == Selection() ? [.isRetired, .synchronizable] : []
        let conditions = selection.conditions.removing(ignored).overlaid(
            with: certificate.fields.keeping([.publicKeyHash]))
        return try reader.all(.privateKey, where: conditions, id: selection.recordID, withValues: true).filter(canSee)
    }
}

extension ItemClass {
    /// Whether turning these matches into items needs a person.
    func readingNeedsPresence(_ matches: [Match]) -> Bool {
        !guardsEachUse && matches.contains { $0.record.fields.accessControl.needsPresence }
    }
}
