import Glibc
import Synchronization

/// The calls that one keychain has accepted and not yet answered, so that closing it can wait for them.
@usableFromInline package final class CallRoster: Sendable {
    private let count: Atomic<Int> = Atomic(0)
    private let isDraining: Atomic<Bool> = Atomic(false)
    /// `nil` once they have been stopped.
    private let jobs: Mutex<[ObjectIdentifier: Job]?> = Mutex([:])

    package init() {}

    /// Accepts a call, which must then ``leave()``, unless the draining has begun.
    package func enter() -> Bool {
        // The call is counted first, so that either it sees the draining or the draining sees it.
        count.add(1, ordering: .sequentiallyConsistent)
        guard isDraining.load(ordering: .sequentiallyConsistent) else { return true }
        leave()
        return false
    }

    package func leave() { count.subtract(1, ordering: .sequentiallyConsistent) }

    package var acceptsCalls: Bool { !isDraining.load(ordering: .relaxed) }

    package func refuseNewCalls() { isDraining.store(true, ordering: .sequentiallyConsistent) }

    /// Whether every call has left by `deadline`. It polls, so that a call need wake nobody as it leaves.
    package func waitUntilEmpty(by deadline: Duration) -> Bool {
        while count.load(ordering: .sequentiallyConsistent) > 0 {
            guard .sinceBoot < deadline else { return false }
            usleep(1_000)
        }
        return true
    }

    /// Has the `async` calls throw `keychainClosed`, even those that wait behind a token which hangs.
    package func stopJobs() {
        for job in (jobs.withLock { $0.take() } ?? [:]).values {
            job.control.cutOff()
            job.stopIfInterrupted()
        }
    }

    func add(_ job: Job) {
        let isListed = jobs.withLock { jobs in
            jobs?[ObjectIdentifier(job)] = job
            return jobs != nil
        }
        if !isListed { job.control.cutOff() }
    }

    func remove(_ job: Job) { jobs.withLock { $0?[ObjectIdentifier(job)] = nil } }
}
