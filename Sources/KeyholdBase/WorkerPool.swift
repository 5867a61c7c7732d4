import Glibc
import Synchronization

/// Threads of our own for calls that block, so that they never occupy Swift's cooperative pool.
///
/// Threads start when they are needed and end when they have been idle for a while.
package final class WorkerPool: Sendable {
    /// What happens to a call that is cancelled or times out while it runs.
    package enum Interruption: Sendable {
        /// The caller gets its error at once, and the result is thrown away. For calls that change nothing.
        case abandon
        /// The call is told, and the caller waits to learn whether it took effect.
        case awaitOutcome
    }

    private struct State {
        var queue: ArraySlice<any Job> = []
        var threads: Int = 0
        var idleThreads: Int = 0
        var timed: [ObjectIdentifier: any Job] = [:]
        var isWatchingDeadlines: Bool = false
    }

    /// For work that belongs to no open keychain or token, and for calls that wait for a person.
    package static let general: WorkerPool = WorkerPool(threads: 256, queueLimit: 10_000)

    /// For work that only computes, where more threads than cores would gain nothing.
    package static let computation: WorkerPool = WorkerPool(
        threads: sysconf(Int32(_SC_NPROCESSORS_ONLN)), queueLimit: 100_000)

    package let threadLimit: Int
    private let queueLimit: Int
    private let state: Monitor<State> = Monitor(State())

    package init(threads: Int, queueLimit: Int) {
        threadLimit = max(threads, 1)
        self.queueLimit = max(queueLimit, 1)
    }

    package func run<Value: Sendable>(
        _ interruption: Interruption, timeout: Duration? = nil, _ body: @escaping @Sendable () throws -> Value
    ) async throws -> Value {
        let job = Call(control: CallControl(timeout: timeout), interruption: interruption, body: body)
        return try await withTaskCancellationHandler {
            try await withCheckedThrowingContinuation { continuation in
                job.attach(continuation)
                guard !job.stopIfInterrupted() else { return }
                do { try submit(job, isTimed: timeout != nil) } catch { job.finish(.failure(error)) }
            }
        } onCancel: {
            job.control.cancel()
            job.stopIfInterrupted()
        }
    }

    private func submit(_ job: any Job, isTimed: Bool) throws {
        try state.withLock { state in
            if state.queue.count >= queueLimit { state.queue.removeAll { $0.isAnswered } }
            guard state.queue.count - state.idleThreads - (threadLimit - state.threads) < queueLimit else {
                throw KeychainError(
                    .busy, "\(queueLimit) calls are waiting already", nextStep: "shed load, or raise the queue limit")
            }
            if state.queue.count >= state.idleThreads, state.threads < threadLimit {
                if startThread({ self.work() }) {
                    state.threads += 1
                    state.idleThreads += 1
                } else if state.threads == 0 {
                    throw KeychainError.system("start a thread", errno: EAGAIN)
                }
            }
            state.queue.append(job)
            guard isTimed else { return }
            state.timed[ObjectIdentifier(job)] = job
            if !state.isWatchingDeadlines { state.isWatchingDeadlines = startThread { self.watchDeadlines() } }
        }
        state.wakeOne()
    }

    private func work() {
        while let job = nextJob() {
            job.perform()
            state.withLock { state in
                state.idleThreads += 1
                state.timed[ObjectIdentifier(job)] = nil
            }
        }
    }

    private func nextJob() -> (any Job)? {
        func take(from state: inout State) -> (any Job)? {
            // Swapping the job out first keeps the slice's storage from holding its arguments and result.
            guard let job = state.queue.first else { return nil }
            state.queue[state.queue.startIndex] = Vacancy.shared
            state.queue.removeFirst()
            state.idleThreads -= 1
            return job
        }
        if let job = state.wait(upTo: .seconds(10), for: take) { return job }
        return state.withLock { state in
            if let job = take(from: &state) { return job }
            state.idleThreads -= 1
            state.threads -= 1
            return nil
        }
    }

    /// One thread polls for all calls, which costs far less than a timer for each.
    private func watchDeadlines() {
        while true {
            usleep(20_000)
            let jobs = state.withLock { state in
                state.timed = state.timed.filter { !$0.value.isAnswered }
                state.isWatchingDeadlines = !state.timed.isEmpty
                return Array(state.timed.values)
            }
            if jobs.isEmpty { return }
            for job in jobs { job.stopIfInterrupted() }
        }
    }
}

private protocol Job: AnyObject, Sendable {
    var isAnswered: Bool { get }
    func perform()
    @discardableResult func stopIfInterrupted() -> Bool
}

private final class Vacancy: Job {
    static let shared: Vacancy = Vacancy()
    var isAnswered: Bool { true }
    func perform() {}
    func stopIfInterrupted() -> Bool { true }
}

private final class Call<Value: Sendable>: Job {
    private struct Progress {
        var continuation: CheckedContinuation<Value, any Error>?
        var hasStarted: Bool = false
    }

    let control: CallControl
    private let interruption: WorkerPool.Interruption
    private let body: @Sendable () throws -> Value
    private let progress: Mutex<Progress> = Mutex(Progress())

    init(control: CallControl, interruption: WorkerPool.Interruption, body: @escaping @Sendable () throws -> Value) {
        self.control = control
        self.interruption = interruption
        self.body = body
    }

    var isAnswered: Bool { progress.withLock { $0.continuation == nil } }

    func attach(_ continuation: CheckedContinuation<Value, any Error>) {
        progress.withLock { $0.continuation = continuation }
    }

    func perform() {
        let isWanted = progress.withLock { progress in
            progress.hasStarted = true
            return progress.continuation != nil
        }
        guard isWanted else { return }
        finish(Result { try CallControl.$current.withValue(control, operation: body) })
    }

    @discardableResult func stopIfInterrupted() -> Bool {
        guard let error = control.interruption else { return false }
        let continuation = progress.withLock {
            $0.hasStarted && interruption == .awaitOutcome ? nil : $0.continuation.take()
        }
        continuation?.resume(throwing: error)
        return true
    }

    func finish(_ result: Result<Value, any Error>) {
        progress.withLock { $0.continuation.take() }?.resume(with: result)
    }
}
