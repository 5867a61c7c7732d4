import KeyholdBase
import KeyholdCrypto

/// A store in a PostgreSQL database that many machines share. Writers take turns by locking the keychain's header row.
package final class PostgreSQLBackEnd: StoreBackEnd {
    private let keychain: Int64
    private let pool: PostgreSQLPool
    private let intentLocks: PostgreSQLIntentLocks
    /// Threads queue here, so that waiting writers do not use up the connections.
    private let writerLock: WriterLock<PostgreSQLConnection> = WriterLock()

    package init(_ address: PostgreSQLAddress, isReadOnly: Bool, reconnectPatience: Duration) throws {
        keychain = address.keychain
        pool = try PostgreSQLPool(url: address.url, isReadOnly: isReadOnly, reconnectPatience: reconnectPatience)
        intentLocks = PostgreSQLIntentLocks(pool: pool)
    }

    /// Makes the tables if the database has none, and an empty keychain in them.
    package func create() throws {
        try pool.withConnection(isRepeatable: false) { connection in
            // Two first keychains at once would both make the tables. The number spells KHLD.
            try connection.begin()
            try connection.execute("SELECT pg_advisory_xact_lock(1263029316, 0)")
            // Asked first, because even `IF NOT EXISTS` needs the privilege to create.
            let sql = "SELECT FROM pg_class WHERE relname = 'keyhold_header' AND pg_table_is_visible(oid)"
            if try connection.rows(sql, []).isEmpty { try connection.execute(PostgreSQLTables.schema) }
            try tables(connection).run("INSERT INTO keyhold_header VALUES ($1, 0, '', 0, '', '')")
            try connection.execute("COMMIT")
        }
    }

    /// Removes a keychain that was never put to use.
    package func discard() throws {
        try pool.withConnection { connection in
            for table in ["keyhold_header", "keyhold_commits"] + PostgreSQLTables.contents {
                try tables(connection).run("DELETE FROM \(table) WHERE keychain = $1")
            }
        }
    }

    package func read<Result>(asSnapshot: Bool, _ body: (any BackEndReader) throws -> Result) throws -> Result {
        if let writer = writerLock.connectionOfThisThread { return try body(tables(writer)) }
        return try pool.withConnection(opening: { if asSnapshot { try $0.begin(asSnapshot: true) } }) {
            try body(tables($0))
        }
    }

    package func write<Result>(_ body: (any BackEndWriter) throws -> Result) throws -> Result { try transaction(body) }

    package func lockIntent(id: Int64) throws -> (any Sendable)? { try intentLocks.lock(id: id) }

    package func rebuild(_ fill: (any BackEndReader, any BackEndWriter) throws -> Void) throws -> String {
        try transaction { store in
            let kept = PostgreSQLTables(connection: store.connection, keychain: Int64.random(in: 1..<1 << 53))
            try kept.run(
                "INSERT INTO keyhold_header SELECT $1, format, store_id, epoch, digest, proofs FROM keyhold_header WHERE keychain = $2",
                .integer(keychain))
            for table in PostgreSQLTables.contents {
                try kept.run("UPDATE \(table) SET keychain = $1 WHERE keychain = $2", .integer(keychain))
            }
            try fill(kept, store)
            return "keychain \(kept.keychain) in the same database"
        }
    }

    package func close() { pool.close() }

    private func tables(_ connection: PostgreSQLConnection) -> PostgreSQLTables {
        PostgreSQLTables(connection: connection, keychain: keychain)
    }

    /// Each transaction leaves a random mark, which shows whether it committed if the answer to its commit is lost. The
    /// server's own transaction IDs would not do, since they are given out again after a crash.
    private func transaction<Result>(_ body: (PostgreSQLTables) throws -> Result) throws -> Result {
        let mark = try Randomness.bytes(count: 16)
        let (result, isCommitted) = try writerLock.holding { register in
            try pool.withConnection(opening: { try begin(on: $0, mark: mark) }, isRepeatable: false) { connection in
                register(connection)
                let result = try body(tables(connection))
                return (result, try commit(on: connection))
            }
        }
        if !isCommitted { try CallControl.uninterrupted { try settle(mark) } }
        return result
    }

    private func begin(on connection: PostgreSQLConnection, mark: Bytes) throws {
        try connection.begin()
        let sql = """
            WITH locked AS (SELECT keychain FROM keyhold_header WHERE keychain = $1 FOR UPDATE)
            INSERT INTO keyhold_commits (keychain, id) SELECT keychain, $2 FROM locked RETURNING keychain
            """
        guard try !tables(connection).run(sql, .bytes(mark)).isEmpty else { throw PostgreSQLTables.missing }
        // One write in 256 clears away the marks that nobody can still be asking about.
        guard mark.first == 0 else { return }
        try tables(connection).run(
            "DELETE FROM keyhold_commits WHERE keychain = $1 AND made < now() - interval '1 hour'")
    }

    /// Returns false if the answer was lost.
    private func commit(on connection: PostgreSQLConnection) throws -> Bool {
        try CallControl.checkpoint()
        guard connection.canCommit else { throw KeychainError.transactionRolledBack }
        do {
            try CallControl.uninterrupted { try connection.execute("COMMIT") }
            return true
        } catch  where connection.isLost {
            return false
        }
    }

    /// Returns if the transaction committed. It is never run again.
    private func settle(_ mark: Bytes) throws {
        let start = ContinuousClock.now
        let isMarked = try? pool.withConnection(
            // Getting the writers' lock shows that the transaction has ended, one way or the other.
            opening: { connection in
                try connection.begin()
                try tables(connection).run("SELECT FROM keyhold_header WHERE keychain = $1 FOR UPDATE")
            },
            { try !tables($0).run("SELECT FROM keyhold_commits WHERE keychain = $1 AND id = $2", .bytes(mark)).isEmpty }
        )
        if isMarked == true { return }
        guard isMarked == false, start.duration(to: .now) < .seconds(1800) else {
            throw KeychainError(
                .outcomeUnknown,
                "the connection to the database was lost during a commit, and the write may or may not have been stored",
                nextStep: "when the database is back, read the item to see which")
        }
        throw KeychainError(
            .storeUnavailable, "the connection to the database was lost, and the write was not stored",
            nextStep: "try again")
    }
}
