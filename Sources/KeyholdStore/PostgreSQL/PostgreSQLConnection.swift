import Glibc
import KeyholdBase

/// One connection with its prepared statements. It serves one thread at a time, which its pool sees to.
final class PostgreSQLConnection: @unchecked Sendable {
    enum Value {
        case integer(Int64)
        case bytes(Bytes)
    }

    struct Row {
        fileprivate let columns: [Bytes?]

        func integer(_ column: Int) -> Int64? {
            var reader = ByteReader(bytes(column))
            return reader.integer(UInt64.self).map(Int64.init(bitPattern:))
        }

        func bytes(_ column: Int) -> Bytes { columns.indices.contains(column) ? columns[column] ?? [] : [] }
    }

    /// Longer than the server waits for a lock, so that silence this long means that it is gone.
    private static let patience: Duration = .seconds(90)

    /// A commit must be on the disk before it is reported, and a client that vanishes must not keep the writers' lock.
    /// Plans are made once, perhaps while the tables are still empty, so they are kept from scanning.
    private static let settings: String = """
        (VALUES ('synchronous_commit', regexp_replace(current_setting('synchronous_commit'), '^off$', 'on')),
            ('lock_timeout', '60s'), ('idle_in_transaction_session_timeout', '60s'),
            ('plan_cache_mode', 'force_generic_plan'), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'),
            ('enable_sort', 'off'), ('jit', 'off')) AS wanted (name, value)
        """

    private let libpq: LibPQ
    private let handle: OpaquePointer?
    private let isReadOnly: Bool
    private var statementNames: [String: String] = [:]
    /// Whether a pooler is in between. It may give each transaction another session, and this one's to somebody else,
    /// so nothing is then left in a session: no setting, no prepared statement and no lock.
    private(set) var isPooled: Bool = true
    /// Set once the connection cannot be used again.
    private(set) var isLost: Bool = false
    /// How many statements have been answered with rows or a result.
    private(set) var answerCount: Int = 0

    init(_ parameters: [(keyword: String, value: String)], isReadOnly: Bool) throws {
        libpq = try LibPQ.shared
        handle = libpq.connect(parameters)
        self.isReadOnly = isReadOnly
        guard libpq.status(handle) == 0, libpq.setNonBlocking(handle, 1) == 0 else { throw loss() }
        // By default libpq prints the server's notices on the program's standard error.
        _ = libpq.setNoticeProcessor(handle, { _, _ in }, nil)
        // A pooler greets its clients with a process number of its own making. Timeouts that the user gave are kept.
        let sql = """
            SELECT set_config(name, value, false) FROM \(Self.settings)
            WHERE pg_backend_pid() = \(libpq.serverProcess(handle))
                AND name NOT IN (SELECT name FROM pg_settings WHERE source = 'client' AND name LIKE '%timeout')
            """
        isPooled = try exchange { libpq.sendQuery(handle, sql) }.isEmpty
    }

    deinit { libpq.finish(handle) }

    var isIdle: Bool { !isLost && libpq.transactionStatus(handle) == 0 }

    /// Whether a transaction is open, and no statement has failed in it.
    var canCommit: Bool { !isLost && libpq.transactionStatus(handle) == 2 }

    /// With `asSnapshot`, the transaction only reads, and all of one moment.
    func begin(asSnapshot: Bool = false) throws {
        try execute(
            "BEGIN ISOLATION LEVEL \(asSnapshot ? "REPEATABLE READ" : "READ COMMITTED")"
                + (asSnapshot || isReadOnly ? " READ ONLY" : "")
                + (isPooled ? "; SELECT set_config(name, value, true) FROM \(Self.settings)" : ""))
    }

    /// Runs SQL that holds nothing but literals of our own.
    func execute(_ script: String) throws {
        _ = try exchange { libpq.sendQuery(handle, script) }
        answerCount += 1
    }

    /// Runs one statement: in one round trip, after its first use on this connection.
    @discardableResult func rows(_ sql: String, _ values: [Value]) throws -> [Row] {
        let (bigint, bytea): (UInt32, UInt32) = (20, 17)
        let types = values.map { if case .integer = $0 { bigint } else { bytea } }
        let name = try isPooled ? nil : statementNames[sql] ?? prepare(sql, types: types)
        let encoded = values.map { value in
            switch value {
            case .integer(let integer): Bytes(bigEndian: integer)
            case .bytes(let bytes): bytes
            }
        }
        // The extra byte keeps an empty value's pointer from being null, which would mean NULL.
        let rows = try (encoded.flatMap { $0 } + [0]).withPointerAndCount { start, _ in
            var cursor = UnsafeRawPointer(start).assumingMemoryBound(to: CChar.self)
            let pointers: [UnsafePointer<CChar>?] = encoded.map { bytes in
                defer { cursor += bytes.count }
                return cursor
            }
            let lengths = encoded.map { Int32(clamping: $0.count) }
            let binary = [Int32](repeating: 1, count: values.count)
            let count = Int32(values.count)
            return try exchange {
                guard let name else {
                    return libpq.sendUnprepared(handle, sql, count, types, pointers, lengths, binary, 1)
                }
                return libpq.sendPrepared(handle, name, count, pointers, lengths, binary, 1)
            }
        }
        answerCount += 1
        return rows
    }

