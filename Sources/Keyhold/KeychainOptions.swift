import KeyholdPKCS11

extension Keychain {
    /// How a keychain behaves while it is open.
    ///
    /// A process logs in to each token once. So the first keychain to open on a token sets its ``reconnectTimeout``,
    /// ``maximumSessions`` and ``maximumQueuedCalls``, for as long as any stays open.
    public struct Options: Sendable {
        /// Refuse every write, and write nothing to the store, as a read-only file system needs.
        public var isReadOnly: Bool = false
        /// How long a call may take before it throws `timedOut`.
        ///
        /// An `async` call that changes nothing returns on time even if the token hangs. A blocking call, or a write,
        /// stops at its next wait, since it cannot leave a call into the module.
        public var timeout: Duration?
        /// How long calls wait for a lost token, from when it was first missed. After that, each call looks for it
        /// and throws `tokenAbsent` without waiting, until it is back. Each call waits as long for a lost database.
        public var reconnectTimeout: Duration = .seconds(10)
        /// How many sessions, and so how many calls at once, the token gets. By default 8, or 1 for cards and TPMs.
        public var maximumSessions: Int?
        /// How many `async` calls may wait for the token, or for the store, before more throw `busy`.
        public var maximumQueuedCalls: Int = 10_000
        /// Asks the user to be present. It returns the PIN that they gave, or `nil` if they declined.
        ///
        /// It runs on the calling thread, or one of Keyhold's own, and may block. By default the terminal is asked.
        public var presencePrompt: (@Sendable (PresenceRequest) throws -> Secret?)?
        /// Let a PIN or a touch stand in for ``AccessControl/Constraints/biometry``, which is otherwise refused.
        public var treatsBiometryAsPresence: Bool = false
        /// A YubiKey's management key, asked for only to make or destroy a key; or a blank token's SO PIN.
        public var managementKey: PINSource = .automatic
        /// The passphrase of a keychain that was made with one.
        public var passphrase: PINSource = .automatic
        /// Called after each operation, on the thread that did it, for logs, metrics and audit. It should not block.
        public var onEvent: (@Sendable (KeychainEvent) -> Void)?

        /// The default options.
        public init() {}
    }
}

extension Keychain.Options {
    package func tokenPolicy(home: Home?) -> TokenPolicy {
        var policy = TokenPolicy()
        policy.sessionLimit = maximumSessions
        policy.queueLimit = maximumQueuedCalls
        policy.reconnectPatience = reconnectTimeout
        policy.home = home?.path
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

    /// Runs one operation under the deadline, and reports it.
    func observing<Result>(
        _ operation: KeychainEvent.Operation, key: @autoclosure () -> String? = nil, _ body: () throws -> Result
    ) throws -> Result {
        guard let onEvent else { return try CallControl.limited(to: timeout, body) }
        let start = ContinuousClock.now
        let result = Swift.Result { try CallControl.limited(to: timeout, body) }
        var failure: KeychainError.Code?
        if case .failure(let error) = result { failure = (error as? KeychainError)?.code ?? .cancelled }
        onEvent(KeychainEvent(operation: operation, key: key(), duration: start.duration(to: .now), failure: failure))
        return try result.get()
    }
}
