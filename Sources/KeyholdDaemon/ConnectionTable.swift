import Glibc
import Keyhold

/// The daemon's connections by user. When there is no room, a new one takes the place of one that is doing nothing.
final class ConnectionTable: Sendable {
    struct Seat: Sendable {
        fileprivate let user: uid_t
        fileprivate let number: Int
        let allowance: Allowance
    }

    private struct Connection {
        let stream: SocketStream
        /// `nil` while a request of its is being answered. One that is still arriving counts as idle.
        var idleSince: Duration?
    }

    private struct User {
        let allowance: Allowance
        var connections: [Int: Connection] = [:]
    }

    private let limit: Int
    private let state: Monitor<(users: [uid_t: User], lastNumber: Int, ended: Int)> = Monitor(([:], 0, 0))

    init() {
        // The token and the store need descriptors too.
        var descriptors = rlimit()
        getrlimit(__rlimit_resource_t(RLIMIT_NOFILE.rawValue), &descriptors)
        limit = min(2048, Int(clamping: descriptors.rlim_cur / 2))
    }

    /// `nil` if every connection that could make room is at work.
    func admit(_ stream: SocketStream, of id: uid_t) -> Seat? {
        state.withLock { state in
            let allowance = state.users[id]?.allowance ?? Allowance(isOwner: id == geteuid())
            let isOverOwnLimit = state.users[id]?.connections.count ?? 0 >= allowance.connectionLimit
            if isOverOwnLimit || state.users.values.reduce(0, { $0 + $1.connections.count }) >= limit {
                let largestFirst = state.users.sorted { $0.value.connections.count > $1.value.connections.count }.map(
                    \.key)
                guard
                    (isOverOwnLimit ? [id] : largestFirst).contains(where: {
                        Self.dropLongestIdle(of: &state.users[$0])
                    })
                else { return nil }
            }
            state.lastNumber += 1
            state.users[id, default: User(allowance: allowance)].connections[state.lastNumber] = Connection(
                stream: stream, idleSince: .sinceBoot)
            return Seat(user: id, number: state.lastNumber, allowance: allowance)
        }
    }

    /// False if the connection has been dropped, and must then not act on what it has read.
    @discardableResult func mark(_ seat: Seat, isAtWork: Bool) -> Bool {
        state.withLock {
            ($0.users[seat.user]?.connections[seat.number]?.idleSince = isAtWork ? nil : .sinceBoot) != nil
        }
    }

    func remove(_ seat: Seat) {
        state.withLock { state in
            state.ended += 1
            state.users[seat.user]?.connections[seat.number] = nil
            if state.users[seat.user]?.connections.isEmpty == true { state.users[seat.user] = nil }
        }
        state.wakeAll()
    }

    func awaitEmpty(upTo patience: Duration) { state.wait(upTo: patience) { $0.ended == $0.lastNumber ? () : nil } }

    /// Requests that are under way are cancelled, and still answered.
    func dropAll() {
        for user in state.withLock({ exchange(&$0.users, with: [:]) }).values {
            for connection in user.connections.values { connection.stream.stopReading() }
        }
    }

    private static func dropLongestIdle(of user: inout User?) -> Bool {
        let idle = user?.connections.compactMap { number, connection in connection.idleSince.map { ($0, number) } }
        guard let (_, number) = idle?.min(by: <) else { return false }
        user?.connections.removeValue(forKey: number)?.stream.stopReading()
        return true
    }
}
