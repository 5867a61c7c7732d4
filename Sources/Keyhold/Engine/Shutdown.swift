/// Closes a keychain once the calls that it has accepted are answered, or else at a deadline.
struct Shutdown: Sendable {
    /// For a keychain that has no timeout to go by.
    static let usualPatience: Duration = .seconds(10)
    /// What the token gets to log out in, if the calls have used up the time.
    private static let grace: Duration = .milliseconds(500)

    private let engine: any KeychainEngine
    private let deadline: Duration

    /// New calls are refused from here on.
    init(of engine: any KeychainEngine, within patience: Duration) {
        self.engine = engine
        // The cap keeps a caller's idea of "forever" from overflowing the clock.
        deadline = .sinceBoot + min(max(patience, .zero), .seconds(1 << 30))
        engine.gate.calls.roster.refuseNewCalls()
    }

    /// Whether every call was answered, and the token let go, in time.
    func finish() -> Bool {
        let roster = engine.gate.calls.roster
        let isDrained = roster.waitUntilEmpty(by: deadline)
        engine.gate.close()
        roster.stopJobs()
        // No thread can leave a call into a module, so one that nobody needs back does the logging out.
        let isClosed = Monitor(false)
        let close: @Sendable () -> Void = { [engine] in
            engine.close()
            isClosed.withLock { $0 = true }
            isClosed.wakeAll()
        }
        if !startThread(close) { close() }
        let wasInTime = isClosed.wait(upTo: max(deadline - .sinceBoot, Self.grace)) { $0 ? true : nil } ?? false
        return isDrained && wasInTime
    }

    /// It takes no notice of cancellation, since a cancelled caller still wants the keychain closed.
    func finishWithoutBlocking() async -> Bool {
        await withCheckedContinuation { continuation in
            let close: @Sendable () -> Void = { continuation.resume(returning: finish()) }
            if !startThread(close) { close() }
        }
    }
}
