internal import CPKCS11
import KeyholdBase

// Running work on a session, and again if the connection or the login was lost.
extension Token {
    enum Repetition {
        /// The work can be done again after a reconnection or a new login.
        case harmless
        /// The work may have taken effect although it failed, or it waits for a person.
        case once
    }

    func withSession<Result>(
        _ repetition: Repetition = .harmless, _ body: (TokenSession, TokenConnection) throws -> Result
    ) throws -> Result {
        var backOff: BackOff?
        while true {
            var connection: TokenConnection?
            var hasBegun = false
            do {
                let live = try liveConnection()
                connection = live
                return try live.withSession { session in
                    // Work that cannot be repeated must not be what discovers a dead or logged-out session.
                    if repetition == .once, info.needsLogin, try !session.isLoggedIn() { try logInAgain(on: session) }
                    hasBegun = true
                    return try perform(on: session, repetition) { try body(session, live) }
                }
            } catch let error as KeychainError where error.code == .tokenAbsent {
                connection?.retire()
                guard repetition == .harmless || !hasBegun else { throw error }
                if backOff == nil {
                    backOff = BackOff(
                        from: .milliseconds(10), to: .milliseconds(500),
                        givingUpAfter: try current().policy.reconnectPatience)
                } else if try isGivenUp() || backOff?.wait() != true {
                    throw error
                }
            }
        }
    }

    private func perform<Result>(on session: TokenSession, _ repetition: Repetition, _ body: () throws -> Result) throws
        -> Result
    {
        do {
            return try body()
        } catch let error as KeychainError where error.hasStatus(CKR_USER_NOT_LOGGED_IN) && repetition == .harmless {
            try logInAgain(on: session)
            do {
                return try body()
            } catch let error as KeychainError where error.hasStatus(CKR_OPERATION_ACTIVE) {
                throw KeychainError(status: CKR_SESSION_CLOSED, from: "C_Login")
            }
        } catch let error as KeychainError where error.code == .tokenFailed {
            // A general error is sometimes how a lost connection looks, and then the session is gone too.
            throw (try? session.isLoggedIn()) == nil ? error.recoded(as: .tokenAbsent) : error
        }
    }

    /// Patience runs from the start of an outage. If each call had its own, a queue of them would wait one after another.
    private func isGivenUp() throws -> Bool {
        let login = try current()
        return login.outage.map { $0.start.duration(to: .now) >= login.policy.reconnectPatience } ?? false
    }
}
