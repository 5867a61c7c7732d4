import KeyholdBase

/// What a pass over a whole store found.
package struct StoreInspection {
    /// Only the first few are listed, so that a ruined store cannot exhaust the memory.
    private static let listLimit: Int = 100

    /// What the back end says is wrong with its own structure.
    package fileprivate(set) var structuralFaults: [String] = []
    /// `fields` are known if only the value is damaged.
    package fileprivate(set) var damaged: [(id: Int64, fields: Fields?)] = []
    package fileprivate(set) var damagedCount: Int = 0
    /// Records that some look-up would miss.
    package fileprivate(set) var unindexedCount: Int = 0
    package fileprivate(set) var hasStrayIndexEntries: Bool = false
    package fileprivate(set) var recordCount: Int = 0
    /// `nil` if the digest itself is damaged.
    package fileprivate(set) var expectedRecordCount: Int?
    package fileprivate(set) var matchesDigest: Bool = false
    package fileprivate(set) var slotsMatchDigest: Bool = false
    package fileprivate(set) var hasDeviceRoot: Bool = false
    package fileprivate(set) var hasDamagedProofs: Bool = false
    package fileprivate(set) var intentCount: Int = 0
    package fileprivate(set) var damagedIntentCount: Int = 0

    fileprivate mutating func add(_ casualty: RecordWalk.Casualty) {
        damagedCount += 1
        if damaged.count < Self.listLimit { damaged.append((casualty.id, casualty.fields)) }
    }
}

extension Store {
    /// Checks every record, index entry and slot as of one moment. `visit` gets each record that is whole.
    package func inspect(progress: ProgressReport, visit: (Record) throws -> Void) throws -> StoreInspection {
        try read(asSnapshot: true) { reader in
            let (keys, backEnd) = (reader.keys, reader.backEnd)
            var walk = try RecordWalk(backEnd, keys: keys)
            var result = StoreInspection()
            var (unindexed, entries) = (0, 0)
            result.structuralFaults = try unlessDamaged(backEnd.structuralFaults) ?? ["its structure cannot be read"]
            try walk.run(progress: progress, onDamage: { result.add($0) }) { record, _ in
                let recordClass = try record.fields.knownClass()
                let hashes = try keys.indexHashes(of: record.fields, in: recordClass)
                let primaryHash = try keys.primaryHash(of: record.fields, in: recordClass)
                if try unlessDamaged({
                    try backEnd.isFiled(id: record.id, primaryHash: primaryHash, indexHashes: hashes)
                }) != true {
                    unindexed += 1
                }
                entries += hashes.count
                try visit(record)
            }
            let intents = try unlessDamaged(backEnd.intents) ?? []
            result.unindexedCount = unindexed
            result.hasStrayIndexEntries =
                try result.damagedCount == 0 && unlessDamaged(backEnd.indexEntryCount) ?? 0 > entries
            result.recordCount = walk.found.recordCount
            result.expectedRecordCount = walk.expected?.recordCount
            result.matchesDigest = walk.matchesDigest
            result.slotsMatchDigest = try walk.expected?.covers(slots: backEnd.slots()) == true
            result.hasDeviceRoot = keys.hasDeviceRoot
            result.hasDamagedProofs = try keys.earlierProofs(in: walk.header) == nil
            result.intentCount = intents.count
            result.damagedIntentCount = try intents.count { try keys.openFields($0.sealed, as: .intent, $0.id) == nil }
            return result
        }
    }

    /// Files every record again. It changes no record, and throws unless all of them are right.
    package func rebuildIndexes(progress: ProgressReport) throws {
        try withCurrentKeys { keys in
            try backEnd.write { writer in
                var walk = try RecordWalk(writer, keys: keys)
                try writer.deleteIndexes()
                try walk.runVerifying(progress: progress) { record, row in
                    try writer.delete(id: record.id, indexHashes: [])
                    try writer.file(row, described: record.fields, keys: keys)
                }
            }
        }
    }
}
