import KeyholdPKCS11
import KeyholdStore
import Synchronization

/// The token login and the unlocked store that all copies of a ``Keychain`` share.
package final class OpenKeychain: Sendable {
    package let home: Home
    let settings: Settings
    let options: Keychain.Options
    let tokenURI: TokenURI?
    package let store: Store
    /// Writers have their own threads, so that a queue of them cannot hold up the readers.
    let readers: WorkerPool
    let writers: WorkerPool
    /// Keeps threads from each making a presence key.
    let presenceKeyCreation: InterruptibleLock = InterruptibleLock()
    let login: TokenLogin
    /// Things that must live as long as the keychain, such as a test's temporary directory.
    package let attachments: Mutex<[any Sendable]> = Mutex([])
    private let locked: Atomic<Bool> = Atomic(false)
    private let closed: Atomic<Bool> = Atomic(false)

    init(home: Home, pin: PINSource, options: Keychain.Options) throws {
        try home.finishInterruptedMove(options: options)
        let settings = try Settings(in: home)
        let uri = try settings.token.map(TokenURI.init)
        let backEnd = try settings.openBackEnd(in: home, options: options)
        var policy = options.tokenPolicy(home: home)
        policy.knownKeys = settings.knownKeys
        let address = try settings.tokenAddress(in: home)
        login = try TokenLogin(address, policy: policy) { try pin.credential(for: $0, uri: uri) }
        let secret = try settings.unlock.secret(on: login.token, options: options)
        // Where the settings cannot be written, the older pin still leads to the newer root.
        let store = try Store(backEnd, identity: settings.identity, secret: secret) {
            try? Settings.advance(to: $0, in: home)
        }
        guard let store else { throw try settings.unlock.failure(on: login.token) }
        self.home = home
        self.settings = settings
        self.options = options
        self.store = store
        tokenURI = uri
        readers = WorkerPool(threads: 8, queueLimit: options.maximumQueuedCalls)
        writers = WorkerPool(threads: 32, queueLimit: options.maximumQueuedCalls)
        guard !options.isReadOnly else { return }
        // None of this is needed to use the keychain, and all is tried again at the next opening.
        if case .privateSoftHSM(let token) = address { try? token.writeConfiguration() }
        try? settleAbandonedIntents()
        if login.token.info.isAnonymous, settings.usesPassphrase {
            try? settings.remember(cardKeys: login.token.publicKeysBeforeLogin(), in: home)
        }
    }

    deinit { close() }

    package var token: Token {
        get throws {
            try requireOpen()
            return login.token
        }
    }

    var tokenInfo: TokenInfo { login.token.info }

    /// Marks the token keys that this keychain made. A copy that was restored elsewhere has another mark.
    var owner: Bytes { settings.identity.slotID }

    var isLocked: Bool {
        get { locked.load(ordering: .acquiring) }
        set { locked.store(newValue, ordering: .releasing) }
    }

    func close() {
        closed.store(true, ordering: .releasing)
        store.close()
        login.close()
    }

    var isClosed: Bool { closed.load(ordering: .acquiring) }

    func requireOpen() throws {
        if isClosed { throw KeychainError.closed }
    }

    func requireWritable() throws {
        try requireOpen()
        guard options.isReadOnly else { return }
        throw KeychainError(.readOnly, "the keychain was opened read-only", nextStep: "open it for writing")
    }

    func perform<Result>(
        _ operation: KeychainEvent.Operation, key: @autoclosure () -> String? = nil, _ body: () throws -> Result
    ) throws -> Result {
        try options.observing(operation, key: key()) {
            try requireOpen()
            return try body()
        }
    }
}
