import Glibc
import Keyhold

/// What a file says, read again only when it has changed.
final class WatchedFile<Value: Sendable>: Sendable {
    private struct Reading {
        /// Kept open, so that no file that replaces it can have its inode's number.
        let file: OpenFile?
        let version: [Int]
        let value: Value
    }

    private let path: String
    private let read: @Sendable () -> Value
    private let last: Monitor<Reading?> = Monitor(nil)

    init(_ path: String, read: @escaping @Sendable () -> Value) { (self.path, self.read) = (path, read) }

    var value: Value {
        let version =
            FileSystem.status(of: path).map {
                [Int(truncatingIfNeeded: $0.st_ino), $0.st_size, $0.st_ctim.tv_sec, $0.st_ctim.tv_nsec]
            } ?? []
        return last.withLock { last in
            if let last, last.version == version { return last.value }
            let reading = Reading(file: try? OpenFile(path: path), version: version, value: read())
            last = reading
            return reading.value
        }
    }
}
