import Glibc
import Synchronization

/// The deadline and the cancellation of one call, visible to everything that waits on the call's behalf.
package final class CallControl: Sendable {
    private static let ofThread: ThreadLocal<CallControl> = ThreadLocal()

    private let deadline: Duration?
    private let isCancelled: Atomic<Bool> = Atomic(false)
    private let isCutOff: Atomic<Bool> = Atomic(false)
    private let isAbandoned: (@Sendable () -> Bool)?

    /// The call also counts as cancelled once `isAbandoned` says so.
    package init(timeout: Duration?, isAbandoned: (@Sendable () -> Bool)? = nil) {
        self.isAbandoned = isAbandoned
        // The cap keeps a caller's idea of "forever" from overflowing the clock.
        deadline = timeout.map { .sinceBoot + min(max($0, .zero), .seconds(1 << 30)) }
    }

    package func cancel() { isCancelled.store(true, ordering: .relaxed) }

    /// Ends the call because its keychain has closed.
    func cutOff() { isCutOff.store(true, ordering: .relaxed) }

    /// Why the call should stop, if it should.
    package var interruption: KeychainError? {
        if isCutOff.load(ordering: .relaxed) { return .closed }
        if isCancelled.load(ordering: .relaxed) || isAbandoned?() == true {
            return KeychainError(.cancelled, "the call was cancelled", nextStep: "make it again if it is still wanted")
        }
        guard let deadline, deadline <= .sinceBoot else { return nil }
        return KeychainError(
            .timedOut, "the call passed its deadline", nextStep: "check the token and the store, or allow more time")
    }

    package static var current: CallControl? { ofThread.value }

    package static func running<Result>(under control: CallControl, _ body: () throws -> Result) rethrows -> Result {
        try ofThread.holding(control, body)
    }

    package static func checkpoint() throws {
        if let interruption = current?.interruption { throw interruption }
    }

    /// Gives a blocking call its deadline, unless it is part of a call that has one.
    package static func limited<Result>(to timeout: Duration?, _ body: () throws -> Result) rethrows -> Result {
        guard let timeout, current == nil else { return try body() }
        return try running(under: CallControl(timeout: timeout), body)
    }

    /// Runs steps that must finish once an earlier step has taken effect.
    package static func uninterrupted<Result>(_ body: () throws -> Result) rethrows -> Result {
        try running(under: CallControl(timeout: nil), body)
    }
}

/// Growing pauses between attempts, with jitter so that rivals do not collide in step.
package struct BackOff {
    private var pause: Duration
    private let longestPause: Duration
    private let patience: Duration
    private var start: Duration?

    package init(from pause: Duration, to longestPause: Duration, givingUpAfter patience: Duration) {
        self.pause = pause
        self.longestPause = longestPause
        self.patience = patience
    }

    /// Pauses and returns true, or returns false when patience has run out.
    package mutating func wait() throws -> Bool {
        try CallControl.checkpoint()
        let start = self.start ?? .sinceBoot
        self.start = start
        guard .sinceBoot - start < patience else { return false }
        var interval = timespec(lasting: pause * Double.random(in: 0.5...1))
        nanosleep(&interval, nil)
        pause = min(pause * 2, longestPause)
        return true
    }
}

extension Duration {
    /// The clock for whatever each signature passes. `ContinuousClock.Instant` has no size until run time, which slows
    /// every type that holds one.
    package static var sinceBoot: Duration {
        var now = timespec()
        clock_gettime(CLOCK_BOOTTIME, &now)
        return Duration(secondsComponent: Int64(now.tv_sec), attosecondsComponent: Int64(now.tv_nsec) * 1_000_000_000)
    }
}

extension timespec {
    init(lasting duration: Duration) {
        let (seconds, attoseconds) = duration.components
        self.init(tv_sec: Int(seconds), tv_nsec: Int(attoseconds / 1_000_000_000))
    }
}
