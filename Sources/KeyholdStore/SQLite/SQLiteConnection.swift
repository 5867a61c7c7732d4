internal import CSQLite
import Glibc
import KeyholdBase

/// One connection with its prepared statements. It serves one thread at a time, which its back end sees to.
final class SQLiteConnection: @unchecked Sendable {
    enum Value {
        case integer(Int64)
        case blob(Bytes)
    }

    struct Row {
        fileprivate let statement: OpaquePointer

        func integer(_ column: Int32) -> Int64? {
            sqlite3_column_type(statement, column) == SQLITE_NULL ? nil : sqlite3_column_int64(statement, column)
        }

        func blob(_ column: Int32) -> Bytes {
            let start = sqlite3_column_blob(statement, column)
            return Bytes(
                UnsafeRawBufferPointer(
                    start: start, count: start == nil ? 0 : Int(sqlite3_column_bytes(statement, column))))
        }
    }

    private let handle: OpaquePointer?
    private let path: String
    /// Statements that are not running. One that is needed again while it runs is prepared a second time.
    private var idleStatements: [String: OpaquePointer] = [:]
    private var backOff: BackOff?
    private var lastCheckOfName: Duration = .sinceBoot
    /// The store as it was before a writer crashed, and what that writer's journal is known by.
    private var rolledBack: (copy: SQLiteConnection, journal: [Int])?

    init(path: String, isReadOnly: Bool) throws {
        var handle: OpaquePointer?
        let status = sqlite3_open_v2(
            path, &handle, (isReadOnly ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE) | SQLITE_OPEN_NOMUTEX, nil)
        self.handle = handle
        self.path = path
        try check(status)
        keyhold_distrust_schema(handle)
        sqlite3_busy_handler(
            handle,
            { context, attempts in
                context.map {
                    Unmanaged<SQLiteConnection>.fromOpaque($0).takeUnretainedValue().waitForLock(attempts: attempts)
                } ?? 0
            }, Unmanaged.passUnretained(self).toOpaque())
        try execute("PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY")
        // EXTRA also syncs the directory once the journal is gone, without which a commit can come undone.
        if !self.isReadOnly { try execute("PRAGMA synchronous = EXTRA") }
    }

    deinit {
        for statement in idleStatements.values { sqlite3_finalize(statement) }
        sqlite3_close_v2(handle)
    }

    var isInTransaction: Bool { sqlite3_get_autocommit(handle) == 0 }

    /// Keeps everyone else out until the connection closes.
    func lockUntilClosed() throws {
        // In the other order it would keep its read lock while it waited, and a writer would wait for that in turn.
        try execute("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; ROLLBACK")
    }

    /// Whether another file has taken this one's name, as when a lost store is restored. Asking the system would cost
    /// a look-up a twentieth of its time, so it is asked ten times a second at most.
    func hasBeenReplaced() -> Bool {
        let now = Duration.sinceBoot
        guard now - lastCheckOfName > .milliseconds(100) else { return false }
        lastCheckOfName = now
        var hasMoved: Int32 = 0
        sqlite3_file_control(handle, "main", SQLITE_FCNTL_HAS_MOVED, &hasMoved)
        return hasMoved != 0 && FileSystem.exists(path)
    }

    /// It is so too where the file cannot be written, whatever was asked for.
    var isReadOnly: Bool { sqlite3_db_readonly(handle, "main") == 1 }

    /// Begins a read-only connection's transaction, and returns what to read from.
    ///
    /// Such a connection cannot undo what a crashed writer left half done. Until a writer does, it reads a private copy
    /// in which that has been undone.
    func beginReading() throws -> SQLiteConnection {
        let readOnlyRollback = SQLITE_READONLY | 3 << 8
        while true {
            let status = sqlite3_exec(handle, "BEGIN; SELECT 1 FROM sqlite_master LIMIT 1", nil, nil, nil)
            guard status != SQLITE_OK, sqlite3_extended_errcode(handle) == readOnlyRollback else {
                rolledBack = nil
                try check(status)
                return self
            }
            if isInTransaction { try execute("ROLLBACK") }
            if let copy = try rolledBackCopy() { return copy }
            try CallControl.checkpoint()
        }
    }

    func execute(_ script: String) throws { try check(sqlite3_exec(handle, script, nil, nil, nil)) }

    /// Runs one statement, and passes each row to `visit` until it returns false.
    func run(_ sql: String, _ values: [Value] = [], visit: (Row) throws -> Bool = { _ in true }) throws {
        var prepared = idleStatements.removeValue(forKey: sql)
        if prepared == nil {
            try check(sqlite3_prepare_v3(handle, sql, -1, UInt32(SQLITE_PREPARE_PERSISTENT), &prepared, nil))
        }
        guard let statement = prepared else { return }
        defer {
            sqlite3_reset(statement)
            sqlite3_clear_bindings(statement)
            sqlite3_finalize(idleStatements.updateValue(statement, forKey: sql))
        }
        for (position, value) in zip(Int32(1)..., values) {
            switch value {
            case .integer(let integer): try check(sqlite3_bind_int64(statement, position, integer))
            case .blob(let bytes): try check(keyhold_bind_blob(statement, position, bytes, bytes.count))
            }
        }
        while case let status = sqlite3_step(statement), status != SQLITE_DONE {
            guard status == SQLITE_ROW else { return try check(status) }
            guard try visit(Row(statement: statement)) else { return }
        }
    }

