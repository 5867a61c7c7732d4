internal import CLinux
import Glibc
import KeyholdBase
import Synchronization

/// A store in one SQLite file.
package final class SQLiteBackEnd: StoreBackEnd {
    private static let idleLimit: Int = 8

    let path: String
    let isReadOnly: Bool
    /// `nil` once closed.
    private let idle: Mutex<[SQLiteConnection]?>
    private let writerLock: WriterLock<SQLiteConnection> = WriterLock()

    /// Opens a store that exists. A missing file is never made anew: that would hide a loss.
    package init(path: String, isReadOnly: Bool = false) throws {
        guard FileSystem.exists(path) else {
            throw KeychainError(
                .storeUnavailable, "the store \(path.quoted) is missing",
                nextStep: "put it back, or run `keyhold restore BACKUP --in-place`, which keeps the token's keys")
        }
        self.path = path
        self.isReadOnly = isReadOnly
        idle = Mutex([try SQLiteConnection(path: path, isReadOnly: isReadOnly)])
        try read(asSnapshot: false) { _ in }
    }

    /// Makes the file, which must not exist, with empty tables.
    package static func create(path: String) throws -> SQLiteBackEnd {
        _ = try OpenFile(path: path, flags: O_WRONLY | O_CREAT | O_EXCL)
        let backEnd = try SQLiteBackEnd(path: path)
        try backEnd.withConnection { try $0.createTables() }
        return backEnd
    }

    package func read<Result>(asSnapshot: Bool, _ body: (any BackEndReader) throws -> Result) throws -> Result {
        if let writer = writerLock.connectionOfThisThread { return try body(writer) }
        return try withConnection { connection in
            if connection.isReadOnly { return try body(connection.beginReading()) }
            guard asSnapshot else { return try body(connection) }
            try connection.run("BEGIN")
            return try body(connection)
        }
    }

    package func write<Result>(_ body: (any BackEndWriter) throws -> Result) throws -> Result {
        try writerLock.holding { register in
            try withConnection { connection in
                register(connection)
                try connection.run("BEGIN IMMEDIATE")
                let result = try body(connection)
                try CallControl.checkpoint()
                try connection.change("COMMIT")
                return result
            }
        }
    }

    package func lockIntent(id: Int64) throws -> (any Sendable)? {
        // Closing a descriptor of the store itself would drop SQLite's locks, so these have a file of their own.
        let file = try OpenFile(path: "\(path)-locks", flags: O_RDWR | O_CREAT)
        guard keyhold_lock_byte(file.descriptor, id) != 0 else { return file }
        guard errno == EAGAIN || errno == EACCES else { throw KeychainError.system("take a lock beside the store") }
        return nil
    }

    // The new pages are copied over the old in one transaction. Renaming a file into place would leave other processes
    // reading the old one.
    package func rebuild(_ fill: (any BackEndReader, any BackEndWriter) throws -> Void) throws -> String {
        let store = try SQLiteConnection(path: path, isReadOnly: isReadOnly)
        try store.lockUntilClosed()
        let directory = try TemporaryDirectory(replacing: "\(path)-rebuilt")
        defer { directory.remove() }
        let scratchPath = "\(directory.path)/store"
        let scratch = try SQLiteBackEnd.create(path: scratchPath)
        try scratch.write { try fill(store, $0) }
        let keptPath = FileSystem.unusedPath { "\(path).damaged-\($0)" }
        try FileSystem.create(keptPath) { staging in
            _ = try OpenFile(path: staging, flags: O_WRONLY | O_CREAT | O_EXCL)
            try SQLiteConnection(path: staging, isReadOnly: false).overwrite(with: store)
        }
        try store.overwrite(with: SQLiteConnection(path: scratchPath, isReadOnly: true))
        return keptPath
    }

    /// Removes a store that no keychain uses, with the files that lie beside it.
    package static func removeFiles(at path: String) throws {
        for suffix in ["-journal", "-locks", ""] { try FileSystem.remove(path + suffix) }
    }

    package func close() { idle.withLock { $0 = nil } }

    /// Rolls back whatever `body` leaves open.
    private func withConnection<Result>(_ body: (SQLiteConnection) throws -> Result) throws -> Result {
        let spare = try idle.withLock { idle in
            guard idle != nil else { throw KeychainError.closed }
            return idle?.popLast()
        }
        let connection =
            try spare.flatMap { $0.hasBeenReplaced() ? nil : $0 }
            ?? SQLiteConnection(path: path, isReadOnly: isReadOnly)
        defer {
            if connection.isInTransaction { try? connection.run("ROLLBACK") }
            if !connection.isInTransaction {
                idle.withLock { if $0?.count ?? 0 < Self.idleLimit { $0?.append(connection) } }
            }
        }
        return try body(connection)
    }
}
