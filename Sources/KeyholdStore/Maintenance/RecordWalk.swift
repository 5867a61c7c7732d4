import KeyholdBase

/// Gets the number of records done, and the number that there should be.
package typealias ProgressReport = (_ done: Int, _ total: Int) -> Void

/// A pass over every record, one at a time so that memory stays flat, which adds up their digest on the way.
struct RecordWalk {
    /// A row that cannot be trusted. It has `fields` if only its value is damaged.
    typealias DamagedRow = (id: Int64, fields: Fields?)

    /// How many IDs are tried beyond an unreadable part of the file, if the digest cannot tell the highest ID.
    private static let searchLengthWithoutDigest: Int64 = 100_000

    let keys: StoreKeys
    let header: StoreHeader
    /// What the header says. `nil` if that is damaged.
    let expected: RecordDigest?
    private(set) var found: RecordDigest = RecordDigest()
    private let backEnd: any BackEndReader

    init(_ backEnd: any BackEndReader, keys: StoreKeys) throws {
        self.backEnd = backEnd
        self.keys = keys
        header = try backEnd.header(current: keys)
        expected = try? RecordDigest(opening: header, with: keys)
    }

    /// Visits every record that can still be reached, once, however damaged the rest is. `visit` must not change them.
    ///
    /// It reads the rows in their stored order, and trusts only the IDs of those that open: a search from a damaged ID would
    /// pass over whole records.
    mutating func run(
        progress: ProgressReport, onDamage: (DamagedRow) throws -> Void, visit: (Record, RecordRow) throws -> Void
    ) throws {
        var (opened, damaged) = (IDSet(), IDSet())
        var position = Int64.min
        var isInGap = false
        while true {
            var failure: (any Error)?
            let reachedEnd: Void? = try unlessDamaged { [backEnd, keys] in
                try backEnd.forEachRow(after: position) { row in
                    do {
                        guard var record = try unlessDamaged({ try keys.openAttributes(of: row) }) else {
                            if damaged.insert(row.id) { try onDamage((id: row.id, fields: nil)) }
                            return true
                        }
                        guard opened.insert(row.id) else { return true }
                        (position, isInGap) = (max(position, row.id), false)
                        try count(record, progress: progress)
                        if let value = try unlessDamaged({ try keys.openValue(of: row, described: record.fields) }) {
                            record.value = value
                            try visit(record, row)
                        } else {
                            try onDamage((id: row.id, fields: record.fields))
                        }
                    } catch {
                        // Thrown from here, the visitor's error would pass for damage to the file.
                        failure = error
                    }
                    return failure == nil
                }
            }
            if let failure { throw failure }
            guard reachedEnd == nil else { break }
            // This part of the file is unreadable. The rows beyond the gap can often still be reached by their IDs.
            try CallControl.checkpoint()
            position = max(position, 0) + 1
            if !isInGap, damaged.insert(position) { try onDamage((id: position, fields: nil)) }
            isInGap = true
            guard position < expected?.writeCount ?? opened.highest + Self.searchLengthWithoutDigest else { break }
        }
        progress(found.recordCount, found.recordCount)
    }

    /// For work that must not carry damage along: it throws unless every record and the digest are right.
    ///
    /// `visit` may replace the row that it is given.
    mutating func runVerifying(progress: ProgressReport, visit: (Record, RecordRow) throws -> Void) throws {
        var position = Int64.min
        while let row = try backEnd.row(after: position) {
            guard row.id > position else { throw KeychainError.damagedStore("its records are out of order") }
            position = row.id
            var record = try keys.openAttributes(of: row)
            record.value = try keys.openValue(of: row, described: record.fields)
            try count(record, progress: progress)
            try visit(record, row)
        }
        guard matchesDigest else { throw KeychainError.damagedStore("its records do not add up to its digest") }
        progress(found.recordCount, found.recordCount)
    }

    var matchesDigest: Bool { expected?.hasSameRecords(as: found) == true }

    private mutating func count(_ record: Record, progress: ProgressReport) throws {
        try CallControl.checkpoint()
        try found.include(record, keys: keys)
        let done = found.recordCount
        if done.isMultiple(of: 256) { progress(done, max(done, expected?.recordCount ?? 0)) }
    }
}

/// A bit for each ID, since a `Set` of a million would take tens of megabytes.
private struct IDSet {
    private var words: [Int64: UInt64] = [:]
    private(set) var highest: Int64 = 0

    /// False if it was there already.
    mutating func insert(_ id: Int64) -> Bool {
        let (word, bit) = (words[id >> 6] ?? 0, UInt64(1) << (id & 63))
        words[id >> 6] = word | bit
        highest = max(highest, id)
        return word & bit == 0
    }
}

/// `nil` if `body` finds the store damaged.
package func unlessDamaged<Result>(_ body: () throws -> Result) throws -> Result? {
    do {
        return try body()
    } catch let error as KeychainError where error.code == .storeDamaged {
        return nil
    }
}

extension BackEndReader {
    func header(current keys: StoreKeys) throws -> StoreHeader {
        let header = try header()
        guard header.epoch == keys.epoch else { throw StaleEpoch() }
        return header
    }
}

extension BackEndWriter {
    /// Writes the slots, and the header with a digest that covers them.
    func finish(header: StoreHeader, digest: RecordDigest, slots: [Bytes], keys: StoreKeys) throws {
        var (header, digest) = (header, digest)
        try digest.cover(slots: slots)
        header.digest = try digest.sealed(with: keys)
        try setSlots(slots)
        try setHeader(header)
    }

    /// Stores a sealed record with its index entries.
    func file(_ row: RecordRow, described fields: Fields, keys: StoreKeys) throws {
        let recordClass = try fields.knownClass()
        try insert(
            row, primaryHash: keys.primaryHash(of: fields, in: recordClass),
            indexHashes: keys.indexHashes(of: fields, in: recordClass))
    }
}