    func rows<Element>(_ sql: String, _ values: Value..., transform: (Row) throws -> Element) throws -> [Element] {
        var elements: [Element] = []
        try run(sql, values) { row in
            elements.append(try transform(row))
            return true
        }
        return elements
    }

    /// Replaces every page with those of `source`, in one transaction.
    func overwrite(with source: SQLiteConnection) throws {
        guard let copy = sqlite3_backup_init(handle, "main", source.handle, "main") else {
            return try check(sqlite3_errcode(handle))
        }
        let status = sqlite3_backup_step(copy, -1)
        sqlite3_backup_finish(copy)
        withExtendedLifetime(source) {}
        if status != SQLITE_DONE { try check(status) }
    }

    /// `nil` if a writer has dealt with the journal meanwhile.
    private func rolledBackCopy() throws -> SQLiteConnection? {
        // Closing a descriptor of our own would drop the whole process's locks on the store, so SQLite's is used.
        var file: UnsafeMutablePointer<sqlite3_file>?
        try check(sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, &file))
        guard let methods = file?.pointee.pMethods?.pointee else { return nil }
        var attempts: Int32 = 0
        while case let status = methods.xLock(file, SQLITE_LOCK_SHARED), status != SQLITE_OK {
            if status != SQLITE_BUSY || waitForLock(attempts: attempts) == 0 { try check(status) }
            attempts += 1
        }
        defer { _ = methods.xUnlock(file, SQLITE_LOCK_NONE) }
        let journalPath = "\(FileSystem.absolute(path))-journal"
        guard let status = FileSystem.status(of: journalPath) else { return nil }
        let journal = [Int(truncatingIfNeeded: status.st_ino), status.st_ctim.tv_sec, status.st_ctim.tv_nsec]
        if let rolledBack, rolledBack.journal == journal { return rolledBack.copy }
        do {
            // An open connection needs no names, so the files go at once.
            let directory = try TemporaryDirectory()
            defer { directory.remove() }
            let copyPath = "\(directory.path)/store"
            try OpenFile(path: journalPath).forEachChunk(
                OpenFile(path: "\(copyPath)-journal", flags: O_WRONLY | O_CREAT).write)
            let target = try OpenFile(path: copyPath, flags: O_WRONLY | O_CREAT)
            var (size, chunk): (sqlite3_int64, Bytes) = (0, Bytes(repeating: 0, count: 1 << 16))
            try check(methods.xFileSize(file, &size))
            for offset in stride(from: 0, to: size, by: chunk.count) {
                try CallControl.checkpoint()
                let count = Int32(min(size - offset, 1 << 16))
                try check(methods.xRead(file, &chunk, count, offset))
                try target.write(Bytes(chunk.prefix(Int(count))))
            }
            rolledBack = (try SQLiteConnection(path: copyPath, isReadOnly: false), journal)
            return rolledBack?.copy
        } catch let error as KeychainError where ![.cancelled, .timedOut, .storeDamaged].contains(error.code) {
            guard FileSystem.exists(journalPath) else { return nil }
            throw error.concerning("a writer crashed, so until the next one comes, the store is read from a copy")
                .recoded(
                    as: .storeUnavailable,
                    nextStep: "open the keychain once for writing, or set TMPDIR to a directory with room for the store"
                )
        }
    }

    /// SQLite's own handler pauses for ever longer, which starves whoever has waited longest.
    private func waitForLock(attempts: Int32) -> Int32 {
        if attempts == 0 {
            backOff = BackOff(from: .microseconds(200), to: .milliseconds(8), givingUpAfter: .seconds(60))
        }
        return (try? backOff?.wait()) == true ? 1 : 0
    }

    private func check(_ status: Int32) throws {
        guard status != SQLITE_OK else { return }
        let detail = String(cString: sqlite3_errstr(status))
        let systemError = sqlite3_system_errno(handle)
        switch status & 0xFF {
        case SQLITE_FULL:
            throw KeychainError.system("write the store \(path.quoted)", errno: ENOSPC)
        case SQLITE_IOERR where [ENOSPC, EDQUOT, EFBIG].contains(systemError),
            SQLITE_CANTOPEN where [ENOSPC, EDQUOT].contains(systemError):
            throw KeychainError.system("write the store \(path.quoted)", errno: systemError)
        case SQLITE_BUSY, SQLITE_LOCKED:
            try CallControl.checkpoint()
            throw KeychainError(
                .busy, "another process keeps the store locked", nextStep: "wait for it or stop it, then try again")
        case SQLITE_READONLY:
            throw KeychainError(
                .readOnly, "the store \(path.quoted) is read-only",
                nextStep: "open it for writing, where its file and directory can be written")
        case SQLITE_CORRUPT, SQLITE_NOTADB, SQLITE_ERROR, SQLITE_CONSTRAINT, SQLITE_MISMATCH, SQLITE_TOOBIG:
            throw KeychainError.damagedStore(String(cString: sqlite3_errmsg(handle)).printable)
        default:
            let cause = systemError == 0 ? detail : "\(detail) (\(String(cString: strerror(systemError))))"
            throw KeychainError(
                .storeUnavailable, "cannot use the store \(path.quoted): \(cause)",
                nextStep: "check the file, its permissions and its disk")
        }
    }
}
