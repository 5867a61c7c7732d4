import KeyholdBase

/// The store's tables, and the SQL that reads and writes them.
extension SQLiteConnection: BackEndWriter {
    static let tables: [String] = [
        "CREATE TABLE header (id INTEGER PRIMARY KEY, format INTEGER NOT NULL, store_id BLOB NOT NULL, "
            + "epoch INTEGER NOT NULL, digest BLOB NOT NULL, proofs BLOB NOT NULL)",
        "CREATE TABLE slots (id INTEGER PRIMARY KEY, slot BLOB NOT NULL)",
        "CREATE TABLE intents (id INTEGER PRIMARY KEY, intent BLOB NOT NULL)",
        "CREATE TABLE records (id INTEGER PRIMARY KEY, primary_hash BLOB NOT NULL UNIQUE, "
            + "attributes BLOB NOT NULL, value BLOB NOT NULL)",
        "CREATE TABLE lookups (hash BLOB, record INTEGER, PRIMARY KEY (hash, record)) WITHOUT ROWID",
    ]

    func createTables() throws {
        // The ID spells KHLD, by which `file` and the like can tell what this is.
        try execute("BEGIN; PRAGMA application_id = 0x4B484C44; \(Self.tables.joined(separator: ";")); COMMIT")
    }

    func header() throws -> StoreHeader {
        // A newer format may have other columns, so its number is read by itself.
        let format = try StoreHeader.require(
            format: rows("SELECT format FROM header WHERE id = 1") { $0.integer(0) ?? 0 }.first ?? 0)
        let headers = try rows("SELECT store_id, epoch, digest, proofs FROM header WHERE id = 1") {
            StoreHeader(
                format: format, storeID: $0.blob(0), epoch: UInt64(clamping: $0.integer(1) ?? 0), digest: $0.blob(2),
                proofs: $0.blob(3))
        }
        guard let header = headers.first else { throw KeychainError.damagedStore("it has no header") }
        return header
    }

    func slots() throws -> [Bytes] { try rows("SELECT slot FROM slots ORDER BY id") { $0.blob(0) } }

    func intents() throws -> [(id: Int64, sealed: Bytes)] {
        try rows("SELECT id, intent FROM intents") { ($0.integer(0) ?? 0, $0.blob(1)) }
    }

    func scan(_ selection: RowSelection, withValues: Bool, epoch: UInt64, visit: (RecordRow) throws -> Bool) throws {
        let (statements, argument): (Scan, Value) =
            switch selection {
            case .id(let id): (.byID, .integer(id))
            case .primaryHash(let hash): (.byPrimaryHash, .blob(hash))
            case .indexHash(let hash): (.byIndexHash, .blob(hash))
            }
        var hasHeader = false
        try run(withValues ? statements.withValues : statements.withoutValues, [argument]) { row in
            hasHeader = true
            try StoreHeader.require(format: row.integer(0) ?? 0)
            guard row.integer(1) == Int64(clamping: epoch) else { throw StaleEpoch() }
            guard let id = row.integer(2) else { return true }
            return try visit(RecordRow(id: id, attributes: row.blob(3), value: withValues ? row.blob(4) : nil))
        }
        guard hasHeader else { throw KeychainError.damagedStore("it has no header") }
    }

    func row(after id: Int64) throws -> RecordRow? {
        var first: RecordRow?
        try forEachRow(after: id) { row in
            first = row
            return false
        }
        return first
    }

    func forEachRow(after id: Int64, visit: (RecordRow) -> Bool) throws {
        try run("SELECT id, attributes, value FROM records WHERE id > ? ORDER BY id", [.integer(id)]) {
            visit(RecordRow(id: $0.integer(0) ?? 0, attributes: $0.blob(1), value: $0.blob(2)))
        }
    }

    func isFiled(id: Int64, primaryHash: Bytes, indexHashes: [Bytes]) throws -> Bool {
        try rows("SELECT id FROM records WHERE primary_hash = ?", .blob(primaryHash)) { $0.integer(0) } == [id]
            && indexHashes.allSatisfy { hash in
                try !rows("SELECT 1 FROM lookups WHERE hash = ? AND record = ?", .blob(hash), .integer(id)) { _ in true
                }.isEmpty
            }
    }

