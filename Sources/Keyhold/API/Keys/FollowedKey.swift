import Synchronization

/// Whichever key is a name's current one. `Keychain.followKey(named:every:)` makes it.
///
/// The name is looked up in the background, so using the key costs what it always does. While a look-up fails, as when
/// the database is away, the last version that was seen stays in use.
public final class FollowedKey: Sendable {
    /// The name that is followed, within the access group where it was first found.
    public let name: String

    private let keychain: Keychain
    private let query: Query<PrivateKey>
    /// `nil` while the name has no current key.
    private let latest: Mutex<PrivateKey?>
    /// Look-ups take turns, so that a slow one cannot bring an older version back.
    private let lookingUp: InterruptibleLock = InterruptibleLock()
    private let polling: Mutex<Task<Void, Never>?> = Mutex(nil)

    init(named name: String, in keychain: Keychain, every interval: Duration) throws {
        guard interval >= .milliseconds(10) else {
            throw KeychainError(
                .invalidInput, "a name cannot be looked up every \(interval)", nextStep: "allow 10 ms or more")
        }
        let anywhere = try Query.currentKey(named: name)
        let keys = try keychain.all(anywhere)
        guard let key = keys.first else { throw KeychainError.noCurrentKey(name) }
        guard keys.count == 1 else { throw KeychainError.nameInSeveralGroups(name) }
        self.name = name
        self.keychain = keychain
        query = anywhere.accessGroup(key.attributes.accessGroup ?? Keychain.defaultAccessGroup)
        latest = Mutex(key)
        let task = Task.detached { [weak self] in
            // The cap keeps a caller's idea of "never" from overflowing the clock.
            while (try? await Task.sleep(for: min(interval, .seconds(1 << 30)))) != nil, await self?.poll() == true {}
        }
        polling.withLock { $0 = task }
    }

    deinit { polling.withLock { $0?.cancel() } }

    /// The version that was current at the last look-up. It never waits.
    ///
    /// Take it once for each job, so that a signature and the version or public key that goes with it belong together.
    ///
    /// - Throws: `itemNotFound` while the name has no current key.
    public var current: PrivateKey {
        get throws {
            guard let key = latest.withLock({ $0 }) else { throw KeychainError.noCurrentKey(name) }
            return key
        }
    }

    /// Looks the name up now, as after a rotation by this process, and returns its current key.
    @discardableResult public func refresh() throws -> PrivateKey {
        try lookUp(in: keychain)
        return try current
    }

    /// Looks the name up now, and returns its current key.
    @discardableResult public func refresh() async throws -> PrivateKey {
        try await keychain.lane(for: .reading).run { try self.refresh() }
    }

    /// Gives `body` the ``current`` key. If that turns out to have been replaced and deleted since the last look-up,
    /// `body` runs again with the new one, so it should do nothing that cannot be repeated.
    public func withCurrent<Result>(_ body: (PrivateKey) throws -> Result) throws -> Result {
        var key = try latest.withLock { $0 } ?? refresh()
        while true {
            do {
                return try body(key)
            } catch let error as KeychainError where error.mayMeanDeletedKey {
                guard let newer = try? refresh(), newer.publicKey != key.publicKey else { throw error }
                key = newer
            }
        }
    }

    /// Gives `body` the ``current`` key, and then the new one if that has been replaced and deleted.
    public func withCurrent<Result>(
        isolation: isolated (any Actor)? = #isolation, _ body: (PrivateKey) async throws -> Result
    ) async throws -> Result {
        var key = if let known = latest.withLock({ $0 }) { known } else { try await refresh() }
        while true {
            do {
                return try await body(key)
            } catch let error as KeychainError where error.mayMeanDeletedKey {
                guard let newer = try? await refresh(), newer.publicKey != key.publicKey else { throw error }
                key = newer
            }
        }
    }

    /// False once the keychain has closed.
    private func poll() async -> Bool {
        guard keychain.engine.gate.acceptsCalls else { return false }
        // Nobody is waiting for this, so it must not have a locked daemon ask for the PIN.
        let unattended = keychain.authenticated(with: Authentication(interaction: .fail))
        // The observer hears of a failure, and the next look-up tries again.
        try? await keychain.lane(for: .reading).reporting(.followKey, key: name).run { try self.lookUp(in: unattended) }
        return true
    }

    private func lookUp(in source: Keychain) throws {
        try lookingUp.holding {
            let found = try source.first(query)?.authenticated(with: keychain.caller.authentication)
            latest.withLock { latest in
                // A key that has not changed is kept, with whatever it has opened and checked.
                if latest?.attributes.fields != found?.attributes.fields { latest = found }
            }
        }
    }
}

extension KeychainError {
    /// A token may call it a fault of its own when a key is destroyed in the middle of a use.
    fileprivate var mayMeanDeletedKey: Bool { code == .itemNotFound || code == .tokenFailed }
}
