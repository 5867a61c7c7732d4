import Glibc
import KeyholdBase

/// Puts another store in the place of one that is lost or damaged, and keeps whatever was there.
package struct StoreReplacement {
    private let location: StoreLocation

    package init(at location: StoreLocation) { self.location = location }

    /// The back end that is there now, or `nil` if there is none, or it cannot even be opened.
    package func present() throws -> (any StoreBackEnd)? {
        if case .file(let path) = location, !FileSystem.exists(path) { return nil }
        do {
            let backEnd = try location.open(isReadOnly: false, reconnectPatience: .zero)
            _ = try backEnd.read(asSnapshot: true) { try $0.header() }
            return backEnd
        } catch let error as KeychainError where error.code == .storeDamaged || error == PostgreSQLTables.missing {
            return nil
        }
    }

    /// `store` is in the SQLite file at `path`. Returns where the former store is kept, if there was one.
    package func install(_ store: Store, from path: String) throws -> String? {
        switch location {
        case .file(let target): try overwrite(fileAt: target, with: SQLiteConnection(path: path, isReadOnly: true))
        case .database(let address): try overwrite(keychainAt: address, with: store)
        }
    }

    /// The file stays the same file. Renaming another into place would leave running processes reading the old one.
    private func overwrite(fileAt path: String, with source: SQLiteConnection) throws -> String? {
        let keptPath = FileSystem.exists(path) ? FileSystem.unusedPath { "\(path).damaged-\($0)" } : nil
        let file = try OpenFile(path: path, flags: O_RDWR | O_CREAT)
        // Closing any descriptor of the file would drop SQLite's lock on it.
        defer { withExtendedLifetime(file) {} }
        var locked = try unlessUnusable {
            let connection = try SQLiteConnection(path: path, isReadOnly: false)
            try connection.lockUntilClosed()
            return connection
        }
        if let keptPath {
            try FileSystem.create(keptPath) { staging in
                let copy = try OpenFile(path: staging, flags: O_WRONLY | O_CREAT)
                try file.forEachChunk(copy.write)
                try copy.sync()
            }
        }
        if let locked, try unlessUnusable({ try locked.overwrite(with: source) }) != nil { return keptPath }
        locked = nil
        // SQLite writes over no file that it cannot read, but it takes an empty one for a new database.
        guard ftruncate(file.descriptor, 0) == 0 else { throw KeychainError.system("empty \(file.name)") }
        try SQLiteConnection(path: path, isReadOnly: false).overwrite(with: source)
        return keptPath
    }

    /// SQLite also calls a file read-only whose first page names a later version of itself.
    private func unlessUnusable<Result>(_ body: () throws -> Result) throws -> Result? {
        do {
            return try body()
        } catch let error as KeychainError where error.code == .storeDamaged || error.code == .readOnly {
            return nil
        }
    }

    private func overwrite(keychainAt address: PostgreSQLAddress, with store: Store) throws -> String? {
        let database = try PostgreSQLBackEnd(address, isReadOnly: false, reconnectPatience: .zero)
        defer { database.close() }
        return try store.read(asSnapshot: true) { source in
            let fill = { (target: any BackEndWriter) in
                try target.fill(from: source.backEnd, keys: source.keys) { _, _ in }
            }
            do {
                return try database.rebuild { try fill($1) }
            } catch let error as KeychainError where error == PostgreSQLTables.missing {
                try database.create()
                // Rows may have outlived their header, and are kept like any others.
                return try database.rebuild { try fill($1) }
            }
        }
    }
}