    func indexEntryCount() throws -> Int {
        Int(try rows("SELECT count(*) FROM lookups") { $0.integer(0) ?? 0 }.first ?? 0)
    }

    func structuralFaults() throws -> [String] {
        // Tables of another shape can answer the checks rightly and the look-ups wrongly.
        let tables = try rows(
            "SELECT sql FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%' AND name NOT LIKE 'sqlite%'"
        ) { String(decoding: $0.blob(0), as: UTF8.self) }
        let faults = try rows("PRAGMA integrity_check(10)") { String(decoding: $0.blob(0), as: UTF8.self) }.filter {
            $0 != "ok"
        }
        return faults + (Set(Self.tables).isSubset(of: tables) ? [] : ["its tables have been redefined"])
    }

    func markMoved(_ mark: Int64) throws { try change("UPDATE header SET format = ?", .integer(mark)) }

    func deleteIndexes() throws { try change("DELETE FROM lookups") }

    func setHeader(_ header: StoreHeader) throws {
        try change(
            "REPLACE INTO header VALUES (1, ?, ?, ?, ?, ?)", .integer(header.format), .blob(header.storeID),
            .integer(Int64(clamping: header.epoch)), .blob(header.digest), .blob(header.proofs))
    }

    func setSlots(_ slots: [Bytes]) throws {
        try change("DELETE FROM slots")
        for slot in slots { try change("INSERT INTO slots (slot) VALUES (?)", .blob(slot)) }
    }

    func setIntent(id: Int64, sealed: Bytes?) throws {
        guard let sealed else { return try change("DELETE FROM intents WHERE id = ?", .integer(id)) }
        try change("REPLACE INTO intents VALUES (?, ?)", .integer(id), .blob(sealed))
    }

    func insert(_ row: RecordRow, primaryHash: Bytes, indexHashes: [Bytes]) throws {
        try change(
            "INSERT INTO records VALUES (?, ?, ?, ?)", .integer(row.id), .blob(primaryHash), .blob(row.attributes),
            .blob(row.value ?? []))
        for hash in indexHashes {
            try change("INSERT OR IGNORE INTO lookups VALUES (?, ?)", .blob(hash), .integer(row.id))
        }
    }

    func delete(id: Int64, indexHashes: [Bytes]) throws {
        try change("DELETE FROM records WHERE id = ?", .integer(id))
        for hash in indexHashes {
            try change("DELETE FROM lookups WHERE hash = ? AND record = ?", .blob(hash), .integer(id))
        }
    }

    func atomically<Result>(_ body: () throws -> Result) throws -> Result {
        try change("SAVEPOINT step")
        do {
            let result = try body()
            try change("RELEASE step")
            return result
        } catch {
            if isInTransaction, (try? execute("ROLLBACK TO step; RELEASE step")) == nil { try? run("ROLLBACK") }
            throw error
        }
    }

    /// SQLite ends a transaction by itself after some errors. A caller that carried on would then commit piecemeal.
    func change(_ sql: String, _ values: Value...) throws {
        guard isInTransaction else { throw KeychainError.transactionRolledBack }
        try run(sql, values)
    }
}

/// The two statements that select records in one way. Outer joins give a row with the epoch even if none matches.
private struct Scan {
    let withValues: String
    let withoutValues: String

    static let byID: Scan = Scan("LEFT JOIN records r ON r.id = ? WHERE h.id = 1")
    static let byPrimaryHash: Scan = Scan("LEFT JOIN records r ON r.primary_hash = ? WHERE h.id = 1")
    static let byIndexHash: Scan = Scan(
        "LEFT JOIN lookups l ON l.hash = ? LEFT JOIN records r ON r.id = l.record WHERE h.id = 1 ORDER BY l.record")

    private init(_ source: String) {
        withValues = "SELECT h.format, h.epoch, r.id, r.attributes, r.value FROM header h \(source)"
        withoutValues = "SELECT h.format, h.epoch, r.id, r.attributes FROM header h \(source)"
    }
}