    private func prepare(_ sql: String, types: [UInt32]) throws -> String {
        let name = "keyhold_\(statementNames.count)"
        _ = try exchange { libpq.sendPrepare(handle, name, sql, Int32(types.count), types) }
        statementNames[sql] = name
        return name
    }

    private func exchange(_ send: () -> Int32) throws -> [Row] {
        guard !isLost, send() == 1 else { throw loss() }
        while case let unsent = libpq.flush(handle), unsent != 0 {
            guard unsent > 0 else { throw loss() }
            try wait(for: POLLIN | POLLOUT)
        }
        var outcome: Result<[Row], KeychainError> = .success([])
        while true {
            while libpq.isBusy(handle) == 1 { try wait(for: POLLIN) }
            guard let result = libpq.nextResult(handle) else { return try outcome.get() }
            defer { libpq.clear(result) }
            guard case .success = outcome else { continue }
            outcome =
                [1, 2].contains(libpq.resultStatus(result)) ? .success(rows(of: result)) : .failure(failure(of: result))
            if isLost { return try outcome.get() }
        }
    }

    /// A call that gives up leaves its statement running, so the connection goes with it.
    private func wait(for events: Int32) throws {
        var request = pollfd(fd: libpq.socket(handle), events: Int16(events), revents: 0)
        let start = ContinuousClock.now
        while request.fd >= 0, poll(&request, 1, 20) <= 0 {
            let silence = KeychainError(
                .storeUnavailable, "the database does not answer", nextStep: "check the server and the network")
            guard
                let error = CallControl.current?.interruption
                    ?? (start.duration(to: .now) > Self.patience ? silence : nil)
            else { continue }
            isLost = true
            throw error
        }
        guard libpq.consumeInput(handle) == 1 else { throw loss() }
    }

    private func rows(of result: OpaquePointer) -> [Row] {
        (0..<libpq.rowCount(result)).map { row in
            Row(
                columns: (0..<libpq.columnCount(result)).map { column in
                    guard libpq.isNull(result, row, column) == 0 else { return nil }
                    return Bytes(
                        UnsafeRawBufferPointer(
                            start: libpq.value(result, row, column), count: Int(libpq.length(result, row, column))))
                })
        }
    }

    private func loss(_ detail: String? = nil) -> KeychainError {
        isLost = true
        let text = detail ?? libpq.errorMessage(handle).map { String(cString: $0) } ?? ""
        return KeychainError(
            .storeUnavailable,
            "cannot reach the database: \(text.split(whereSeparator: \.isWhitespace).joined(separator: " ").printable)",
            nextStep: "check the server, the URL in the settings, and the password in ~/.pgpass")
    }

    private func failure(of result: OpaquePointer) -> KeychainError {
        func field(_ letter: Unicode.Scalar) -> String? {
            libpq.errorField(result, Int32(letter.value)).map { String(cString: $0) }
        }
        guard let state = field("C"), libpq.status(handle) == 0 else { return loss(field("M")) }
        let reason = "the database says: \((field("M") ?? state).printable)"
        switch state {
        case "25006" where isReadOnly:
            return KeychainError(.readOnly, reason, nextStep: "open the keychain for writing")
        // PgBouncer gives one state for all its errors, so only its words tell this one.
        case "08P01" where reason.contains("statement pooling"):
            isLost = true
            return KeychainError(.unsupported, reason, nextStep: "put the pooler in transaction or session mode")
        // The server is going down or has become a standby, and a new connection may find another.
        case "25006", "25P03",
            _ where state.hasPrefix("08") || state.hasPrefix("57P"):
            return loss(field("M"))
        case "53100": return KeychainError(.diskFull, reason, nextStep: "free some space on the database server")
        case "42P01": return PostgreSQLTables.missing
        case "42501":
            return KeychainError(
                .notPermitted, reason, nextStep: "grant the role the privileges that Keyhold's PostgreSQL page lists")
        case "55P03":
            return KeychainError(
                .busy, "another process keeps the store locked", nextStep: "wait for it or stop it, then try again")
        case "23505", "XX001", "XX002": return .damagedStore(reason)
        default:
            return KeychainError(
                .storeUnavailable, reason, nextStep: "check the URL in the settings, and the server's log")
        }
    }
}
