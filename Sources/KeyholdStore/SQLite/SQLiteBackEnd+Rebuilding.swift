import Glibc
import KeyholdBase

extension SQLiteBackEnd {
    // The new pages are copied over the old in one transaction. Renaming a file into place would leave other processes
    // reading the old one.
    package func rebuild(_ fill: (any BackEndReader, any BackEndWriter) throws -> Void) throws -> String {
        let store = try SQLiteConnection(path: path, isReadOnly: isReadOnly)
        try store.execute("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        let scratchPath = "\(path)-rebuilt"
        try Self.removeFiles(at: scratchPath)
        defer { try? Self.removeFiles(at: scratchPath) }
        let scratch = try SQLiteBackEnd.create(path: scratchPath)
        try scratch.write { try fill(store, $0) }
        let keptPath = FileSystem.unusedPath { "\(path).damaged-\($0)" }
        _ = try OpenFile(path: keptPath, flags: O_WRONLY | O_CREAT | O_EXCL)
        try SQLiteConnection(path: keptPath, isReadOnly: false).overwrite(with: store)
        try store.overwrite(with: SQLiteConnection(path: scratchPath, isReadOnly: true))
        return keptPath
    }

    /// Removes a store that is nobody's, with the files that lie beside it.
    package static func removeFiles(at path: String) throws {
        for suffix in ["-journal", "-locks", ""] { try FileSystem.remove(path + suffix) }
    }
}
