import Synchronization

/// What every operation passes on its way in. It refuses a closed keychain, sets the deadline, reports the event, and
/// hands it its trail in the log.
///
/// It hands the operation an ``AccessPolicy``, which every read, write and use of a caller's item needs. So a rule for
/// all operations has its home in one of the two.
final class Gate: Sendable {
    let options: Keychain.Options
    /// Only an open keychain's own gate has one.
    let log: ActivityLog?
    let approvals: Approvals = Approvals()
    let calls: CallTracker
    private let timeout: Duration?
    private let onEvent: (@Sendable (KeychainEvent) -> Void)?
    private let locked: Atomic<Bool> = Atomic(false)
    private let closed: Atomic<Bool> = Atomic(false)

    /// For keys in memory, which belong to no keychain.
    static let unguarded: Gate = Gate(Keychain.Options())

    init(_ options: Keychain.Options, log: ActivityLog? = nil) {
        self.options = options
        self.log = log
        calls = CallTracker(options)
        timeout = options.timeout
        onEvent = options.onEvent
    }

    var isLocked: Bool {
        get { locked.load(ordering: .acquiring) }
        set { locked.store(newValue, ordering: .releasing) }
    }

    func close() {
        closed.store(true, ordering: .releasing)
        approvals.removeAll()
        log?.reportOmissions()
    }

    /// False once closing has begun, although the calls that were accepted before may still pass.
    var acceptsCalls: Bool { calls.roster.acceptsCalls && !closed.load(ordering: .acquiring) }

    func requireOpen() throws {
        if closed.load(ordering: .acquiring) { throw KeychainError.closed }
    }

    func requireWritable() throws {
        try requireOpen()
        guard options.isReadOnly else { return }
        throw KeychainError(.readOnly, "the keychain was opened read-only", nextStep: "open it for writing")
    }

    /// Runs one operation for `caller`. `key` is how its event names the key that it concerns.
    @inline(__always) func pass<Result>(
        _ operation: KeychainEvent.Operation, for caller: Caller, key: String? = nil,
        _ body: (AccessPolicy) throws -> Result
    ) throws -> Result {
        try calls.track(CallTracker.Subject(operation: operation, key: key)) {
            try perform(operation, for: caller, key: key, body)
        }
    }

    @inline(__always) private func perform<Result>(
        _ operation: KeychainEvent.Operation, for caller: Caller, key: String?, _ body: (AccessPolicy) throws -> Result
    ) throws -> Result {
        let start = onEvent.map { _ in Duration.sinceBoot }
        var failure: KeychainError.Code?
        defer {
            if let onEvent, let start {
                onEvent(KeychainEvent(operation: operation, key: key, duration: .sinceBoot - start, failure: failure))
            }
        }
        do {
            try requireOpen()
            return try CallControl.limited(to: timeout) {
                try body(AccessPolicy(caller: caller, gate: self, operation: operation, trail: log?.trail(for: caller)))
            }
        } catch {
            failure = (error as? KeychainError)?.code ?? .cancelled
            // The PIN may have been changed, and sending the old one again would use up the token's tries.
            if failure == .incorrectPIN, approvals.held(by: caller) != nil { approvals.removeAll() }
            throw error
        }
    }

    /// Runs work on the whole store. It reaches every item, so a caller who is kept from some of them may not do it.
    /// It has no deadline, since the keychain's timeout is meant for single items.
    func passMaintenance<Result>(
        _ operation: KeychainEvent.Operation, for caller: Caller, writes: Bool = true, _ body: () throws -> Result
    ) throws -> Result {
        try CallControl.running(under: CallControl.current ?? CallControl(timeout: nil)) {
            try pass(operation, for: caller) { policy in
                if writes { try requireWritable() }
                try policy.requireAccessible(AccessControl(.whenUnlocked))
                guard caller.accessGroups == nil, caller.visitor == nil else {
                    throw KeychainError(
                        .notPermitted, "a confined keychain cannot work on the whole store",
                        nextStep: "use the keychain as it was opened")
                }
                return try policy.trail.changing(LogEntry(operation.name), body)
            }
        }
    }
}
