import KeyholdPKCS11
import KeyholdStore
import Synchronization

/// A keychain's token, logged in, and its store, unlocked. It closes when the last keychain and key that use it are gone.
package final class OpenKeychain: Sendable {
    package let home: Home
    package let store: Store
    package let settings: Settings
    let login: TokenLogin
    let gate: Gate
    /// Keeps threads from each making a presence key.
    let presenceKeyCreation: InterruptibleLock = InterruptibleLock()
    /// Things that must live as long as the keychain, such as a test's temporary directory.
    let attachments: Mutex<[any Sendable]> = Mutex([])

    /// With a `login`, which then is the keychain's, no PIN is asked for.
    static func open(_ home: String?, pin: PINSource, options: Keychain.Options, login: TokenLogin? = nil) throws
        -> OpenKeychain
    {
        let gate = Gate(options, log: (try? Home(home)).map(ActivityLog.init))
        return try gate.pass(.open, for: Caller()) { _ in
            try OpenKeychain(home: Home(home), pin: pin, gate: gate, login: login)
        }
    }

    private init(home: Home, pin: PINSource, gate: Gate, login given: TokenLogin?) throws {
        let options = gate.options
        try StoreMove(home: home).finishInterrupted(options: options)
        let settings = try Settings(in: home)
        let backEnd = try settings.openBackEnd(in: home, options: options)
        login = try given ?? settings.logIn(from: home, pin: pin, options: options)
        let secret = try settings.unlock.secret(on: login.token, options: options)
        let store = try Store(
            backEnd, identity: settings.identity, secret: secret,
            follower: SettingsFollower(home: home, token: login.token))
        guard let store else { throw try settings.unlock.failure(on: login.token) }
        self.home = home
        self.settings = settings
        self.gate = gate
        self.store = store
        guard !options.isReadOnly else { return }
        // None of this is needed to use the keychain, and all is tried again at the next opening.
        if case .privateSoftHSM(let token) = try settings.tokenAddress(in: home) { try? token.writeConfiguration() }
        try? TokenKeyLifecycle(core: self).settleAbandonedIntents()
        if login.token.info.isAnonymous, settings.usesPassphrase {
            try? settings.remember(cardKeys: login.token.publicKeysBeforeLogin(), in: home)
        }
    }

    deinit { close() }

    package var token: Token {
        get throws {
            try gate.requireOpen()
            return login.token
        }
    }

    var options: Keychain.Options { gate.options }

    /// The ID of the unlock slot in use. It marks the token keys that this keychain made, and names its device root.
    /// A copy that was restored elsewhere has another.
    var owner: Bytes { settings.identity.slotID }

    /// The ID of the unlock key as it is now, which a rekey may have changed since the settings were read.
    func unlockKeyID() throws -> Bytes? { try store.secretInUse().unlockKeyID }

    /// Stays the same for as long as no process changes an item.
    package func writeCount() throws -> Int64 { try store.writeCount() }

    /// Makes one small read, which also follows a rekey by another process.
    func checkStore() throws { _ = try store.read { try Presence.keyRecord(of: self, in: $0) } }

    /// Whether the home has gone to another token or store since this was opened.
    package func hasBeenReplaced() throws -> Bool {
        let current = try Settings(in: home)
        return current.identity.slotID != owner || current.database != settings.database
    }

    /// What opens the keychain again without asking, if its token is a card, which other programs may be waiting for.
    package func secretsOfCard() throws -> (pin: PINSource, passphrase: PINSource)? {
        guard try token.info.profile.isPIVCard else { return nil }
        let passphrase: PINSource =
            if case .passphrase(let secret) = try store.secretInUse() { .value(secret) } else { .prompt }
        return (PINSource(reusing: try token.acceptedCredential()), passphrase)
    }

    /// Runs a maintenance job in its turn. A job that was ahead of it may have taken the home to another token or store,
    /// and this one must not then go by what it read when it opened.
    func takingTurn<Result>(_ body: () throws -> Result) throws -> Result {
        try home.takingTurn {
            guard try !hasBeenReplaced() else {
                throw KeychainError(
                    .keychainClosed,
                    "the keychain has been recovered or moved since it was opened, so nothing was done",
                    nextStep: "open it again, with the PIN that it has now")
            }
            return try body()
        }
    }

    package func close() {
        gate.close()
        store.close()
        login.close()
    }
}
