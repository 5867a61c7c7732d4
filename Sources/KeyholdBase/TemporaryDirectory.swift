import Glibc
import Synchronization

/// A private directory that is removed with all its contents when this object goes, or when the process ends.
package final class TemporaryDirectory: Sendable {
    package let path: String

    private static let existing: Mutex<Set<String>> = {
        // Objects in globals are never deinitialized.
        atexit { TemporaryDirectory.removeAll() }
        return Mutex([])
    }()

    /// With a `neighbour`, it is on the same file system as that path, so that a file in it can take that name.
    package convenience init(beside neighbour: String? = nil) throws {
        let parent = try neighbour.map(FileSystem.parent) ?? ProcessEnvironment.path("TMPDIR") ?? "/tmp"
        let name = "keyhold-\(Bytes(bigEndian: UInt64.random(in: 0 ... .max)).hex.prefix(10))"
        try self.init(
            path: "\(FileSystem.absolute(parent))/\(name)\(neighbour == nil ? "" : ".tmp")",
            action: neighbour.map { "write \($0.quoted)" } ?? "make a temporary directory in \(parent.quoted)")
    }

    /// For a job that holds a lock, and so knows that whatever is at `path` was left by a run that was killed.
    package convenience init(replacing path: String) throws {
        try FileSystem.remove(path)
        try self.init(path: path, action: "make \(path.quoted)")
    }

    private init(path: String, action: String) throws {
        Termination.prepareForSignals()
        try Self.existing.withLock { existing in
            guard mkdir(path, 0o700) == 0 else {
                let failure = errno
                throw KeychainError.system(action, errno: failure)
            }
            existing.insert(path)
        }
        self.path = path
    }

    deinit { remove() }

    package func remove() {
        guard Self.existing.withLock({ $0.contains(path) }), (try? FileSystem.remove(path)) != nil else { return }
        Self.existing.withLock { _ = $0.remove(path) }
    }

    /// No further one is made until `finish` returns.
    static func removeAll(then finish: () -> Void = {}) {
        existing.withLock { paths in
            // Another thread may still be making or removing files in one.
            for path in paths { _ = (0..<5).contains { _ in (try? FileSystem.remove(path)) != nil } }
            finish()
        }
    }
}
