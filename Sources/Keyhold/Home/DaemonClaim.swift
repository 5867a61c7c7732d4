import Glibc

/// A daemon's claim to be the only one for its home: a locked file that holds the path of its socket.
package final class DaemonClaim: Sendable {
    static let fileName: String = "daemon.lock"

    private let file: OpenFile

    package init(on home: Home) throws {
        file = try OpenFile(path: Self.path(in: home), flags: O_RDWR | O_CREAT)
        // Whoever looks for the daemon shares the lock for a moment. Only a daemon has it alone.
        var backOff = BackOff(from: .microseconds(200), to: .milliseconds(8), givingUpAfter: .seconds(10))
        while flock(file.descriptor, LOCK_EX | LOCK_NB) != 0 {
            guard errno == EWOULDBLOCK else { throw KeychainError.system("lock \(file.name)") }
            guard !Self.isClaimed(file), try backOff.wait() else {
                throw KeychainError(
                    .duplicateItem, "a daemon serves \(home.path.quoted) already",
                    nextStep: "use it, or end it with `keyhold lock --stop`")
            }
        }
        _ = ftruncate(file.descriptor, 0)
    }

    package func announce(socket path: String) throws { try file.write(Bytes(path.utf8)) }

    package func release() { flock(file.descriptor, LOCK_UN) }

    /// False once the home has been deleted.
    package var stillHolds: Bool {
        var status = stat()
        return fstat(file.descriptor, &status) == 0 && status.st_nlink > 0
    }

    /// Whether a daemon runs, even one that does not listen yet.
    package static func exists(on home: Home) -> Bool { (try? OpenFile(path: path(in: home))).map(isClaimed) ?? false }

    /// `nil` unless a daemon runs, and listens by now.
    package static func socket(ofDaemonIn home: Home) throws -> String? {
        guard let file = try? OpenFile(path: path(in: home)), isClaimed(file) else { return nil }
        try home.requireTrustworthy()
        return try file.readAll(limit: 4096).revealString().flatMap { $0.isEmpty ? nil : $0 }
    }

    private static func isClaimed(_ file: OpenFile) -> Bool {
        guard flock(file.descriptor, LOCK_SH | LOCK_NB) == 0 else { return errno == EWOULDBLOCK }
        flock(file.descriptor, LOCK_UN)
        return false
    }

    private static func path(in home: Home) -> String { "\(home.path)/\(fileName)" }
}
