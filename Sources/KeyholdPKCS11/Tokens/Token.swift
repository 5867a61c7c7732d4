internal import CPKCS11
import KeyholdBase
import Synchronization

/// A token, with the one login that the whole process shares. It reconnects by itself when the token comes back.
package final class Token: Sendable {
    struct Login {
        var credential: Credential?
        let policy: TokenPolicy
        let workers: WorkerPool
        var users: Int = 1
        var connection: TokenConnection?
        var outage: Outage?
    }

    /// A run of failed attempts to reconnect.
    struct Outage {
        let start: ContinuousClock.Instant
        let lastAttempt: ContinuousClock.Instant
        let error: KeychainError
    }

    package let info: TokenInfo
    let module: Module
    /// Some tokens keep one derived secret for all sessions.
    let derivation: Turnstile = Turnstile()
    let loginGuard: LoginGuard
    let connecting: Turnstile = Turnstile()
    let login: Mutex<Login?> = Mutex(nil)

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

    var presentConnection: TokenConnection? { login.withLock { $0?.connection } }

    /// Ends the present login. The next call starts a new one.
    func disconnect() { presentConnection?.retire() }

    func current() throws -> Login {
        guard let login = login.withLock({ $0 }) else { throw KeychainError.closed }
        return login
    }

    func liveConnection() throws -> TokenConnection {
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

    func openFirstSession(policy: TokenPolicy) throws -> TokenSession {
        let session = try TokenSession(module: module, token: TokenSearch.only(info.identity, among: module.tokens()))
        guard let landmark = policy.landmark,
            try !session.publicKeys(withID: landmark.id).contains(where: { $0.publicBytes == landmark.publicKey })
        else { return session }
        throw KeychainError.wrongToken(info)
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
