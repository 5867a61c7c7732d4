/// A token and its encrypted store, behind one query API.
///
/// One keychain serves any number of threads and tasks. It closes when `close()` is called, or when the last copy of
/// it and the last key that came from it are gone.
///
/// Every call that can block also has an `async` form, which runs on one of Keyhold's own threads. If it is cancelled
/// or late, a read throws at once, and a write throws only if it did not commit.
public struct Keychain: Sendable {
    /// The access group of items that name none, unless the keychain is confined to others.
    public static let defaultAccessGroup: String = "default"

    let engine: any KeychainEngine
    private(set) var caller: Caller = Caller()

    init(_ core: OpenKeychain) { engine = LocalEngine(core) }

    package init(at address: DaemonAddress, options: Options) throws {
        engine = try RemoteEngine(at: address, options: options)
    }

    /// For maintenance, which works on the token and the store directly.
    package var core: OpenKeychain {
        get throws {
            guard let local = engine as? LocalEngine else { throw KeychainError.maintenance() }
            return local.core
        }
    }

    /// Makes a keychain and opens it.
    ///
    /// - Parameters:
    ///   - home: The directory to make it in. By default `KEYHOLD_HOME`, or else `keyhold` in the XDG data directory.
    ///   - setup: The token, and how it unlocks the store.
    ///   - pin: The token's PIN, which a new token takes as its own.
    ///   - options: How the keychain behaves while it is open.
    /// - Returns: The open keychain.
    /// - Throws: `keychainExists` if the home holds a keychain or part of one. Nothing is ever overwritten.
    public static func create(
        home: String? = nil, setup: Setup = Setup(), pin: PINSource = .automatic, options: Options = Options()
    ) throws -> Keychain { try Keychain(HomeBuilder(Home(home)).create(setup, pin: pin, options: options)) }

    /// Makes a keychain and opens it, without blocking the caller's thread.
    public static func create(
        home: String? = nil, setup: Setup = Setup(), pin: PINSource = .automatic, options: Options = Options()
    ) async throws -> Keychain {
        try await Lane.maintenance.opening(options).run {
            try create(home: home, setup: setup, pin: pin, options: options)
        }
    }

    /// Logs in to a keychain's token and unlocks its store.
    ///
    /// With a private SoftHSM token, this sets an environment variable for a moment. Other threads may read the
    /// environment meanwhile but must not change it, so a server should open its keychain as it starts.
    ///
    /// - Parameters:
    ///   - home: The keychain's directory. By default `KEYHOLD_HOME`, or else `keyhold` in the XDG data directory.
    ///   - pin: Where the token's PIN comes from.
    ///   - options: How the keychain behaves while it is open.
    /// - Returns: The open keychain.
    /// - Throws: ``KeychainError``, with code `keychainNotFound`, `tokenAbsent` or `incorrectPIN` most often.
    public static func open(home: String? = nil, pin: PINSource = .automatic, options: Options = Options()) throws
        -> Keychain
    { try Keychain(OpenKeychain.open(home, pin: pin, options: options)) }

    /// Logs in to a keychain's token and unlocks its store, without blocking the caller's thread.
    public static func open(home: String? = nil, pin: PINSource = .automatic, options: Options = Options()) async throws
        -> Keychain
    {
        try await Lane.slowReading.limited(to: options.timeout).opening(options).run {
            try open(home: home, pin: pin, options: options)
        }
    }

    /// Uses the keychain that a daemon holds, with no PIN and no token in this process.
    ///
    /// Items, keys, queries and transactions work as they do on an opened keychain, within what this user is granted.
    /// Maintenance throws `unsupported`. If the daemon is locked, the first call asks its own user for the PIN.
    ///
    /// - Parameters:
    ///   - socket: Where the daemon listens. By default `KEYHOLD_DAEMON`, or else wherever the daemon of `home` does.
    ///   - home: The keychain's directory. By default `KEYHOLD_HOME`, or else `keyhold` in the XDG data directory.
    ///   - options: How the keychain behaves. Calls wait `reconnectTimeout` for a daemon that has gone away.
    /// - Returns: The connected keychain.
    /// - Throws: `daemonUnavailable` if no daemon answers. It never falls back to opening the keychain.
    public static func connect(to socket: String? = nil, home: String? = nil, options: Options = Options()) throws
        -> Keychain
    {
        try Keychain(at: socket.map(DaemonAddress.init(path:)) ?? DaemonAddress.usual(for: home), options: options)
    }

    /// Uses the keychain that a daemon holds, without blocking the caller's thread.
    public static func connect(to socket: String? = nil, home: String? = nil, options: Options = Options()) async throws
        -> Keychain
    {
        try await Lane.slowReading.limited(to: options.timeout).opening(options).run {
            try connect(to: socket, home: home, options: options)
        }
    }

    /// The directory that holds the keychain. It is empty where another user's daemon does.
    public var home: String { engine.home }

