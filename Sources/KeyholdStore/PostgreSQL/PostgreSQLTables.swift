import KeyholdBase

/// One keychain's rows, and the SQL that reads and writes them. `$1` is always the keychain.
struct PostgreSQLTables: BackEndWriter {
    static let schema: String = """
        CREATE TABLE keyhold_header (
            keychain bigint PRIMARY KEY, format bigint NOT NULL, store_id bytea NOT NULL, epoch bigint NOT NULL,
            digest bytea NOT NULL, proofs bytea NOT NULL);
        CREATE TABLE keyhold_slots (keychain bigint, id bigint, slot bytea NOT NULL, PRIMARY KEY (keychain, id));
        CREATE TABLE keyhold_intents (keychain bigint, id bigint, intent bytea NOT NULL, PRIMARY KEY (keychain, id));
        CREATE TABLE keyhold_records (
            keychain bigint, id bigint, primary_hash bytea NOT NULL, attributes bytea NOT NULL, value bytea NOT NULL,
            PRIMARY KEY (keychain, id), UNIQUE (primary_hash, keychain));
        CREATE TABLE keyhold_lookups (keychain bigint, hash bytea, record bigint, PRIMARY KEY (keychain, hash, record));
        CREATE TABLE keyhold_commits (
            keychain bigint, id bytea, made timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (keychain, id))
        """

    /// The tables of a keychain's contents.
    static let contents: [String] = ["keyhold_slots", "keyhold_intents", "keyhold_records", "keyhold_lookups"]

    /// Index hashes travel end to end in one parameter, so that a record takes one statement however many it has.
    private static let hashes: String =
        "(SELECT substring($3 FROM i FOR 16) AS hash FROM generate_series(1, length($3), 16) i) given"

    let connection: PostgreSQLConnection
    let keychain: Int64

    static var missing: KeychainError {
        KeychainError(
            .storeUnavailable, "the database does not hold this keychain",
            nextStep: "check the URL in the settings, or run `keyhold restore BACKUP --in-place`")
    }

    @discardableResult func run(_ sql: String, _ values: PostgreSQLConnection.Value...) throws -> [PostgreSQLConnection
        .Row]
    {
        try connection.rows(sql, [.integer(keychain)] + values)
    }

    func header() throws -> StoreHeader {
        guard
            let row = try run("SELECT format, store_id, epoch, digest, proofs FROM keyhold_header WHERE keychain = $1")
                .first
        else { throw Self.missing }
        return StoreHeader(
            format: try StoreHeader.require(format: row.integer(0) ?? 0), storeID: row.bytes(1),
            epoch: UInt64(clamping: row.integer(2) ?? 0), digest: row.bytes(3),
            proofs: row.bytes(4))
    }

    func slots() throws -> [Bytes] {
        try run("SELECT slot FROM keyhold_slots WHERE keychain = $1 ORDER BY id").map { $0.bytes(0) }
    }

    func intents() throws -> [(id: Int64, sealed: Bytes)] {
        try run("SELECT id, intent FROM keyhold_intents WHERE keychain = $1").map { ($0.integer(0) ?? 0, $0.bytes(1)) }
    }

    func scan(_ selection: RowSelection, withValues: Bool, epoch: UInt64, visit: (RecordRow) throws -> Bool) throws {
        var limit = 16
        var page = try self.page(selection, withValues: withValues, epoch: epoch, after: .min, limit: limit)
        // A look-up fits in one page, and so in one round trip. More pages must all be of one moment.
        let needsSnapshot = page.count == limit && connection.isIdle
        if needsSnapshot {
            try connection.begin(asSnapshot: true)
            page = try self.page(selection, withValues: withValues, epoch: epoch, after: .min, limit: limit)
        }
        while try page.compactMap(\.row).allSatisfy(visit), page.count == limit, let last = page.last {
            let largest = page.map { ($0.row?.attributes.count ?? 0) + ($0.row?.value?.count ?? 0) }.max() ?? 0
            limit = largest > 1 << 16 ? 4 : min(limit * 4, 256)
            page = try self.page(selection, withValues: withValues, epoch: epoch, after: last.position, limit: limit)
        }
    }

    func row(after id: Int64) throws -> RecordRow? {
        try run(
            "SELECT id, attributes, value FROM keyhold_records WHERE keychain = $1 AND id > $2 ORDER BY id LIMIT 1",
            .integer(id)
        )
        .first.map { RecordRow(id: $0.integer(0) ?? 0, attributes: $0.bytes(1), value: $0.bytes(2)) }
    }

    func forEachRow(after id: Int64, visit: (RecordRow) -> Bool) throws {
        var position = id
        while let row = try row(after: position), visit(row) { position = row.id }
    }

    func isFiled(id: Int64, primaryHash: Bytes, indexHashes: [Bytes]) throws -> Bool {
        let sql = """
            SELECT (SELECT id FROM keyhold_records WHERE primary_hash = $4 AND keychain = $1),
                count((SELECT 1 FROM keyhold_lookups l WHERE l.keychain = $1 AND l.hash = given.hash AND l.record = $2))
            FROM \(Self.hashes)
            """
        let row = try run(sql, .integer(id), .bytes(Bytes(indexHashes.joined())), .bytes(primaryHash)).first
        return row?.integer(0) == id && row?.integer(1) == Int64(indexHashes.count)
    }

