import KeyholdBase
import Synchronization

/// Lets a process's threads write to a back end one at a time, which is fairer and cheaper than its own lock.
final class WriterSeat<Connection: Sendable>: Sendable {
    private let turnstile: InterruptibleLock = InterruptibleLock()
    private let connection: Mutex<Connection?> = Mutex(nil)

    /// Set inside a write. On another connection, a read from there could wait for that very write for ever.
    var connectionOfThisThread: Connection? { turnstile.isHeldByThisThread ? connection.withLock { $0 } : nil }

    /// `body` tells its argument which connection it has got.
    func occupying<Result>(_ body: (_ use: (Connection) -> Void) throws -> Result) throws -> Result {
        guard !turnstile.isHeldByThisThread else { throw KeychainError.nestedWrite }
        return try turnstile.holding {
            defer { connection.withLock { $0 = nil } }
            return try body { chosen in connection.withLock { $0 = chosen } }
        }
    }
}