    /// Wipes the store's keys and gives up the token's login. Every later call fails, on keys that came from it too.
    ///
    /// So do the calls that are still waiting. `close(within:)` lets them finish.
    public func close() { engine.close() }

    /// Wipes the store's keys and gives up the token's login, once the calls in flight have ended.
    ///
    /// It is `close(within:)` with the keychain's ``Options/timeout``, or with ten seconds if it has none.
    public func close() async { await close(within: engine.gate.options.timeout ?? Shutdown.usualPatience) }

    /// Refuses new calls, lets those that have been made finish, queued ones too, and then closes the keychain.
    ///
    /// It returns at most half a second after `patience`, even if the token hangs. The `async` calls that are left then
    /// throw `keychainClosed`, except that a write which has begun still says whether it committed.
    ///
    /// - Returns: Whether every call ended, and the token was let go, in time. The keychain is closed either way.
    @discardableResult public func close(within patience: Duration) -> Bool {
        Shutdown(of: engine, within: patience).finish()
    }

    /// Refuses new calls, lets those that have been made finish, and then closes. Cancelling does not cut it short.
    @discardableResult public func close(within patience: Duration) async -> Bool {
        await Shutdown(of: engine, within: patience).finishWithoutBlocking()
    }

    /// Whether ``lock()`` is in force.
    public var isLocked: Bool { engine.isLocked }

    /// Refuses the items whose accessibility is `whenUnlocked` until `unlock(pin:)`. Other processes are unaffected.
    public func lock() { engine.lock() }

    /// Ends a ``lock()``, if the PIN is the one that the token accepted.
    public func unlock(pin: PINSource = .automatic) throws { try engine.unlock(pin: pin, for: caller) }

    /// Ends a ``lock()``, if the PIN is the one that the token accepted.
    public func unlock(pin: PINSource = .automatic) async throws {
        try await lane(for: .slowChange).reporting(.unlock).run { try unlock(pin: pin) }
    }

    /// Has the token do real work, and reads the store. It throws what a real call would, so it suits a readiness probe.
    public func checkHealth() throws { try engine.checkHealth(for: caller) }

    /// Has the token do real work, and reads the store.
    public func checkHealth() async throws {
        try await lane(for: .token).reporting(.healthCheck).run { try checkHealth() }
    }

    /// The same keychain, seeing only the items of these access groups. New items go to the first.
    ///
    /// A confined keychain cannot be widened again. It keeps parts of one program apart, not processes.
    public func confined(to accessGroups: [String]) throws -> Keychain {
        guard !accessGroups.isEmpty, !accessGroups.contains("") else {
            throw KeychainError(
                .invalidInput, "no access group is named", nextStep: "name at least one, and none that is empty")
        }
        for group in accessGroups { try caller.requireAccess(to: group) }
        var confined = self
        confined.caller.accessGroups = accessGroups
        return confined
    }

    /// Asks the user to be present, unless the caller's approval still holds. It returns ``Authentication/approval``.
    package func approve() throws -> Secret { try engine.approve(for: caller) }

    package var treatsBiometryAsPresence: Bool { engine.options.treatsBiometryAsPresence }

    /// Where new items go.
    package var firstAccessGroup: String { caller.accessGroups?.first ?? Keychain.defaultAccessGroup }

    /// The same keychain, using `authentication` for the items and keys that ask for it.
    public func authenticated(with authentication: Authentication) -> Keychain {
        var authenticated = self
        authenticated.caller.authentication = authentication
        return authenticated
    }

    /// The same keychain, whose queries tell `report` of each damaged item and go on, where they would throw.
    ///
    /// It is for listing and rescuing what is whole. A damaged item looks absent to it, so do not use it to decide
    /// whether to make a new one. Writes and transactions still throw.
    public func skippingDamagedItems(report: @escaping @Sendable (KeychainError) -> Void) -> Keychain {
        var skipping = self
        skipping.caller.onDamagedItem = report
        return skipping
    }

    /// The same keychain, as the daemon lets `visitor` have it.
    package func visited(by visitor: Visitor) -> Keychain {
        var visited = self
        visited.caller.visitor = visitor
        return visited
    }

    /// Keeps things alive for as long as the keychain or any key from it is, such as a test's temporary directory.
    package func keep(_ attachments: any Sendable...) { engine.keep(attachments) }

    package func forgetOldKeys() { (engine as? LocalEngine)?.forgetOldKeys() }

    package func lane(for work: Lane.Work) -> Lane {
        engine.lane(for: work).tracked(by: engine.gate.calls, as: work == .reading || work == .token ? .read : .write)
    }

    /// For work on the whole store, which has no deadline.
    func maintenanceLane(_ operation: KeychainEvent.Operation) -> Lane {
        Lane.maintenance.tracked(by: engine.gate.calls, as: operation)
    }
}
