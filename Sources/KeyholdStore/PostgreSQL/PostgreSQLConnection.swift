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
    private static let sessionSettings: String = """
        SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
        SET lock_timeout = '60s'; SET idle_in_transaction_session_timeout = '60s';
        SET default_transaction_isolation = 'read committed'; SET plan_cache_mode = force_generic_plan;
        SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off
        """

    private let libpq: LibPQ
    private let handle: OpaquePointer?
    private let isReadOnly: Bool
    private var statementNames: [String: String] = [:]
    /// Set once the connection cannot be used again.
    private(set) var isLost: Bool = false
    /// How many statements have been answered with rows or a result.
    private(set) var answerCount: Int = 0

    init(url: String, isReadOnly: Bool) throws {
        // The URL comes last, so that it overrides these. So does the environment, as in every libpq program.
        let defaults: [(keyword: String, variable: String, value: String)] = [
            ("fallback_application_name", "PGAPPNAME", "keyhold"), ("connect_timeout", "PGCONNECT_TIMEOUT", "5"),
            ("target_session_attrs", "PGTARGETSESSIONATTRS", isReadOnly ? "primary" : "read-write"),
        ]
        let pairs =
            defaults.filter { ProcessEnvironment[$0.variable] == nil }.map { ($0.keyword, $0.value) } + [
                ("dbname", url)
            ]
        let keywords = pairs.map { UnsafePointer(strdup($0.0)) } + [nil]
        let values = pairs.map { UnsafePointer(strdup($0.1)) } + [nil]
        defer { for text in keywords + values { free(UnsafeMutablePointer(mutating: text)) } }
        libpq = try LibPQ.shared
        handle = libpq.connect(keywords, values, 1)
        self.isReadOnly = isReadOnly
        guard libpq.status(handle) == 0, libpq.setNonBlocking(handle, 1) == 0 else { throw loss() }
        // By default libpq prints the server's notices on the program's standard error.
        _ = libpq.setNoticeProcessor(handle, { _, _ in }, nil)
        try execute(Self.sessionSettings + (isReadOnly ? "; SET default_transaction_read_only = on" : ""))
    }

    deinit { libpq.finish(handle) }

    var isIdle: Bool { !isLost && libpq.transactionStatus(handle) == 0 }

    /// Whether a transaction is open, and no statement has failed in it.
    var canCommit: Bool { !isLost && libpq.transactionStatus(handle) == 2 }

    /// Runs SQL that holds nothing but literals of our own.
    func execute(_ script: String) throws {
        _ = try exchange { libpq.sendQuery(handle, script) }
        answerCount += 1
    }

    /// Runs one statement: in one round trip, after its first use on this connection.
    @discardableResult func rows(_ sql: String, _ values: [Value]) throws -> [Row] {
        let name = try statementNames[sql] ?? prepare(sql, for: values)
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
            return try exchange { libpq.sendPrepared(handle, name, Int32(values.count), pointers, lengths, binary, 1) }
        }
        answerCount += 1
        return rows
    }

    private func prepare(_ sql: String, for values: [Value]) throws -> String {
        let (bigint, bytea): (UInt32, UInt32) = (20, 17)
        let types = values.map { if case .integer = $0 { bigint } else { bytea } }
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
