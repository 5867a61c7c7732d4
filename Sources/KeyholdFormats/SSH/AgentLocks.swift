import Glibc
import Synchronization

/// The locks that `ssh-add -x` sets. Each Unix user has their own, so that nobody can lock another out.
final class AgentLocks: Sendable {
    private struct Lock {
        let salt: Bytes
        let digest: Secret
        var failures: Int = 0
        /// No password is looked at before this, so that neither hanging up nor more connections buy more guesses.
        var nextTry: Duration = .zero
    }

    private enum Attempt {
        case decided(Bool)
        case early(by: Duration)
        case wrong(penalty: Duration)
    }

    private let locks: Mutex<[uid_t: Lock]> = Mutex([:])

    func isLocked(for user: uid_t) -> Bool { locks.withLock { $0[user] != nil } }

    /// False if it is locked already.
    func lock(for user: uid_t, with password: Secret) throws -> Bool {
        let salt = try Randomness.bytes(count: 16)
        let lock = Lock(salt: salt, digest: try Self.digest(of: password, salt: salt))
        return locks.withLock { locks in
            guard locks[user] == nil else { return false }
            locks[user] = lock
            return true
        }
    }

    /// False if it is not locked, or the password is wrong.
    func unlock(for user: uid_t, with password: Secret) async throws -> Bool {
        while true {
            switch try attempt(password, for: user) {
            case .decided(let isUnlocked): return isUnlocked
            case .early(let time): try await Task.sleep(for: time)
            case .wrong(let penalty):
                try await Task.sleep(for: penalty)
                return false
            }
        }
    }

    private func attempt(_ password: Secret, for user: uid_t) throws -> Attempt {
        try locks.withLock { locks in
            guard var lock = locks[user] else { return .decided(false) }
            let now = Duration.sinceBoot
            guard lock.nextTry <= now else { return .early(by: lock.nextTry - now) }
            guard try Self.digest(of: password, salt: lock.salt) != lock.digest else {
                locks[user] = nil
                return .decided(true)
            }
            // As in OpenSSH, each wrong password costs a tenth of a second more than the last, up to ten seconds.
            lock.failures = min(lock.failures + 1, 100)
            let penalty = Duration.milliseconds(100 * lock.failures)
            lock.nextTry = now + penalty
            locks[user] = lock
            return .wrong(penalty: penalty)
        }
    }

    private static func digest(of password: Secret, salt: Bytes) throws -> Secret {
        try Secret(
            HashAlgorithm.sha256.digest(streaming: { update in
                try salt.withUnsafeBytes(update)
                try password.withUnsafeBytes(update)
            }))
    }
}
