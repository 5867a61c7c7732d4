/// Follows each call as its caller sees it: from when it is made, through any queue, to its answer.
///
/// A call may pass the ``Gate`` several times, or never. It is accepted once, and the observer hears of it once.
final class CallTracker: Sendable {
    /// What a call's event says it is.
    struct Subject: Sendable {
        let operation: KeychainEvent.Operation
        var key: String?
    }

    /// Whose call this thread is working on.
    private static let ofThread: ThreadLocal<CallTracker> = ThreadLocal()

    let roster: CallRoster = CallRoster()
    private let observer: (@Sendable (KeychainEvent) -> Void)?
    private let onEvent: (@Sendable (KeychainEvent) -> Void)?

    init(_ options: Keychain.Options) { (observer, onEvent) = (options.observer, options.onEvent) }

    /// Runs a blocking call, or a step of a call that this thread is working on.
    @inline(__always) func track<Result>(_ subject: Subject, _ body: () throws -> Result) throws -> Result {
        let outer = Self.ofThread.value
        // An `async` opening is tracked before there is a keychain, and so by another tracker than the keychain's own.
        guard outer !== self, outer == nil || subject.operation != .open else { return try body() }
        let start = try accept(subject)
        var failure: (any Error)?
        defer { finish(subject, since: start, failure: failure) }
        do {
            return try working(body)
        } catch {
            failure = error
            throw error
        }
    }

    /// Runs an `async` call. The observer hears of it in the caller's task, and so has its task-local values.
    func track(awaiting subject: Subject, _ body: () async throws -> Void) async throws {
        let start = try accept(subject)
        var failure: (any Error)?
        defer { finish(subject, since: start, failure: failure) }
        do {
            try await body()
        } catch {
            failure = error
            throw error
        }
    }

    /// Does the work of a call that has been accepted. Its caller may have left, so reconnections are reported from here.
    @inline(__always) func working<Result>(_ body: () throws -> Result) rethrows -> Result {
        guard let observer else { return try Self.ofThread.holding(self, body) }
        let ended = OutageWatch.Ended()
        defer {
            for (subject, duration) in ended.outages {
                observer(KeychainEvent(operation: .reconnecting(subject), key: nil, duration: duration, failure: nil))
            }
        }
        return try ended.collect { try Self.ofThread.holding(self, body) }
    }

    private func accept(_ subject: Subject) throws -> Duration? {
        guard roster.enter() else {
            let event = KeychainEvent(
                operation: subject.operation, key: subject.key, duration: .zero, failure: .keychainClosed)
            // The gate, which this call never reaches, reports those that it refuses in the same way.
            onEvent?(event)
            observer?(event)
            throw KeychainError.closed
        }
        return observer == nil ? nil : .sinceBoot
    }

    private func finish(_ subject: Subject, since start: Duration?, failure: (any Error)?) {
        defer { roster.leave() }
        guard let observer, let start else { return }
        observer(
            KeychainEvent(
                operation: subject.operation, key: subject.key, duration: .sinceBoot - start,
                failure: failure.map { ($0 as? KeychainError)?.code ?? .cancelled }))
    }
}

extension KeychainEvent.Operation {
    fileprivate static func reconnecting(_ subject: OutageWatch.Subject) -> Self {
        switch subject {
        case .token: .reconnectToken
        case .store: .reconnectStore
        case .daemon: .reconnectDaemon
        }
    }
}