    func indexEntryCount() throws -> Int {
        Int(try run("SELECT count(*) FROM keyhold_lookups WHERE keychain = $1").first?.integer(0) ?? 0)
    }

    /// The server's own pages are for its own tools to check, such as `pg_amcheck`.
    func structuralFaults() throws -> [String] { [] }

    func setHeader(_ header: StoreHeader) throws {
        try run(
            "UPDATE keyhold_header SET format = $2, store_id = $3, epoch = $4, digest = $5, proofs = $6 WHERE keychain = $1",
            .integer(header.format), .bytes(header.storeID), .integer(Int64(clamping: header.epoch)),
            .bytes(header.digest), .bytes(header.proofs))
    }

    func markMoved(_ mark: Int64) throws {
        try run("UPDATE keyhold_header SET format = $2 WHERE keychain = $1", .integer(mark))
    }

    func setSlots(_ slots: [Bytes]) throws {
        try run("DELETE FROM keyhold_slots WHERE keychain = $1")
        for (id, slot) in zip(Int64(1)..., slots) {
            try run("INSERT INTO keyhold_slots VALUES ($1, $2, $3)", .integer(id), .bytes(slot))
        }
    }

    func setIntent(id: Int64, sealed: Bytes?) throws {
        try run("DELETE FROM keyhold_intents WHERE keychain = $1 AND id = $2", .integer(id))
        if let sealed { try run("INSERT INTO keyhold_intents VALUES ($1, $2, $3)", .integer(id), .bytes(sealed)) }
    }

    func insert(_ row: RecordRow, primaryHash: Bytes, indexHashes: [Bytes]) throws {
        let sql = """
            WITH record AS (INSERT INTO keyhold_records VALUES ($1, $2, $4, $5, $6))
            INSERT INTO keyhold_lookups SELECT $1, hash, $2 FROM \(Self.hashes) ON CONFLICT DO NOTHING
            """
        try run(
            sql, .integer(row.id), .bytes(Bytes(indexHashes.joined())), .bytes(primaryHash), .bytes(row.attributes),
            .bytes(row.value ?? []))
    }

    func delete(id: Int64, indexHashes: [Bytes]) throws {
        let sql = """
            WITH record AS (DELETE FROM keyhold_records WHERE keychain = $1 AND id = $2)
            DELETE FROM keyhold_lookups WHERE keychain = $1 AND record = $2 AND hash = ANY (ARRAY(SELECT hash FROM \(Self.hashes)))
            """
        try run(sql, .integer(id), .bytes(Bytes(indexHashes.joined())))
    }

    func deleteIndexes() throws { try run("DELETE FROM keyhold_lookups WHERE keychain = $1") }

    func atomically<Result>(_ body: () throws -> Result) throws -> Result {
        try connection.execute("SAVEPOINT step")
        do {
            let result = try body()
            try connection.execute("RELEASE step")
            return result
        } catch {
            // If this fails, the transaction can no longer commit.
            try? connection.execute("ROLLBACK TO step; RELEASE step")
            throw error
        }
    }

    /// An index entry that leads nowhere has a position and no row.
    private func page(_ selection: RowSelection, withValues: Bool, epoch: UInt64, after: Int64, limit: Int) throws -> [(
        position: Int64, row: RecordRow?
    )] {
        let columns = withValues ? "id, attributes, value" : "id, attributes"
        let (source, argument): (String, PostgreSQLConnection.Value) =
            switch selection {
            case .id(let id):
                ("SELECT id AS position, \(columns) FROM keyhold_records WHERE keychain = $1 AND id = $2", .integer(id))
            case .primaryHash(let hash):
                (
                    "SELECT id AS position, \(columns) FROM keyhold_records WHERE primary_hash = $2 AND keychain = $1",
                    .bytes(hash)
                )
            case .indexHash(let hash):
                (
                    """
                    SELECT record AS position, r.* FROM keyhold_lookups l
                    LEFT JOIN LATERAL (SELECT \(columns) FROM keyhold_records WHERE keychain = $1 AND id = l.record LIMIT 1) r ON true
                    WHERE l.keychain = $1 AND hash = $2 AND record > $3 ORDER BY record LIMIT $4
                    """, .bytes(hash)
                )
            }
        // The outer join gives a row with the epoch even when no record matches.
        let sql =
            "SELECT h.format, h.epoch, found.* FROM keyhold_header h LEFT JOIN LATERAL (\(source)) found ON true WHERE h.keychain = $1"
        let rows = try run(sql, argument, .integer(after), .integer(Int64(limit)))
        guard let first = rows.first else { throw Self.missing }
        try StoreHeader.require(format: first.integer(0) ?? 0)
        guard first.integer(1) == Int64(clamping: epoch) else { throw StaleEpoch() }
        let found = rows.compactMap { row in
            row.integer(2).map { position in
                (
                    position: position,
                    row: row.integer(3).map {
                        RecordRow(id: $0, attributes: row.bytes(4), value: withValues ? row.bytes(5) : nil)
                    }
                )
            }
        }
        return found.sorted { $0.position < $1.position }
    }
}
