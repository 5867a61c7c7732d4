import KeyholdBase

/// A bounded set of connections to one database, which replaces those that are lost.
final class PostgreSQLPool: Sendable {
    private struct State {
        var idle: [PostgreSQLConnection]
        var lent: Int = 0
        var isClosed: Bool = false
    }

    private static let limit: Int = 8

    private let parameters: [(keyword: String, value: String)]
    private let isReadOnly: Bool
    private let reconnectPatience: Duration
    private let state: Monitor<State>
    private let outages: OutageWatch = OutageWatch(of: .store)

    /// The first connection is not retried: a wrong URL or password should fail at once.
    init(url: String, isReadOnly: Bool, reconnectPatience: Duration) throws {
        parameters = try PostgreSQLDefaults.parameters(for: url, isReadOnly: isReadOnly)
        self.isReadOnly = isReadOnly
        self.reconnectPatience = reconnectPatience
        state = Monitor(State(idle: [try PostgreSQLConnection(parameters, isReadOnly: isReadOnly)]))
    }

    func close() {
        state.withLock { ($0.idle, $0.isClosed) = ([], true) }
        state.wakeAll()
    }

    /// A connection of the caller's own, outside the pool.
    func connect() throws -> PostgreSQLConnection { try PostgreSQLConnection(parameters, isReadOnly: isReadOnly) }

    /// Runs `opening` and then `body` on one connection, and rolls back whatever they leave open.
    ///
    /// If the connection is lost before `body` has had an answer, both run again on another.
    func withConnection<Result>(
        opening: (PostgreSQLConnection) throws -> Void = { _ in }, isRepeatable: Bool = true,
        _ body: (PostgreSQLConnection) throws -> Result
    ) throws -> Result {
        var backOff = BackOff(from: .milliseconds(20), to: .milliseconds(500), givingUpAfter: reconnectPatience)
        while true {
            let spare = try borrow()
            var connection = spare
            var answersBeforeBody: Int?
            do {
                defer { giveBack(connection) }
                let live = try spare ?? connect()
                if spare == nil { outages.noteConnection() }
                connection = live
                try opening(live)
                answersBeforeBody = live.answerCount
                return try body(live)
            } catch let error as KeychainError where error.code == .storeUnavailable && connection?.isLost != false {
                outages.noteLoss()
                // The others lead to the same server, and each could take as long to show that it is gone.
                state.withLock { $0.idle = [] }
                guard answersBeforeBody == nil || (isRepeatable && answersBeforeBody == connection?.answerCount) else {
                    throw error
                }
                // An idle connection may have died long ago, which says nothing about the server now.
                guard try spare != nil || backOff.wait() else { throw error }
            }
        }
    }

    /// An idle connection, or `nil` if the caller may open a new one.
    private func borrow() throws -> PostgreSQLConnection? {
        try state.wait { state -> PostgreSQLConnection?? in
            guard !state.isClosed else { throw KeychainError.closed }
            guard state.lent < Self.limit else { return .none }
            state.lent += 1
            return .some(state.idle.popLast())
        }
    }

    private func giveBack(_ connection: PostgreSQLConnection?) {
        if let connection, !connection.isLost, !connection.isIdle { try? connection.execute("ROLLBACK") }
        state.withLock { state in
            state.lent -= 1
            if let connection, connection.isIdle, !state.isClosed { state.idle.append(connection) }
        }
        state.wakeOne()
    }
}
