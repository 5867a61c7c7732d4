internal import CPKCS11
import KeyholdBase
import Synchronization

/// How a process uses a token. The first to log in sets it for as long as anyone stays logged in.
package struct TokenPolicy: Sendable {
    package var sessionLimit: Int?
    package var queueLimit: Int = 10_000
    package var reconnectPatience: Duration = .seconds(10)
    /// Where rejected PINs are counted.
    package var home: String?
    /// A public key that the right token shows before login. A token without it is never sent the PIN.
    package var landmark: (id: Bytes, publicKey: Bytes)?

    package init() {}
}

/// A token, with the one login that the whole process shares. It reconnects by itself when the token comes back.
package final class Token: Sendable {
    private struct Login {
        var credential: Credential?
        let policy: TokenPolicy
        let workers: WorkerPool
        var users: Int = 1
        var connection: TokenConnection?
        var outage: Outage?
    }

    /// A run of failed attempts to reconnect.
    private struct Outage {
        let start: ContinuousClock.Instant
        let lastAttempt: ContinuousClock.Instant
        let error: KeychainError
    }

    package let info: TokenInfo
    let module: Module
    /// Some tokens keep one derived secret for all sessions.
    let derivation: Turnstile = Turnstile()
    private let loginGuard: LoginGuard
    private let connecting: Turnstile = Turnstile()
    private let login: Mutex<Login?> = Mutex(nil)

    init(module: Module, info: TokenInfo) {
        self.module = module
        self.info = info
        loginGuard = LoginGuard.guarding(info)
    }

    /// The threads for calls on this token: one for each session, so that a token that hangs holds up nothing else.
    package var workers: WorkerPool { login.withLock { $0?.workers } ?? .general }

    /// Each call that returns is balanced by ``logOut()``.
    func logIn(with credential: Credential?, policy: TokenPolicy) throws {
        try connecting.holding {
            guard login.withLock({ $0 == nil }) else {
                if let credential { try compareWithAcceptedPIN(credential) }
                return login.withLock { $0?.users += 1 }
            }
            let connection = try connect(with: credential, policy: policy)
            let workers = WorkerPool(threads: sessionLimit(under: policy), queueLimit: policy.queueLimit)
            // Later logins with it are not the person's own.
            let kept = credential.map { Credential(pin: $0.pin, isAttended: false) }
            login.withLock { $0 = Login(credential: kept, policy: policy, workers: workers, connection: connection) }
        }
    }

    func logOut() {
        try? CallControl.uninterrupted {
            try connecting.holding {
                let ended = login.withLock { login in
                    login?.users -= 1
                    return login?.users == 0 ? login.take() : nil
                }
                ended?.connection?.close()
            }
        }
    }

    /// Checks a PIN while logged in, when the token itself would accept any.
    package func compareWithAcceptedPIN(_ credential: Credential) throws {
        guard let accepted = try current().credential?.pin, accepted != credential.pin else { return }
        throw KeychainError(
            .incorrectPIN, "the PIN is not the one that the token \(info.label.quoted) accepted",
            nextStep: "check the PIN")
    }

    /// The PIN that the process logged in with, for trials that no person should have to answer.
    func acceptedCredential() throws -> Credential? { try current().credential }

    /// Presents the PIN for one use of a key, between the start of the operation and its one step.
    func authenticateUse(on session: TokenSession, with credential: Credential) throws {
        try spendTry(of: credential, on: session, policy: current().policy) {
            try session.logIn(as: CKU_CONTEXT_SPECIFIC, pin: credential.pin)
        }
    }

    package func changePIN(to newPIN: Secret) throws {
        let login = try current()
        let credential = login.credential ?? Credential(pin: nil, isAttended: false)
        try withSession(.once) { session, _ in
            try module.lock.whileWriting {
                try TokenSession.withPIN(credential.pin) { old, oldCount in
                    try TokenSession.withPIN(newPIN) { new, newCount in
                        try session.call("C_SetPIN") {
                            $0.pointee.C_SetPIN?(session.handle, old, oldCount, new, newCount)
                        }
                    }
                }
            }
        }
        self.login.withLock { $0?.credential = Credential(pin: newPIN, isAttended: false) }
        loginGuard.forgetRejections()
    }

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

    /// Runs `body` as the security officer, who cannot be logged in beside the user. Other calls wait meanwhile.
    func asSecurityOfficer<Result>(pin: Secret, _ body: (TokenSession) throws -> Result) throws -> Result {
        try connecting.holding {
            let policy = try current().policy
            login.withLock { $0?.connection.take() }?.close(patience: .seconds(30))
            let session = try openFirstSession(policy: policy)
            defer { session.close() }
            try session.logInAsSecurityOfficer(pin: pin)
            return try body(session)
        }
    }

    var presentConnection: TokenConnection? { login.withLock { $0?.connection } }

    /// Ends the present login. The next call starts a new one.
    func disconnect() { presentConnection?.retire() }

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

    private func current() throws -> Login {
        guard let login = login.withLock({ $0 }) else { throw KeychainError.closed }
        return login
    }

    /// Patience runs from the start of an outage. If each call had its own, a queue of them would wait one after another.
    private func isGivenUp() throws -> Bool {
        let login = try current()
        return login.outage.map { $0.start.duration(to: .now) >= login.policy.reconnectPatience } ?? false
    }

    private func liveConnection() throws -> TokenConnection {
        if let connection = login.withLock({ $0?.connection }), !connection.isRetired { return connection }
        let arrival = ContinuousClock.now
        return try connecting.holding {
            let previous = try current()
            if let connection = previous.connection, !connection.isRetired { return connection }
            // Callers that queued behind a failed attempt share its answer.
            if let outage = previous.outage, outage.lastAttempt > arrival { throw outage.error }
            login.withLock { $0?.connection.take() }?.close()
            do {
                let connection = try connect(with: previous.credential, policy: previous.policy)
                login.withLock {
                    $0?.connection = connection
                    $0?.outage = nil
                }
                return connection
            } catch let error as KeychainError where error.code == .tokenAbsent || error.code == .moduleUnavailable {
                let absence = error.recoded(as: .tokenAbsent)
                let outage = Outage(start: previous.outage?.start ?? arrival, lastAttempt: .now, error: absence)
                login.withLock { $0?.outage = outage }
                throw absence
            }
        }
    }

    private func connect(with credential: Credential?, policy: TokenPolicy) throws -> TokenConnection {
        let session = try openFirstSession(policy: policy)
        if let credential {
            try spendTry(of: credential, on: session, policy: policy) {
                try session.logIn(as: CKU_USER, pin: credential.pin)
            }
        }
        return TokenConnection(first: session, limit: sessionLimit(under: policy))
    }

    private func openFirstSession(policy: TokenPolicy) throws -> TokenSession {
        let session = try TokenSession(module: module, token: TokenSearch.only(info.identity, among: module.tokens()))
        guard let landmark = policy.landmark,
            try !session.publicKeys(withID: landmark.id).contains(where: { $0.publicBytes == landmark.publicKey })
        else { return session }
        throw KeychainError.wrongToken(info)
    }

    private func logInAgain(on session: TokenSession) throws {
        let login = try current()
        guard let credential = login.credential else { return }
        try spendTry(of: credential, on: session, policy: login.policy) {
            try session.logIn(as: CKU_USER, pin: credential.pin)
        }
    }

    private func spendTry(
        of credential: Credential, on session: TokenSession, policy: TokenPolicy, send: () throws -> Bool
    ) throws {
        try loginGuard.spendTry(
            of: credential, on: session, counting: RejectionCount(for: info, in: policy.home), send: send)
    }

    private func sessionLimit(under policy: TokenPolicy) -> Int {
        max(min(policy.sessionLimit ?? info.profile.sessionLimit, info.sessionLimit ?? 1024), 1)
    }
}

extension KeychainError {
    package static func wrongToken(_ token: TokenInfo) -> KeychainError {
        KeychainError(
            .wrongToken, "the token \(token.label.quoted) does not hold this keychain's unlock key",
            nextStep: "connect the token that the keychain was made with")
    }
}
