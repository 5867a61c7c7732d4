import Glibc
import Keyhold

/// How long one unlock lasts: until its time is up, or the machine has slept.
struct UnlockPeriod {
    private let deadline: Duration?
    private let timeAsleep: (@Sendable () -> Duration)?
    private let asleepAtStart: Duration

    /// With no `timeAsleep`, sleep does not end it.
    init(limit: Duration?, timeAsleep: (@Sendable () -> Duration)?) {
        deadline = limit.map { .sinceBoot + $0 }
        self.timeAsleep = timeAsleep
        asleepAtStart = timeAsleep?() ?? .zero
    }

    /// Of the two clocks, only one runs while the machine is suspended.
    static func machinesTimeAsleep() -> Duration {
        var awake = timespec()
        let start = Duration.sinceBoot
        clock_gettime(CLOCK_MONOTONIC, &awake)
        // A delay between the two readings can only make this smaller, so a busy machine is not taken to have slept.
        return start - .seconds(awake.tv_sec) - .nanoseconds(awake.tv_nsec)
    }

    var timeLeft: Duration? { deadline.map { max($0 - .sinceBoot, .zero) } }

    var isOver: Bool { timeLeft == .zero || timeAsleep.map { $0() - asleepAtStart > .seconds(1) } == true }
}
