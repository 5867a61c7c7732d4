import Keyhold

/// Holds the daemon's keychain while it is unlocked, and lets each caller have it as far as they are granted.
package final class KeychainKeeper: Sendable {
    package struct Configuration: Sendable {
        package let home: Home
        /// With `options.passphrase`, what unlocks the keychain with nobody asked, until it is first locked.
        package var pin: PINSource = .automatic
        package var options: Keychain.Options = Keychain.Options()
        /// How long an unlock lasts, unless it says otherwise.
        package var timeLimit: Duration?
        /// Whom the owner's requests ask when their client cannot.
        package var person: any Person = Nobody()
        /// Gets what the daemon's owner should know, and no client is told.
        package var report: @Sendable (String) -> Void = { _ in }
        /// Whether a lock outlasts the process, as it must where the next client has the daemon started again.
        var remembersLock: Bool = false
        /// The clock by which a suspend is noticed, or `nil` if one changes nothing.
        var timeAsleep: (@Sendable () -> Duration)?

        package init(home: Home) { self.home = home }
    }

    private typealias Secrets = (pin: PINSource, passphrase: PINSource)

    private struct Opened {
        let keychain: Keychain
        let isReplaced: WatchedFile<Bool>
        var lastUse: Duration = .sinceBoot
    }

    private struct Released {
        weak var core: OpenKeychain?
    }

    private struct State {
        var opened: Opened?
        /// What opens the keychain again with nobody asked.
        var secrets: Secrets?
        /// Keychains that were let go for their card's sake, and that a call may still be using.
        var released: [Released] = []
        var period: UnlockPeriod?
        var requests: RequestsAtWork = RequestsAtWork()
        var timeLimit: Duration?
        var failedPrompts: Int = 0
    }

    /// How long a card stays idle before other programs may have it.
    private static let cardPatience: Duration = .seconds(5)

    package let configuration: Configuration
    let deletedKeys: DeletedKeys = DeletedKeys()
    private let state: Monitor<State>
    private let log: ActivityLog
    private let grants: WatchedFile<[Grant]>
    private let unattendedTurn: InterruptibleLock = InterruptibleLock()
    private let promptTurn: InterruptibleLock = InterruptibleLock()

    init(_ configuration: Configuration) {
        self.configuration = configuration
        let staysLocked = configuration.remembersLock && FileSystem.exists(configuration.home.lockMarkPath)
        if staysLocked { configuration.report("the keychain was locked before, and stays so until `keyhold unlock`") }
        state = Monitor(
            State(
                secrets: staysLocked ? nil : (configuration.pin, configuration.options.passphrase),
                timeLimit: configuration.timeLimit))
        log = ActivityLog(configuration.home)
        grants = WatchedFile(configuration.home.grantsPath) {
            do {
                return try GrantsFile(in: configuration.home).read()
            } catch {
                configuration.report("\(error)")
                return []
            }
        }
    }

    /// Whether requests need no PIN, and for how much longer.
    var status: (isUnlocked: Bool, timeLeft: Duration?) {
        lockIfDue()
        return state.withLock { ($0.period != nil, $0.period?.timeLeft) }
    }

    /// `nil` for the daemon's own user, who needs none.
    func grants(of peer: Peer) -> [Grant]? { peer.isThisUser ? nil : grants.value.filter { $0.isHeld(by: peer) } }

    /// The keychain for one request of `peer`. If it is locked, the daemon's own user is asked through `person`.
    ///
    /// `person` also approves the uses that need presence. The daemon's own PIN never does.
    package func keychain(for peer: Peer, asking person: (any Person)?, results: ResultBudget? = nil) throws -> Keychain
    {
        let grants = grants(of: peer)
        let person = grants == nil ? person : nil
        var options = configuration.options
        options.presencePrompt = { try (person ?? Nobody()).approve($0) }
        options.managementKey = options.managementKey.asking(person ?? Nobody(), for: peer)
        let visitor = Visitor(peer, grants: grants, options: options, results: results.map(ResultBudget.Share.init))
        guard let grants else {
            return try (current() ?? openUnattended() ?? openInTurn(for: peer, asking: person)).visited(by: visitor)
        }
        return try keychainForOtherUser(hasGrant: !grants.isEmpty).visited(by: visitor)
    }

    /// Those of the present unlock, or of the next.
    var requests: RequestsAtWork { state.withLock { $0.requests } }

    /// Unlike a request that finds the keychain locked, this does not wait for a prompt that is showing elsewhere.
    func unlock(for peer: Peer, asking person: any Person, timeLimit: Duration?) throws {
        let wasUnlocked = status.isUnlocked
        if !wasUnlocked, try openUnattended() == nil { _ = try open(for: peer, asking: person) }
        guard !wasUnlocked || timeLimit != nil else { return }
        state.withLock { state in
            state.timeLimit = timeLimit ?? configuration.timeLimit
            if state.period != nil { state.period = newPeriod(state) }
        }
    }

    /// Closes the keychain, which logs the token out, and forgets the PIN.
    func lock(for peer: Peer) throws {
        // Even if the mark cannot be written, the keychain is locked before the error is told.
        let marking = Result { try markLock() }
        lock(for: peer) { _ in true }
        try marking.get()
    }

    /// Locks, and leaves a restarted daemon free to use its own PIN.
    func close() { lock { _ in true } }

    /// Does what is due with no request: locking, and letting go of an idle card.
    func tidy() {
        deletedKeys.forget(onlyExpired: true)
        current(isUse: false)?.forgetOldKeys()
        // Returned, so that the keychain closes after the state has been let go.
        _ = state.withLock { state -> Opened? in
            guard let opened = state.opened, .sinceBoot - opened.lastUse > Self.cardPatience,
                let core = try? opened.keychain.core,
                let secrets = try? core.secretsOfCard()
            else { return nil }
            state.released = state.released.filter { $0.core != nil } + [Released(core: core)]
            state.secrets = secrets
            return state.opened.take()
        }
    }

    /// `nil` if there is nothing to open it with. A PIN that fails is never tried again, since that could lock the token.
    @discardableResult func openUnattended() throws -> Keychain? {
        guard state.withLock({ $0.secrets != nil }) else { return nil }
        return try unattendedTurn.holding {
            if let keychain = current() { return keychain }
            guard let secrets = state.withLock({ $0.secrets }) else { return nil }
            do {
                return try open(with: (secrets.pin.asking(Nobody()), secrets.passphrase.asking(Nobody()))) {
                    $0.secrets != nil
                }
            } catch let error as KeychainError
                where [.missingPIN, .incorrectPIN, .pinLocked, .authenticationFailed].contains(error.code)
            {
                close()
                configuration.report("the keychain is locked until `keyhold unlock`: \(error.reason)")
                return nil
            }
        }
    }

    private func current(isUse: Bool = true) -> Keychain? {
        lockIfDue()
        let opened = state.withLock { state in
            if isUse { state.opened?.lastUse = .sinceBoot }
            return state.opened
        }
        guard let opened, opened.isReplaced.value else { return opened?.keychain }
        // The keychain has been recovered or moved. Only the daemon's own PIN, if it still has one, can follow it.
        state.withLock { if $0.opened?.isReplaced === opened.isReplaced { ($0.opened, $0.period) = (nil, nil) } }
        opened.keychain.close()
        return nil
    }

    /// Someone with no grant has nothing opened for them. Why opening fails is for the owner, since it names their files.
    private func keychainForOtherUser(hasGrant: Bool) throws -> Keychain {
        let keychain: Keychain?
        do {
            keychain = try current(isUse: hasGrant) ?? (hasGrant ? openUnattended() : nil)
        } catch let error as KeychainError where ![.cancelled, .keychainLocked].contains(error.code) {
            throw KeychainError(
                error.code, "the daemon cannot open its keychain",
                nextStep: "ask its own user to run `keyhold unlock`, which says why")
        }
        guard let keychain else { throw KeychainError.daemonLocked }
        return keychain
    }

    private func lockIfDue() {
        guard state.withLock({ $0.period?.isOver == true }) else { return }
        try? markLock()
        lock { $0.period?.isOver == true }
    }

    private func markLock() throws {
        if configuration.remembersLock { try FileSystem.replace(configuration.home.lockMarkPath, with: Bytes()) }
    }

    private func lock(for peer: Peer? = nil, if isDue: (State) -> Bool) {
        guard
            let former = state.withLock({ state -> State? in
                guard isDue(state) else { return nil }
                return exchange(&state, with: State(timeLimit: state.timeLimit, failedPrompts: state.failedPrompts))
            })
        else { return }
        former.requests.end()
        deletedKeys.forget(onlyExpired: false)
        former.opened?.keychain.close()
        for released in former.released { released.core?.close() }
        // A log that cannot be written must not keep the keychain open.
        if former.period != nil { try? log.record(operation: "lock", by: peer ?? .current) }
    }

    /// Requests that come together share one prompt, and its outcome.
    private func openInTurn(for peer: Peer, asking person: (any Person)?) throws -> Keychain {
        guard let person else { throw KeychainError.daemonLocked }
        let failuresBefore = state.withLock { $0.failedPrompts }
        return try promptTurn.holding {
            if let keychain = current() { return keychain }
            guard state.withLock({ $0.failedPrompts }) == failuresBefore else { throw KeychainError.daemonLocked }
            do {
                return try open(for: peer, asking: person)
            } catch let error as KeychainError where error.code != .cancelled {
                state.withLock { $0.failedPrompts += 1 }
                throw error.code == .missingPIN ? .daemonLocked.advising(error.reason) : error
            }
        }
    }

    private func open(for peer: Peer, asking person: any Person) throws -> Keychain {
        let source = PINSource.prompt.asking(person, for: peer)
        do {
            return try open(with: (source, source), for: peer) { _ in true }
        } catch let error as KeychainError {
            try? log.record(operation: "unlock", by: peer, failure: error.code)
            throw error
        }
    }

    private func open(with secrets: Secrets, for peer: Peer? = nil, keepingIf isWanted: (State) -> Bool) throws
        -> Keychain
    {
        var options = configuration.options
        options.passphrase = secrets.passphrase
        let keychain = try Keychain.open(home: configuration.home.path, pin: secrets.pin, options: options)
        if state.withLock({ $0.period == nil }) { try log.record(operation: "unlock", by: peer ?? .current) }
        if peer != nil, FileSystem.exists(configuration.home.lockMarkPath) {
            try FileSystem.remove(configuration.home.lockMarkPath)
        }
        let isReplaced = WatchedFile(configuration.home.settingsPath) { (try? keychain.core.hasBeenReplaced()) == true }
        return try state.withLock { state in
            guard isWanted(state) else { throw KeychainError.daemonLocked }
            let opened = state.opened ?? Opened(keychain: keychain, isReplaced: isReplaced)
            (state.opened, state.period) = (opened, state.period ?? newPeriod(state))
            return opened.keychain
        }
    }

    private func newPeriod(_ state: State) -> UnlockPeriod {
        UnlockPeriod(limit: state.timeLimit, timeAsleep: configuration.timeAsleep)
    }
}

extension KeychainError {
    static var daemonLocked: KeychainError {
        KeychainError(
            .keychainLocked, "the daemon's keychain is locked",
            nextStep: "run `keyhold unlock` as the daemon's own user")
    }
}
