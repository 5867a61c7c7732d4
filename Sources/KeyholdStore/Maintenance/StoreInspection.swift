import KeyholdBase

/// What a pass over a whole store found.
package struct StoreInspection {
    /// Only the first few are listed, so that a ruined store cannot exhaust the memory.
    private static let listLimit: Int = 100

    /// What the back end says is wrong with its own structure.
    package private(set) var structuralFaults: [String] = []
    /// `fields` are known if only the value is damaged.
    package private(set) var damaged: [(id: Int64, fields: Fields?)] = []
    package private(set) var damagedCount: Int = 0
    /// Records that some look-up would miss.
    package private(set) var unindexedCount: Int = 0
    package private(set) var hasStrayIndexEntries: Bool = false
    package private(set) var recordCount: Int = 0
    /// `nil` if the digest itself is damaged.
    package private(set) var expectedRecordCount: Int?
    package private(set) var matchesDigest: Bool = false
    package private(set) var slotsMatchDigest: Bool = false
    package private(set) var hasDeviceRoot: Bool = false
    package private(set) var hasDamagedProofs: Bool = false
    package private(set) var intentCount: Int = 0
    package private(set) var damagedIntentCount: Int = 0

    /// Checks every record, index entry and slot. `visit` gets each record that is whole.
    init(_ reader: StoreReader, progress: ProgressReport, visit: (Record) throws -> Void) throws {
        let (keys, backEnd) = (reader.keys, reader.backEnd)
        var walk = try RecordWalk(backEnd, keys: keys)
        var entries = 0
        structuralFaults = try unlessDamaged(backEnd.structuralFaults) ?? ["its structure cannot be read"]
        try walk.run(progress: progress) { row in
            damagedCount += 1
            if damaged.count < Self.listLimit { damaged.append(row) }
        } visit: { record, _ in
            let recordClass = try record.fields.knownClass()
            let hashes = try keys.indexHashes(of: record.fields, in: recordClass)
            let primaryHash = try keys.primaryHash(of: record.fields, in: recordClass)
            let isFiled = { try backEnd.isFiled(id: record.id, primaryHash: primaryHash, indexHashes: hashes) }
            if try unlessDamaged(isFiled) != true { unindexedCount += 1 }
            entries += hashes.count
            try visit(record)
        }
        let intents = try unlessDamaged(backEnd.intents) ?? []
        hasStrayIndexEntries = try damagedCount == 0 && unlessDamaged(backEnd.indexEntryCount) ?? 0 > entries
        recordCount = walk.found.recordCount
        expectedRecordCount = walk.expected?.recordCount
        matchesDigest = walk.matchesDigest
        slotsMatchDigest = try walk.expected?.covers(slots: backEnd.slots()) == true
        hasDeviceRoot = keys.hasDeviceRoot
        hasDamagedProofs = try keys.earlierProofs(in: walk.header) == nil
        intentCount = intents.count
        damagedIntentCount = try intents.count { try keys.openFields($0.sealed, as: .intent, $0.id) == nil }
    }
}
