import KeyholdBase

/// Advisory locks on a connection of their own, which the server releases if the process dies.
final class PostgreSQLIntentLocks: Sendable {
    private struct State {
        var connection: PostgreSQLConnection?
        /// The server grants a session its own lock again, so threads are told apart here.
        var held: Set<Int64> = []
    }

    private final class Lock: Sendable {
        let release: @Sendable () -> Void
        init(release: @escaping @Sendable () -> Void) { self.release = release }
        deinit { release() }
    }

    private let pool: PostgreSQLPool
    private let state: Monitor<State> = Monitor(State())

    init(pool: PostgreSQLPool) { self.pool = pool }

    func lock(id: Int64) throws -> (any Sendable)? {
        let isTaken = try state.withLock { state in
            guard !state.held.contains(id) else { return false }
            let connection = try state.connection.flatMap { $0.isLost ? nil : $0 } ?? pool.connect()
            // A pooler keeps a session for one client only during a transaction, and ends it if the client leaves then.
            if connection.isPooled, connection.isIdle {
                try connection.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
            }
            guard try connection.rows("SELECT pg_try_advisory_lock($1)", [.integer(id)]).first?.bytes(0) == [1] else {
                return false
            }
            state.connection = connection
            state.held.insert(id)
            return true
        }
        return isTaken ? Lock { self.unlock(id: id) } : nil
    }

    private func unlock(id: Int64) {
        state.withLock { state in
            state.held.remove(id)
            // A failure here loses the connection, and the lock with it.
            _ = try? state.connection?.rows("SELECT pg_advisory_unlock($1)", [.integer(id)])
            if state.held.isEmpty { state.connection = nil }
        }
    }
}
