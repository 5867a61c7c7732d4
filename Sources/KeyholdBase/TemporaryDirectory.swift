import Glibc
import Synchronization

/// A private directory that is removed with all its contents when this object goes, or when the process exits.
package final class TemporaryDirectory: Sendable {
    package let path: String

    private static let existing: Mutex<Set<String>> = {
        // Objects in globals are never deinitialized.
        atexit { for path in TemporaryDirectory.existing.withLock({ $0 }) { try? FileSystem.remove(path) } }
        return Mutex([])
    }()

    package init() throws {
        let path = try FileSystem.makeTemporaryDirectory()
        self.path = path
        Self.existing.withLock { _ = $0.insert(path) }
    }

    deinit { remove() }

    package func remove() {
        if Self.existing.withLock({ $0.remove(path) }) != nil { try? FileSystem.remove(path) }
    }
}
