import KeyholdBase

/// Finds and opens records.
package struct StoreReader {
    package let keys: StoreKeys
    let backEnd: any BackEndReader
    package var isInWrite: Bool = false

    /// Visits the records of a class that meet `conditions`, oldest first, until `visit` returns false.
    ///
    /// - Parameters:
    ///   - id: Narrows the search to one record.
    ///   - isWanted: Passes records over by their attributes, before their values are opened or found damaged.
    ///   - onDamage: Gets the error for each damaged record that the search meets. If it returns, the search goes on.
    package func forEach(
        _ recordClass: RecordClass, where conditions: Fields = Fields(), id: Int64? = nil,
        among isWanted: (Fields) -> Bool = { _ in true }, withValues: Bool,
        onDamage: (KeychainError) throws -> Void = { throw $0 }, visit: (Record) throws -> Bool
    ) throws {
        let index = recordClass.indexes(covering: conditions).first ?? []
        let selection: RowSelection =
            try id.map { .id($0) } ?? .indexHash(keys.indexHash(index, of: conditions, in: recordClass))
        try backEnd.scan(selection, withValues: withValues, epoch: keys.epoch) { row in
            var record: Record
            do {
                record = try keys.openAttributes(of: row)
                // An index entry is not authenticated, so it only suggests a record.
                guard record.fields.recordClass == recordClass, record.fields.satisfies(conditions),
                    isWanted(record.fields)
                else { return true }
                record.value = try keys.openValue(of: row, described: record.fields)
            } catch let error as KeychainError where error.code == .storeDamaged {
                try onDamage(error)
                return true
            }
            return try visit(record)
        }
    }

    package func all(
        _ recordClass: RecordClass, where conditions: Fields = Fields(), id: Int64? = nil,
        among isWanted: (Fields) -> Bool = { _ in true }, withValues: Bool = false
    ) throws -> [Record] {
        var records: [Record] = []
        try forEach(recordClass, where: conditions, id: id, among: isWanted, withValues: withValues) { record in
            records.append(record)
            return true
        }
        return records
    }

    /// The record that has the same primary key as `fields`, without its value.
    package func duplicate(of fields: Fields, in recordClass: RecordClass) throws -> Record? {
        let hash = try keys.primaryHash(of: fields, in: recordClass)
        var found: Record?
        try backEnd.scan(.primaryHash(hash), withValues: false, epoch: keys.epoch) { row in
            found = try keys.openAttributes(of: row)
            return false
        }
        guard let found else { return nil }
        // Were the hash moved to another row, replacing "the duplicate" would overwrite an unrelated item.
        guard found.fields.recordClass == recordClass, try keys.primaryHash(of: found.fields, in: recordClass) == hash
        else {
            throw KeychainError.damagedStore("record \(found.id) is filed under another record's key")
        }
        return found
    }
}
