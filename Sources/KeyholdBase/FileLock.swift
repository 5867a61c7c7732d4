import Glibc

/// An advisory lock on a file or a directory. It excludes threads as well as processes, and dies with its holder.
package struct FileLock {
    package enum Mode: Sendable {
        case shared
        case exclusive
    }

    private let file: OpenFile

    /// Waits for the lock, for at most `patience`, and no longer than the current call may last.
    package init(on file: OpenFile, _ mode: Mode, patience: Duration = .seconds(60)) throws {
        var backOff = BackOff(from: .microseconds(200), to: .milliseconds(8), givingUpAfter: patience)
        while flock(file.descriptor, (mode == .shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0 {
            let failure = errno
            guard failure == EWOULDBLOCK || failure == EINTR else {
                throw KeychainError.system("lock \(file.name)", errno: failure)
            }
            guard try backOff.wait() else {
                throw KeychainError(
                    .busy, "another process keeps \(file.name) locked",
                    nextStep: "wait for it or stop it, then try again")
            }
        }
        self.file = file
    }

    /// Closing would not do: a child that is being spawned shares the descriptor for a moment.
    package func release() { flock(file.descriptor, LOCK_UN) }

    package static func holding<Result>(_ path: String, _ mode: Mode, _ body: () throws -> Result) throws -> Result {
        let lock = try FileLock(on: OpenFile(path: path), mode)
        defer { lock.release() }
        return try body()
    }
}
