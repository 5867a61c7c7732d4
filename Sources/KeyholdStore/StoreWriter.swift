import KeyholdBase

/// One write transaction. It keeps the indexes and the record digest in step with the records.
package final class StoreWriter {
    package let reader: StoreReader
    let backEnd: any BackEndWriter
    private var header: StoreHeader
    private var digest: RecordDigest
    private var hasChanges: Bool = false

    init(keys: StoreKeys, backEnd: any BackEndWriter) throws {
        header = try backEnd.header(current: keys)
        digest = try RecordDigest(opening: header, with: keys)
        reader = StoreReader(keys: keys, backEnd: backEnd, isInWrite: true)
        self.backEnd = backEnd
        try requireSameSlot(as: keys)
    }

    /// A restore in place gives the slot a new device root within one epoch. What was sealed under the old one from
    /// then on, nobody could open.
    private func requireSameSlot(as keys: StoreKeys) throws {
        guard let opened = keys.openedSlot, keys.checkedSlotsHash.withLock({ $0 }) != digest.slotsHash else { return }
        let stored = try backEnd.slots().first { Slot(encoded: $0)?.id == keys.slotID }
        guard stored ?? opened == opened else { throw StaleEpoch() }
        keys.checkedSlotsHash.withLock { [hash = digest.slotsHash] in $0 = hash }
    }

    /// `nil`, with nothing written, if a record with the same primary key exists.
    package func insert(_ fields: Fields, value: Secret) throws -> Record? {
        guard try reader.duplicate(of: fields, in: fields.knownClass()) == nil else { return nil }
        return try put(reader.keys.seal(id: digest.writeCount + 1, fields: fields, value: value))
    }

    /// `nil`, with nothing written, if another record has the new primary key.
    package func replace(_ old: Record, with fields: Fields, value: Secret) throws -> Record? {
        guard try reader.duplicate(of: fields, in: fields.knownClass())?.id ?? old.id == old.id else { return nil }
        try delete(old)
        return try put(reader.keys.seal(id: old.id, fields: fields, value: value))
    }

    /// Changes fields outside the primary key without opening the value, which may belong to another token.
    package func relabel(_ old: Record, with changes: Fields) throws {
        var sealedValue = Bytes()
        try backEnd.scan(.id(old.id), withValues: true, epoch: reader.keys.epoch) { row in
            _ = try reader.keys.openValue(of: row, described: old.fields)
            sealedValue = row.value ?? []
            return false
        }
        try delete(old)
        _ = try put(reader.keys.seal(id: old.id, fields: old.fields.overlaid(with: changes), sealedValue: sealedValue))
    }

    /// `record` must have been read in this transaction.
    package func delete(_ record: Record) throws {
        try backEnd.delete(
            id: record.id, indexHashes: reader.keys.indexHashes(of: record.fields, in: record.fields.knownClass()))
        try digest.exclude(record, keys: reader.keys)
        countWrite()
    }

    /// Undoes what `body` wrote if it throws, so that the caller may carry on with the transaction.
    package func atomically<Result>(_ body: () throws -> Result) throws -> Result {
        let before = digest
        do {
            return try backEnd.atomically(body)
        } catch {
            digest = before
            throw error
        }
    }

    func finish() throws {
        guard hasChanges else { return }
        header.digest = try digest.sealed(with: reader.keys)
        try backEnd.setHeader(header)
    }

    private func put(_ sealed: (record: Record, row: RecordRow)) throws -> Record {
        try backEnd.file(sealed.row, described: sealed.record.fields, keys: reader.keys)
        try digest.include(sealed.record, keys: reader.keys)
        countWrite()
        return sealed.record
    }

    private func countWrite() {
        digest.writeCount += 1
        hasChanges = true
    }
}
