import KeyholdBase
import Synchronization

/// Lets a process's threads write to a back end one at a time, which is fairer and cheaper than the database's lock.
final class WriterLock<Connection: Sendable>: Sendable {
    private let lock: InterruptibleLock = InterruptibleLock()
    private let connection: Mutex<Connection?> = Mutex(nil)

    /// The connection of this thread's open write. Its reads must use it too, or they could wait for that write for ever.
    var connectionOfThisThread: Connection? { lock.isHeldByThisThread ? connection.withLock { $0 } : nil }

    /// `body` calls `register` with the connection that it writes on.
    func holding<Result>(_ body: (_ register: (Connection) -> Void) throws -> Result) throws -> Result {
        guard !lock.isHeldByThisThread else { throw KeychainError.nestedWrite }
        return try lock.holding {
            defer { connection.withLock { $0 = nil } }
            return try body { chosen in connection.withLock { $0 = chosen } }
        }
    }
}
