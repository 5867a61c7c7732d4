import KeyholdBase

/// One write transaction. It keeps the indexes and the record digest in step with the records.
package final class StoreWriter {
    package let reader: StoreReader
    let backEnd: any BackEndWriter
    private var header: StoreHeader
    private var digest: RecordDigest
    private var hasChanges: Bool = false

    init(keys: StoreKeys, backEnd: any BackEndWriter) throws {
        header = try backEnd.header()
        guard header.epoch == keys.epoch else { throw StaleEpoch() }
        digest = try RecordDigest(opening: header, with: keys)
        reader = StoreReader(keys: keys, backEnd: backEnd)
        self.backEnd = backEnd
    }

    /// `nil`, with nothing written, if a record with the same primary key exists.
    package func insert(_ fields: Fields, value: Secret) throws -> Record? {
        guard try reader.duplicate(of: fields, in: recordClass(of: fields)) == nil else { return nil }
        return try put(id: digest.writeCount + 1, fields: fields, value: value)
    }

    /// `nil`, with nothing written, if another record has the new primary key.
    package func replace(_ old: Record, with fields: Fields, value: Secret) throws -> Record? {
        guard try reader.duplicate(of: fields, in: recordClass(of: fields))?.id ?? old.id == old.id else { return nil }
        try delete(old)
        return try put(id: old.id, fields: fields, value: value)
    }

    /// `record` must have been read in this transaction.
    package func delete(_ record: Record) throws {
        try backEnd.delete(
            id: record.id, indexHashes: reader.keys.indexHashes(of: record.fields, in: recordClass(of: record.fields)))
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

    private func put(id: Int64, fields: Fields, value: Secret) throws -> Record {
        let keys = reader.keys
        let recordClass = try recordClass(of: fields)
        let (record, row) = try keys.seal(id: id, fields: fields, value: value)
        try backEnd.insert(
            row, primaryHash: keys.primaryHash(of: fields, in: recordClass),
            indexHashes: keys.indexHashes(of: fields, in: recordClass))
        try digest.include(record, keys: keys)
        countWrite()
        return record
    }

    private func countWrite() {
        digest.countWrite()
        hasChanges = true
    }

    private func recordClass(of fields: Fields) throws -> RecordClass {
        guard let recordClass = fields.recordClass else {
            throw KeychainError(
                .newerFormat, "the record is of a class that this Keyhold does not know", nextStep: "upgrade Keyhold")
        }
        return recordClass
    }
}
