import KeyholdPKCS11

extension Keychain {
    /// How a keychain behaves while it is open.
    ///
    /// A process logs in to each token once. So the first keychain to open on a token sets its ``reconnectTimeout``,
    /// ``maximumSessions`` and ``maximumQueuedCalls``, for as long as any stays open.
    public struct Options: Sendable {
        /// Refuse every write, and write nothing to the store, as a read-only file system needs.
        public var isReadOnly: Bool
        /// How long a call may take before it throws `timedOut`.
        ///
        /// An `async` call that changes nothing returns on time even if the token hangs. A blocking call, or a write,
        /// stops at its next wait, since it cannot leave a call into the module.
        public var timeout: Duration?
        /// How long calls wait for a lost token, from when it was first missed. After that, each call looks for it
        /// and throws `tokenAbsent` without waiting, until it is back. Each call waits as long for a lost database.
        public var reconnectTimeout: Duration
        /// How many sessions, and so how many calls at once, the token gets. By default 8, or 1 for cards and TPMs.
        public var maximumSessions: Int?
        /// How many `async` calls may wait for the token, or for the store, before more throw `busy`.
        public var maximumQueuedCalls: Int
        /// Asks the user to be present. It returns the PIN that they gave, or `nil` if they declined.
        ///
        /// It runs on the calling thread, or one of Keyhold's own, and may block. By default the terminal is asked.
        public var presencePrompt: (@Sendable (PresenceRequest) throws -> Secret?)?
        /// Let a PIN or a touch stand in for ``AccessControl/Constraints/biometry``, which is otherwise refused.
        public var treatsBiometryAsPresence: Bool = false
        /// Have `SecureEnclave.P256` make wrapped keys, which take no room on the token or in the store. Their
        /// `dataRepresentation` is then the key itself, encrypted. It needs a keychain that is opened directly.
        public var wrapsEnclaveKeys: Bool = false
        /// A YubiKey's management key, asked for only to make or destroy a key; or a blank token's SO PIN.
        public var managementKey: PINSource = .automatic
        /// The passphrase of a keychain that was made with one.
        public var passphrase: PINSource = .automatic
        /// Called after each operation, on the thread that did it. It should not block.
        ///
        /// New code should use ``observer``, which also hears of calls that never began or that their caller gave up.
        public var onEvent: (@Sendable (KeychainEvent) -> Void)?
        /// Called with each call's outcome as its caller sees it, `timedOut`, `cancelled` and `busy` included, and with
        /// each reconnection. It should not block.
        ///
        /// It hears of a call in the caller's own task or thread, just before the call returns. So it can read
        /// task-local values, such as a request's ID or a tracing span.
        public var observer: (@Sendable (KeychainEvent) -> Void)?
        /// A key will be used at once, so the search for the unlock key should serve for it too.
        package var expectsKeyUse: Bool = false

        /// The default options.
        public init() { self.init(isReadOnly: false) }

        /// The options that are most often set. The others are set as properties.
        public init(
            isReadOnly: Bool = false, timeout: Duration? = nil, reconnectTimeout: Duration = .seconds(10),
            maximumSessions: Int? = nil, maximumQueuedCalls: Int = 10_000,
            observer: (@Sendable (KeychainEvent) -> Void)? = nil
        ) {
            self.isReadOnly = isReadOnly
            self.timeout = timeout
            self.reconnectTimeout = reconnectTimeout
            self.maximumSessions = maximumSessions
            self.maximumQueuedCalls = maximumQueuedCalls
            self.observer = observer
        }
    }

    /// What a new keychain is made on.
    public struct Setup: Sendable {
        /// The token: `yubikey` or `tpm` for the one such device, or a `pkcs11:` URI. With none, the keychain gets a
        /// SoftHSM token of its own in its home, which is software and only as strong as its PIN.
        public var token: String?
        /// A `postgresql://` URL to keep a new or restored store at, in place of an SQLite file in the home. libpq's
        /// conventions apply, except that the URL may hold no password.
        public var store: String?
        /// The URI of an HMAC or RSA key on the token to unlock the store with, for tokens that cannot make one.
        public var unlockKey: String?
        /// Unlock the store with ``Keychain/Options/passphrase``, for tokens that can hold no unlock key.
        public var usesPassphrase: Bool = false
        /// First initialize a blank token under the label in ``token``, with ``Keychain/Options/managementKey`` as
        /// its security officer's PIN. A token that is initialized already is never touched. With `tpm` for the
        /// token, the label is `keyhold`.
        public var initializesToken: Bool = false
        /// The PIV slot for the unlock key on a YubiKey, such as `0x82`. By default it is the first free retired slot.
        public var pivSlot: UInt8?
        /// Gets a new keychain's recovery code, once. With none, only the token opens the store until a slot is added.
        public var deliverRecoveryCode: (@Sendable (RecoveryCode) throws -> Void)?
        /// Whether a restore that names no token brings back the private token in the backup, if it has one. Otherwise
        /// the keychain gets a new token, and the old one's keys are stranded.
        public var restoresToken: Bool = true
        /// Give the private token a PIN that is derived from the typed one with scrypt, so that each guess against a
        /// copy of its files costs 128 MiB and a fraction of a second. So does each process's first login.
        ///
        /// Keyhold 1.0.0 refuses such a home. With any other token, this throws `unsupported`.
        public var stretchesPIN: Bool = false
        /// The PIN of a token that a restore finds in the backup, where a new token's would come from elsewhere.
        package var restoredTokenPIN: PINSource?

        /// Describes a keychain on `token`.
        public init(token: String? = nil) { self.token = token }
    }
}

extension Keychain.Options {
    package func tokenPolicy(home: Home?) -> TokenPolicy {
        var policy = TokenPolicy()
        policy.sessionLimit = maximumSessions
        policy.queueLimit = maximumQueuedCalls
        policy.reconnectPatience = reconnectTimeout
        policy.home = home?.path
        policy.sharesFirstSearch = expectsKeyUse
        return policy
    }

    /// One operation may need the management key several times, and should ask for it at most once.
    package func managementKeyAskedOnce() -> @Sendable () throws -> Secret {
        let answer = Monitor<Secret?>(nil)
        return { [managementKey] in
            try answer.withLock { answer in
                let key = try answer ?? managementKey.secret(for: .managementKey)
                answer = key
                return key
            }
        }
    }
}

extension Keychain.Setup {
    /// The token to use, or `nil` for a private one. It throws if the setup contradicts itself.
    package func tokenURI() throws -> TokenURI? {
        let unlockKeyURI = try unlockKey.map(TokenURI.init)
        let uri =
            try token.map { try DeviceName.token($0, isNew: initializesToken) }
            ?? unlockKeyURI?.filtered { ![.id, .object, .type].contains($0) }
        guard !(usesPassphrase && unlockKey != nil), !(initializesToken && uri == nil) else {
            throw KeychainError(
                .invalidInput,
                usesPassphrase
                    ? "a store is unlocked by a key or by a passphrase, not both" : "no token is named to initialize",
                nextStep: "leave one of the options out")
        }
        guard !stretchesPIN || uri == nil else { throw KeychainError.cannotStretchPIN }
        return uri
    }
}
