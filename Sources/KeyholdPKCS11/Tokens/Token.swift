internal import CPKCS11
import KeyholdBase
import Synchronization

/// A token, with the one login that the whole process shares. It reconnects by itself when the token comes back.
package final class Token: Sendable {
    enum Repetition {
        /// The work can be done again after a reconnection or a new login.
        case harmless
        /// The work may have taken effect although it failed, or it waits for a person.
        case once
    }

    private struct Login {
        var credential: Credential?
        var policy: TokenPolicy
        let workers: WorkerPool
        var users: Int = 1
        var connection: TokenConnection?
        var outage: Outage?
    }

    /// A run of failed attempts to reconnect.
    private struct Outage {
        let start: Duration
        let lastAttempt: Duration
        let error: KeychainError
    }

    package let info: TokenInfo
    let module: Module
    /// Some tokens keep one derived secret for all sessions.
    let derivation: InterruptibleLock = InterruptibleLock()
    /// The IDs of the wrapping keys that have passed their trial in this process.
    let provenWrappingKeys: Mutex<Set<Bytes>> = Mutex([])
    /// Rises with each login on sessions that were logged in before.
    let repeatedLogins: Atomic<Int> = Atomic(0)
    private let loginGuard: LoginGuard
    private let stretcher: PINStretcher
    private let connecting: InterruptibleLock = InterruptibleLock()
    private let login: Mutex<Login?> = Mutex(nil)
    private let outages: OutageWatch = OutageWatch(of: .token)

    init(module: Module, info: TokenInfo) {
        self.module = module
        self.info = info
        loginGuard = LoginGuard.guarding(info)
        stretcher = PINStretcher(for: info)
    }

    /// The threads for calls on this token: one for each session, so that a token that hangs holds up nothing else.
    package var workers: WorkerPool { login.withLock { $0?.workers } ?? .general }

    var provisioner: any KeyProvisioner {
        info.profile.usesPIVSlots ? PIVProvisioner(token: self) : GenericProvisioner(token: self)
    }

    // MARK: Logging in and out

    /// Each call that returns is balanced by ``logOut()``.
    func logIn(with credential: Credential?, policy: TokenPolicy) throws {
        try whileConnecting {
            guard login.withLock({ $0 == nil }) else {
                if let credential { try compareWithAcceptedPIN(credential) }
                return login.withLock { $0?.users += 1 }
            }
            var policy = policy
            let connection = try connect(with: credential, policy: &policy)
            outages.noteConnection()
            let workers = WorkerPool(threads: sessionLimit(under: policy), queueLimit: policy.queueLimit)
            login.withLock {
                $0 = Login(credential: credential?.remembered, policy: policy, workers: workers, connection: connection)
            }
        }
    }

    func logOut() {
        try? CallControl.uninterrupted {
            try whileConnecting {
                let ended = login.withLock { login in
                    login?.users -= 1
                    return login?.users == 0 ? login.take() : nil
                }
                guard let ended else { return }
                stretcher.forgetPINs()
                ended.connection?.close()
                module.logCardsOut()
            }
        }
    }

    /// Ends the present login. The next call starts a new one.
    func disconnect() { presentConnection?.retire() }

    var presentConnection: TokenConnection? { login.withLock { $0?.connection } }

    /// Checks a PIN while logged in, when the token itself would accept any.
    package func compareWithAcceptedPIN(_ credential: Credential) throws {
        guard let accepted = try current().credential?.pin, accepted != credential.pin else { return }
        throw KeychainError(
            .incorrectPIN, "the PIN is not the one that the token \(info.label.quoted) accepted",
            nextStep: "check the PIN")
    }

    /// The PIN that the process logged in with, for trials that no person should have to answer.
    package func acceptedCredential() throws -> Credential? { try current().credential }

    /// Presents the PIN for one use of a key, between the start of the operation and its one step.
    func authenticateUse(on session: TokenSession, with credential: Credential) throws {
        try present(credential, as: CKU_CONTEXT_SPECIFIC, on: session, policy: current().policy)
    }

    /// Logs in although the module may think that it is, so that the PIN reaches the token.
    func logInAfresh(on session: TokenSession, with given: Credential? = nil) throws {
        let login = try current()
        guard let credential = given ?? login.credential else { return }
        if info.profile.usesPIVSlots { try? session.logOut() }
        repeatedLogins.add(1, ordering: .sequentiallyConsistent)
        try present(credential, as: CKU_USER, on: session, policy: login.policy)
    }

    /// Whether the token took a stretched PIN, or `nil` if it is not a private one.
    package var isPINStretched: Bool? { stretcher.isStretched }

    /// Has every later change of the PIN stretch it. Until the first, the token goes on taking its present PIN.
    package func addPINSalt(for newPIN: Secret) throws { try stretcher.addSalt(for: newPIN) }

    /// Every error says which PIN holds, or that it cannot be known.
    package func changePIN(to newPIN: Secret) throws {
        var (hasLoggedIn, wasSent, hasChanged): (Bool, Bool, Bool?) = (false, false, nil)
        do {
            try module.lock.whileChangingPIN {
                // SoftHSM and the TPM's module check a PIN against what they read at their start, and so would take
                // one that another process has replaced since.
                if !module.usesCards { try restartModule() }
                let (oldPIN, blobs) = (try current().credential?.pin, module.lock.pinBlobs)
                defer { hasChanged = blobs.flatMap { before in module.lock.pinBlobs.map { $0 != before } } }
                try withSession(.once) { session, _ in
                    hasLoggedIn = true
                    try stretcher.install(newPIN) { newPIN in
                        _ = try stretcher.present(oldPIN) { oldPIN in
                            wasSent = true
                            try session.setPIN(from: oldPIN, to: newPIN)
                            return true
                        }
                    }
                }
            }
        } catch let error as KeychainError {
            guard wasSent else {
                let advice = "another process has changed it meanwhile; start again with the PIN that it set"
                throw error.withUnchangedPIN.recoded(
                    as: error.code, nextStep: error.code == .incorrectPIN && !hasLoggedIn ? advice : nil)
            }
            if hasChanged == true { remember(newPIN) }
            // SoftHSM goes on with the new PIN even if it could not write it.
            if hasChanged != nil { try? restartModule() }
            throw error.afterChangeOfPIN(thatTookEffect: hasChanged)
        }
        remember(newPIN)
    }

    /// Puts on the disk whatever a killed process did to a SoftHSM token, so that the store may rely on it.
    package func syncObjects() throws { try module.lock.syncObjects() }

    private func restartModule() throws {
        disconnect()
        try module.restart(after: module.library.generation)
    }

    private func remember(_ newPIN: Secret) {
        login.withLock { $0?.credential = Credential(pin: newPIN, isAttended: false).remembered }
        loginGuard.forgetRejections()
        module.renewal?.notePIN()
        // Yubico's module would go on replaying the old PIN.
        if module.usesCards { disconnect() }
    }

    /// Runs `body` as the security officer, who cannot be logged in beside the user. Other calls wait meanwhile.
    func asSecurityOfficer<Result>(pin: Secret, _ repetition: Repetition, _ body: (TokenSession) throws -> Result)
        throws -> Result
    {
        try reconnecting(while: { repetition == .harmless }) {
            try whileConnecting {
                // It opens before the user's sessions close, since a card's module would otherwise read the whole card again.
                let connection = try reconnectIfLost()
                let session = try TokenSession(module: module, token: connection.info)
                login.withLock { $0?.connection = nil }
                connection.close(patience: .seconds(30))
                defer {
                    try? session.logOut()
                    session.close()
                    module.logCardsOut()
                }
                try? session.logOut()
                try session.logInAsSecurityOfficer(pin: pin)
                return try body(session)
            }
        }
    }

    /// The public keys that the token shows to someone who has not logged in. Attributes do not tell, so it is tried.
    package func publicKeysBeforeLogin() throws -> [KnownKey] {
        try whileConnecting {
            guard !info.isAnonymous else { return try current().policy.knownKeys }
            login.withLock { $0?.connection.take() }?.close()
            let session = try openFirstSession()
            defer { session.close() }
            // Another library in the process may keep the token logged in.
            return try session.isLoggedIn() ? [] : session.keysBeforeLogin() ?? []
        }
    }

    // MARK: Running work

    // The inlined layers here and in the gate would each miss the processor's caches, which a software token empties
    // with every signature.

    /// Runs work on a session, and again if the connection or the login was lost and `repetition` allows it.
    @discardableResult func withSession<Result>(
        _ repetition: Repetition = .harmless, _ body: (TokenSession, TokenConnection) throws -> Result
    ) throws -> Result {
        var hasBegun = false
        var hasBlamedCard = false
        return try reconnecting(while: { repetition == .harmless || !hasBegun }) {
            try module.takingTurns {
                let connection = try liveConnection()
                do {
                    return try connection.withSession { session in
                        // Work that cannot be repeated must not be what discovers a dead or logged-out session.
                        if repetition == .once, info.needsLogin, try !session.isLoggedIn() {
                            try logInAfresh(on: session)
                        }
                        hasBegun = true
                        return try perform(on: session, repetition) { try body(session, connection) }
                    }
                } catch let error as KeychainError {
                    // A connection that has been retired already was ended on purpose, or its loss has been noted.
                    if error.code == .tokenAbsent, !connection.isRetired { outages.noteLoss() }
                    if error.code == .tokenAbsent { connection.retire() }
                    guard module.usesCards, error.mayLeaveCardHeld else { throw error }
                    // After a failure, ykcs11 2.2 may keep the card from every other program until it is stopped.
                    connection.retire()
                    module.logCardsOut()
                    // Another program may have disturbed the card just now, so the failure counts when it comes twice.
                    let mayBeDisturbance =
                        repetition == .harmless && error.isRefusal && !exchange(&hasBlamedCard, with: true)
                    throw mayBeDisturbance ? error.recoded(as: .tokenAbsent) : error
                }
            }
        }
    }

    /// Runs a search, which gives `nil` if it finds nothing. That is believed only of a list that has just been read.
    @inline(__always) func searching<Result>(
        _ repetition: Repetition = .harmless, _ search: (TokenSession, TokenConnection) throws -> Result?
    )
        throws -> Result?
    {
        let before = presentConnection
        var used: TokenConnection?
        let found = try withSession(repetition) { session, connection in
            used = connection
            return try search(session, connection)
        }
        guard found == nil, let used, used === before, used.profile.listRefresh != .atEachSearch else { return found }
        if used.profile.listRefresh == .atStart {
            // The restart comes while the session is held, so that no other call meets the module in between.
            try? used.withSession { _ in try module.restart(after: used.info.generation) }
        }
        used.retire()
        return try withSession(repetition, search)
    }

    /// Runs `body` again for as long as the token is absent, within the policy's patience.
    @inline(__always) func reconnecting<Result>(while mayRepeat: () -> Bool, _ body: () throws -> Result) throws
        -> Result
    {
        var backOff: BackOff?
        while true {
            do {
                return try body()
            } catch let error as KeychainError where error.code == .tokenAbsent && mayRepeat() {
                let login = try current()
                let patience = login.policy.reconnectPatience
                // Patience runs from the start of an outage. If each call had its own, a queue of them would wait in turn.
                let isGivenUp = login.outage.map { .sinceBoot - $0.start >= patience } ?? false
                if backOff == nil {
                    backOff = BackOff(from: .milliseconds(10), to: .milliseconds(500), givingUpAfter: patience)
                } else if try isGivenUp || backOff?.wait() != true {
                    throw error
                }
            }
        }
    }

    @inline(__always) private func perform<Result>(
        on session: TokenSession, _ repetition: Repetition, _ body: () throws -> Result
    ) throws
        -> Result
    {
        do {
            return try body()
        } catch let error as KeychainError where error.hasStatus(CKR_USER_NOT_LOGGED_IN) && repetition == .harmless {
            try logInAfresh(on: session)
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

    // MARK: Connecting

    private func current() throws -> Login {
        guard let login = login.withLock({ $0 }) else { throw KeychainError.closed }
        return login
    }

    private func whileConnecting<Result>(_ body: () throws -> Result) throws -> Result {
        try module.takingTurns { try connecting.holding(body) }
    }

    private func liveConnection() throws -> TokenConnection {
        if let connection = presentConnection, connection.isAlive, module.renewal?.isDue != true { return connection }
        let arrival = Duration.sinceBoot
        return try connecting.holding {
            if module.renewal?.begin() == true { try renewModule() }
            // Callers that queued behind a failed attempt share its answer.
            if let outage = try current().outage, outage.lastAttempt > arrival { throw outage.error }
            return try reconnectIfLost()
        }
    }

    /// A call that does not give its session back in time is left to finish, and the module waits for the next turn.
    private func renewModule() throws {
        // The wait for the sessions may have been long, so what the restart depends on is checked again.
        guard login.withLock({ $0?.connection.take() })?.close() == true, module.renewal?.isSafe == true else { return }
        try module.restart(after: module.library.generation)
        Memory.returnUnused()
    }

    private func reconnectIfLost() throws -> TokenConnection {
        var previous = try current()
        if let connection = previous.connection, connection.isAlive { return connection }
        let start = Duration.sinceBoot
        login.withLock { $0?.connection.take() }?.close()
        do {
            let connection = try connect(with: previous.credential, policy: &previous.policy)
            login.withLock {
                $0?.connection = connection
                $0?.outage = nil
            }
            outages.noteConnection()
            return connection
        } catch let error as KeychainError where error.code == .tokenAbsent || error.code == .moduleUnavailable {
            let absence = error.recoded(as: .tokenAbsent)
            let outage = Outage(start: previous.outage?.start ?? start, lastAttempt: .sinceBoot, error: absence)
            login.withLock { $0?.outage = outage }
            outages.noteLoss()
            throw absence
        }
    }

    /// A token that nothing else tells from its like teaches `policy` its keys, by which it is known from then on.
    private func connect(with credential: Credential?, policy: inout TokenPolicy) throws -> TokenConnection {
        let session = try openFirstSession()
        do {
            if !policy.knownKeys.isEmpty, try !session.mayHold(oneOf: policy.knownKeys) {
                throw KeychainError.wrongToken(info)
            }
            if info.isAnonymous { policy.knownKeys = try session.keysBeforeLogin() ?? [] }
            let card = try PIVCard(session.token)
            module.noteLogin(to: session.token)
            if let credential { try present(credential, as: CKU_USER, on: session, policy: policy) }
            return TokenConnection(
                first: session, limit: sessionLimit(under: policy), card: card,
                sharesFirstSearch: policy.sharesFirstSearch)
        } catch {
            session.close()
            let wasDisturbed = (error as? KeychainError)?.code == .wrongToken && PIVCard.isDisturbed(session.token)
            module.logCardsOut()
            throw wasDisturbed ? KeychainError.cardDisturbed : error
        }
    }

    private func openFirstSession() throws -> TokenSession {
        // A card's module remembers the PIN and the count of tries, and replays the one and reports the other unchecked.
        if module.hasLoggedIn(to: info) { module.logCardsOut() }
        return try TokenSession(module: module, token: TokenSearch.only(info.identity, among: module.tokens()))
    }

    private func present(_ credential: Credential, as user: CK_USER_TYPE, on session: TokenSession, policy: TokenPolicy)
        throws
    {
        try loginGuard.spendTry(of: credential, on: session, counting: RejectionCount(for: info, in: policy.home)) {
            try stretcher.present(credential.pin) { try session.logIn(as: user, pin: $0) }
        }
    }

    private func sessionLimit(under policy: TokenPolicy) -> Int {
        max(min(policy.sessionLimit ?? info.profile.sessionLimit, info.sessionLimit ?? 1024), 1)
    }
}

extension KeychainError {
    package static func wrongToken(_ token: TokenInfo) -> KeychainError {
        KeychainError(
            .wrongToken,
            "the token \(token.label.quoted) does not hold this keychain's \(token.isAnonymous ? "keys or its " : "")unlock key",
            nextStep: "connect the token that the keychain was made with"
                + (token.isAnonymous ? "; if this is it, with new keys, recover the keychain onto it" : ""))
    }

    package var withUnchangedPIN: KeychainError { concerning("the PIN has not been changed") }

    /// `tookEffect` is `nil` if the token's answer is all that there is to go by.
    fileprivate func afterChangeOfPIN(thatTookEffect tookEffect: Bool?) -> KeychainError {
        if tookEffect == true {
            return concerning("the PIN has been changed, but may not be safe on the disk").recoded(
                as: code, nextStep: "use the new PIN, check the disk, and keep the old PIN in case the power fails")
        }
        guard tookEffect == nil, code == .tokenAbsent || code == .tokenFailed else { return withUnchangedPIN }
        return concerning("the PIN may or may not have been changed").recoded(
            as: .outcomeUnknown, nextStep: "keep both PINs; try the new one once, and then the old one")
    }

    /// A card that only asks for its PIN or a touch has answered in good order.
    fileprivate var mayLeaveCardHeld: Bool {
        code == .tokenAbsent
            || (tokenStatus != nil && !hasStatus(CKR_USER_NOT_LOGGED_IN) && !isAboutTemplate
                && !hasStatus(CKR_MECHANISM_PARAM_INVALID, CKR_ARGUMENTS_BAD))
    }
}
