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
    package let attachments: Mutex<[any Sendable]> = Mutex([])

    static func open(_ home: String?, pin: PINSource, options: Keychain.Options) throws -> OpenKeychain {
        let gate = Gate(options)
        return try gate.pass(.open, for: Caller()) { _ in try OpenKeychain(home: Home(home), pin: pin, gate: gate) }
    }

    private init(home: Home, pin: PINSource, gate: Gate) throws {
        let options = gate.options
        try StoreMove(home: home).finishInterrupted(options: options)
        let settings = try Settings(in: home)
        let backEnd = try settings.openBackEnd(in: home, options: options)
        var policy = options.tokenPolicy(home: home)
        policy.knownKeys = settings.knownKeys
        let address = try settings.tokenAddress(in: home)
        login = try TokenLogin(address, policy: policy) { try pin.credential(for: $0, uri: address.uri) }
        let secret = try settings.unlock.secret(on: login.token, options: options)
        // Where the settings cannot be written, the older identity still leads to the newer root.
        let store = try Store(backEnd, identity: settings.identity, secret: secret) {
            try? Settings.advance(to: $0, in: home)
        }
        guard let store else { throw try settings.unlock.failure(on: login.token) }
        self.home = home
        self.settings = settings
        self.gate = gate
        self.store = store
        guard !options.isReadOnly else { return }
        // None of this is needed to use the keychain, and all is tried again at the next opening.
        if case .privateSoftHSM(let token) = address { try? token.writeConfiguration() }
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

    /// Makes one small read, which also follows a rekey by another process.
    func checkStore() throws { _ = try store.read { try Presence.keyRecord(of: self, in: $0) } }

    func close() {
        gate.close()
        store.close()
        login.close()
    }
}
