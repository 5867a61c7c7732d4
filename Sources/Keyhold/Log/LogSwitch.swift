import Glibc
import Synchronization

/// Whether a log is on, which it is while a file exists. It is not a setting, so that 1.0.0 cannot drop it unawares.
final class LogSwitch: Sendable {
    /// For how many milliseconds an answer is relied on, which spares each signature a system call.
    private static let lifetime: Int = 50

    private let path: String
    /// When the last answer expires, doubled, plus one if it was "on".
    private let known: Atomic<Int> = Atomic(0)

    init(path: String) { self.path = path }

    @inline(__always) var isOn: Bool {
        let known = known.load(ordering: .relaxed)
        return Self.milliseconds < known >> 1 ? known & 1 == 1 : isOnNow
    }

    var isOnNow: Bool {
        let expiry = Self.milliseconds + Self.lifetime
        var status = stat()
        var isOn = lstat(path, &status) == 0
        // A home that has been moved or shut says nothing, so the last answer stands.
        if !isOn, errno != ENOENT || !FileSystem.exists(FileSystem.parent(of: path)) {
            isOn = known.load(ordering: .relaxed) & 1 == 1
        }
        known.store(expiry << 1 | (isOn ? 1 : 0), ordering: .relaxed)
        return isOn
    }

    /// Returns once no process relies on an earlier answer.
    func set(_ isOn: Bool) throws {
        if isOn {
            try FileSystem.replace(path, with: Bytes())
        } else if unlink(path) != 0, case let failure = errno, failure != ENOENT {
            throw KeychainError.system("remove \(path.quoted)", errno: failure)
        } else {
            try FileSystem.sync(FileSystem.parent(of: path))
        }
        let end = Self.milliseconds + Self.lifetime
        while Self.milliseconds < end { usleep(5000) }
    }

    /// The coarse clock is read from memory on every machine, where the others may take a system call.
    @inline(__always) private static var milliseconds: Int {
        var now = timespec()
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now)
        return now.tv_sec &* 1000 &+ now.tv_nsec / 1_000_000
    }
}
