import KeyholdBase

/// Gets the number of records done, and the number that there should be.
package typealias ProgressHandler = (_ done: Int, _ total: Int) -> Void

/// A pass over every record, one at a time so that memory stays flat, which adds up their digest on the way.
struct RecordWalk {
    /// A row that cannot be trusted. It has `fields` if only its value is damaged.
    struct Casualty {
        let id: Int64
        let fields: Fields?
    }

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

    /// `visit` may replace the row that it is given.
    mutating func run(
        progress: ProgressHandler, onDamage: (Casualty) throws -> Void, visit: (Record, RecordRow) throws -> Void
    ) throws {
        var position = Int64.min
        var done = 0
        while let row = try nextRow(after: &position, onDamage: onDamage) {
            try CallControl.checkpoint()
            done += 1
            if done.isMultiple(of: 256) { progress(done, max(done, expected?.recordCount ?? 0)) }
            guard var record = try unlessDamaged({ try keys.openAttributes(of: row) }) else {
                try onDamage(Casualty(id: row.id, fields: nil))
                continue
            }
            try found.include(record, keys: keys)
            guard let value = try unlessDamaged({ try keys.openValue(of: row, described: record.fields) }) else {
                try onDamage(Casualty(id: row.id, fields: record.fields))
                continue
            }
            record.value = value
            try visit(record, row)
        }
        progress(done, done)
    }

    /// The same, for work that must not carry damage along: it throws unless every record and the digest are right.
    mutating func runVerifying(progress: ProgressHandler, visit: (Record, RecordRow) throws -> Void) throws {
        try run(
            progress: progress, onDamage: { throw KeychainError.damagedStore("record \($0.id) has been changed") },
            visit: visit)
        guard matchesDigest else { throw KeychainError.damagedStore("its records do not add up to its digest") }
    }

    var matchesDigest: Bool { expected?.hasSameRecords(as: found) == true }

    /// Where the file itself is broken, the rows beyond the break can often still be reached by their IDs.
    private func nextRow(after position: inout Int64, onDamage: (Casualty) throws -> Void) throws -> RecordRow? {
        let limit = expected?.writeCount ?? min(max(position, 0), 1 << 62) + 100_000
        var isInBreak = false
        while true {
            if let next = try unlessDamaged({ try backEnd.row(after: position) }), next?.id ?? .max > position {
                position = next?.id ?? position
                return next
            }
            position = max(position, 0)
            if !isInBreak { try onDamage(Casualty(id: position &+ 1, fields: nil)) }
            isInBreak = true
            guard position < limit else { return nil }
            position += 1
        }
    }
}

/// `nil` if `body` finds the store damaged.
func unlessDamaged<Result>(_ body: () throws -> Result) throws -> Result? {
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
    /// Stores a sealed record with its index entries.
    func file(_ row: RecordRow, described fields: Fields, keys: StoreKeys) throws {
        let recordClass = try fields.knownClass()
        try insert(
            row, primaryHash: keys.primaryHash(of: fields, in: recordClass),
            indexHashes: keys.indexHashes(of: fields, in: recordClass))
    }
}
