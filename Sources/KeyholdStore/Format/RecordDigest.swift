import KeyholdBase
import KeyholdCrypto

/// A summary of all records and slots, which shows rows that were deleted or put back from an older copy.
///
/// It is stored sealed, because a bare XOR could be put together from older copies.
struct RecordDigest {
    private var fields: Fields = Fields([.accumulator: Bytes(repeating: 0, count: 32)])

    init() {}

    init(opening header: StoreHeader, with keys: StoreKeys) throws {
        guard let fields = try keys.openFields(header.digest, as: .digest, keys.epoch) else {
            throw KeychainError.damagedStore("its record digest has been changed")
        }
        self.fields = fields
    }

    var recordCount: Int { fields[integer: .recordCount] ?? 0 }

    var slotsHash: Bytes? { fields[.slotsHash] }

    /// Raised by each change. A new record takes it as its ID.
    var writeCount: Int64 {
        get { Int64(fields[integer: .writeCount] ?? 0) }
        set { fields[integer: .writeCount] = Int(newValue) }
    }

    /// A digest of no records that goes on counting from here, so that no ID is used twice.
    var emptied: RecordDigest {
        var copy = self
        copy.fields = fields.removing([.recordCount]).overlaid(with: RecordDigest().fields)
        return copy
    }

    func hasSameRecords(as other: RecordDigest) -> Bool {
        fields[.accumulator] == other.fields[.accumulator] && recordCount == other.recordCount
    }

    func covers(slots: [Bytes]) throws -> Bool {
        var other = self
        try other.cover(slots: slots)
        return other.fields == fields
    }

    func sealed(with keys: StoreKeys) throws -> Bytes { try keys.seal(fields, as: .digest, keys.epoch) }

    mutating func include(_ record: Record, keys: StoreKeys) throws { try toggle(record, keys: keys, count: 1) }

    mutating func exclude(_ record: Record, keys: StoreKeys) throws { try toggle(record, keys: keys, count: -1) }

    mutating func cover(slots: [Bytes]) throws {
        let hashes = try slots.map(HashAlgorithm.sha256.digest).sorted { $0.lexicographicallyPrecedes($1) }
        fields[.slotsHash] = try HashAlgorithm.sha256.digest(of: Bytes(hashes.joined()))
    }

    private mutating func toggle(_ record: Record, keys: StoreKeys, count: Int) throws {
        let hash = try keys.digestHash(id: record.id, sealedAttributes: record.sealedAttributes)
        fields[.accumulator] = zip(fields[.accumulator] ?? [], hash).map(^)
        fields[integer: .recordCount] = recordCount + count
    }
}
