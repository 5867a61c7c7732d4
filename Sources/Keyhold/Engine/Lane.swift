/// Where the blocking twin of an `async` call runs, so that Swift's cooperative threads never wait.
@usableFromInline package struct Lane: Sendable {
    package enum Work: Sendable {
        case reading
        case writing
        /// Using the token, and changing nothing.
        case token
        /// A change that may wait for a person, or for a key to be made.
        case slowChange
    }

    /// For long work that changes nothing.
    package static let slowReading: Lane = Lane(pool: .general, interruption: .abandon)
    static let computation: Lane = Lane(pool: .computation, interruption: .abandon)
    /// For long work that changes something.
    package static let maintenance: Lane = Lane(pool: .general, interruption: .awaitOutcome)

    let pool: WorkerPool
    /// A read that is cancelled or late throws at once. A change throws only if it did not take effect.
    let interruption: WorkerPool.Interruption
    var timeout: Duration?
    /// Set for the calls of a keychain or a key.
    private var tracking: (calls: CallTracker, subject: CallTracker.Subject)?
    /// Set for the parts of a call that has been accepted as a whole.
    private var isPart: Bool = false

    init(pool: WorkerPool, interruption: WorkerPool.Interruption, timeout: Duration? = nil) {
        (self.pool, self.interruption, self.timeout) = (pool, interruption, timeout)
    }

    /// Inlined, and the rest is not generic, since working out types at run time costs more than the hand-over itself.
    @inlinable package func run<Value: Sendable>(_ body: @escaping @Sendable () throws -> Value) async throws -> Value {
        let slot = ResultSlot<Value>()
        try await perform { slot.value = try body() }
        return try slot.result()
    }

    @usableFromInline func perform(_ body: @escaping @Sendable () throws -> Void) async throws {
        guard let (calls, subject) = tracking else {
            return try await pool.perform(interruption, timeout: timeout, body)
        }
        func handOver() async throws {
            try await pool.perform(interruption, timeout: timeout, listedIn: calls.roster) { try calls.working(body) }
        }
        if isPart { try await handOver() } else { try await calls.track(awaiting: subject, handOver) }
    }

    /// Runs a blocking call of several steps on the caller's own thread, as one call with one deadline.
    func runHere<Value>(_ body: () throws -> Value) throws -> Value {
        try CallControl.limited(to: timeout) {
            guard let (calls, subject) = tracking else { return try body() }
            return try calls.track(subject, body)
        }
    }

    /// Runs one call whose parts go side by side, on the lane that `body` is given.
    func runInParts(_ body: (Lane) async throws -> Void) async throws {
        guard let (calls, subject) = tracking else { return try await body(self) }
        var parts = self
        parts.isPart = true
        try await calls.track(awaiting: subject) { try await body(parts) }
    }

    func limited(to timeout: Duration?) -> Lane {
        var lane = self
        lane.timeout = timeout
        return lane
    }

    func tracked(by calls: CallTracker, as operation: KeychainEvent.Operation, key: String? = nil) -> Lane {
        var lane = self
        lane.tracking = (calls, CallTracker.Subject(operation: operation, key: key))
        return lane
    }

    /// The same lane, for a call that opens a keychain with these options.
    func opening(_ options: Keychain.Options) -> Lane { tracked(by: CallTracker(options), as: .open) }

    /// The same lane, for a call of another kind than its usual one.
    func reporting(_ operation: KeychainEvent.Operation, key: String? = nil) -> Lane {
        tracking.map { tracked(by: $0.calls, as: operation, key: key ?? $0.subject.key) } ?? self
    }
}
