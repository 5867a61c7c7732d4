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

    @usableFromInline let pool: WorkerPool
    /// A read that is cancelled or late throws at once. A change throws only if it did not take effect.
    @usableFromInline let interruption: WorkerPool.Interruption
    @usableFromInline var timeout: Duration?

    @inlinable package func run<Value: Sendable>(_ body: @escaping @Sendable () throws -> Value) async throws -> Value {
        try await pool.run(interruption, timeout: timeout, body)
    }

    func limited(to timeout: Duration?) -> Lane { Lane(pool: pool, interruption: interruption, timeout: timeout) }
}
