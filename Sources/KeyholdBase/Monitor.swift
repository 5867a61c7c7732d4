import Glibc

/// State behind a mutex, with a condition that threads can wait on.
@usableFromInline package final class Monitor<State>: @unchecked Sendable {
    @usableFromInline let mutex: UnsafeMutablePointer<pthread_mutex_t> = .allocate(capacity: 1)
    private let condition: UnsafeMutablePointer<pthread_cond_t> = .allocate(capacity: 1)
    @usableFromInline let state: UnsafeMutablePointer<State> = .allocate(capacity: 1)

    package init(_ initial: State) {
        state.initialize(to: initial)
        pthread_mutex_init(mutex, nil)
        var attributes = pthread_condattr_t()
        pthread_condattr_init(&attributes)
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC)
        pthread_cond_init(condition, &attributes)
        pthread_condattr_destroy(&attributes)
    }

    deinit {
        pthread_cond_destroy(condition)
        pthread_mutex_destroy(mutex)
        condition.deallocate()
        mutex.deallocate()
        state.deinitialize(count: 1).deallocate()
    }

    @inlinable package func withLock<Result>(_ body: (inout State) throws -> Result) rethrows -> Result {
        pthread_mutex_lock(mutex)
        defer { pthread_mutex_unlock(mutex) }
        return try body(&state.pointee)
    }

    /// Runs `attempt` now and after each wake-up until it gives a result. Returns `nil` after `patience`.
    package func wait<Result>(upTo patience: Duration, for attempt: (inout State) throws -> Result?) rethrows -> Result?
    {
        pthread_mutex_lock(mutex)
        defer { pthread_mutex_unlock(mutex) }
        if let result = try attempt(&state.pointee) { return result }
        var now = timespec()
        clock_gettime(CLOCK_MONOTONIC, &now)
        var limit = timespec(lasting: .seconds(now.tv_sec) + .nanoseconds(now.tv_nsec) + patience)
        while true {
            let hasExpired = pthread_cond_timedwait(condition, mutex, &limit) == ETIMEDOUT
            if let result = try attempt(&state.pointee) { return result }
            if hasExpired { return nil }
        }
    }

    /// Runs `attempt` until it gives a result, or the current call is cancelled or passes its deadline.
    @inlinable package func wait<Result>(for attempt: (inout State) throws -> Result?) throws -> Result {
        try withLock(attempt) ?? keepWaiting(for: attempt)
    }

    @usableFromInline func keepWaiting<Result>(for attempt: (inout State) throws -> Result?) throws -> Result {
        while true {
            if let result = try wait(upTo: .milliseconds(20), for: attempt) { return result }
            try CallControl.checkpoint()
        }
    }

    package func wakeOne() { pthread_cond_signal(condition) }

    package func wakeAll() { pthread_cond_broadcast(condition) }
}

/// A lock for long sections: waiting for it respects the current call's deadline and cancellation.
///
/// Threads have it in the order in which they came, so that one who takes it again and again cannot starve the rest.
package struct InterruptibleLock: Sendable {
    /// The first is the holder.
    private let queue: Monitor<[pthread_t]> = Monitor([])

    package init() {}

    package var isHeldByThisThread: Bool { queue.withLock { $0.first == pthread_self() } }

    package func holding<Result>(_ body: () throws -> Result) throws -> Result {
        let thread = pthread_self()
        queue.withLock { $0.append(thread) }
        defer {
            queue.withLock { queue in if let place = queue.lastIndex(of: thread) { queue.remove(at: place) } }
            queue.wakeAll()
        }
        try queue.wait { $0.first == thread ? () : nil }
        return try body()
    }
}
