import Glibc

/// Threads of our own for calls that block, so that they never occupy Swift's cooperative pool.
///
/// Threads start when they are needed and end when they have been idle for a while.
@usableFromInline package final class WorkerPool: Sendable {
    /// What happens to a call that is cancelled or times out while it runs.
    @usableFromInline package enum Interruption: Sendable {
        /// The caller gets its error at once, and the result is thrown away. For calls that change nothing.
        case abandon
        /// The call is told, and the caller waits to learn whether it took effect.
        case awaitOutcome
    }

    private struct State {
        var queue: ArraySlice<Job> = []
        var threads: Int = 0
        var idleThreads: Int = 0
        /// Threads that wait for a person, and are not counted among `threads` meanwhile.
        var promptingThreads: Int = 0
        var timed: [ObjectIdentifier: Job] = [:]
        var isWatchingDeadlines: Bool = false
    }

    /// For work that belongs to no open keychain or token.
    package static let general: WorkerPool = WorkerPool(threads: 256, queueLimit: 10_000)

    /// For work that only computes, where more threads than cores would gain nothing.
    package static let computation: WorkerPool = WorkerPool(
        threads: sysconf(Int32(_SC_NPROCESSORS_ONLN)), queueLimit: 100_000)

    private static let ofThread: ThreadLocal<WorkerPool> = ThreadLocal()
    private static let promptLimit: Int = 256
    /// The C library keeps a cache of freed blocks for each thread, which goes on filling until the thread ends.
    private static let jobsPerThread: Int = 4_096

    package let threadLimit: Int
    private let queueLimit: Int
    private let state: Monitor<State> = Monitor(State())

    package init(threads: Int, queueLimit: Int) {
        threadLimit = max(threads, 1)
        self.queueLimit = max(queueLimit, 1)
    }

    /// Inlined, and the rest is not generic, since working out types at run time costs more than the hand-over itself.
    @inlinable package func run<Value: Sendable>(
        _ interruption: Interruption, timeout: Duration? = nil, _ body: @escaping @Sendable () throws -> Value
    ) async throws -> Value {
        let slot = ResultSlot<Value>()
        try await perform(interruption, timeout: timeout) { slot.value = try body() }
        return try slot.result()
    }

    @usableFromInline package func perform(
        _ interruption: Interruption, timeout: Duration?, listedIn roster: CallRoster? = nil,
        _ body: @escaping @Sendable () throws -> Void
    ) async throws {
        let job = Job(control: CallControl(timeout: timeout), interruption: interruption, body: body)
        roster?.add(job)
        defer { roster?.remove(job) }
        try await withTaskCancellationHandler {
            try await withUnsafeThrowingContinuation { continuation in
                job.attach(continuation)
                guard !job.stopIfInterrupted() else { return }
                do { try submit(job, isTimed: timeout != nil) } catch { job.finish(.failure(error)) }
            }
        } onCancel: {
            job.control.cancel()
            job.stopIfInterrupted()
        }
    }

    private func submit(_ job: Job, isTimed: Bool) throws {
        try state.withLock { state in
            if state.queue.count >= queueLimit { state.queue.removeAll { $0.isAnswered } }
            guard state.queue.count - state.idleThreads - (threadLimit - state.threads) < queueLimit else {
                throw KeychainError(
                    .busy, "\(queueLimit) calls are waiting already", nextStep: "shed load, or raise the queue limit")
            }
            if state.queue.count >= state.idleThreads { addThread(to: &state) }
            guard state.threads + state.promptingThreads > 0 else {
                throw KeychainError.system("start a thread", errno: EAGAIN)
            }
            state.queue.append(job)
            guard isTimed else { return }
            state.timed[ObjectIdentifier(job)] = job
            if !state.isWatchingDeadlines { state.isWatchingDeadlines = startThread { self.watchDeadlines() } }
        }
        state.wakeOne()
    }

    /// Runs a prompt. If this is a pool's thread, another takes its place, so that one person holds up nobody else.
    package static func waitingForPerson<Result>(_ body: () throws -> Result) rethrows -> Result {
        guard let pool = ofThread.value else { return try body() }
        let isReplaced = pool.state.withLock { state in
            guard state.promptingThreads < promptLimit else { return false }
            (state.threads, state.promptingThreads) = (state.threads - 1, state.promptingThreads + 1)
            if state.queue.count > state.idleThreads { pool.addThread(to: &state) }
            return true
        }
        defer {
            if isReplaced {
                pool.state.withLock { ($0.threads, $0.promptingThreads) = ($0.threads + 1, $0.promptingThreads - 1) }
            }
        }
        // A prompt within this one must not give up the thread again.
        return try ofThread.holding(nil, body)
    }

    private func addThread(to state: inout State) {
        guard state.threads < threadLimit, startWorker() else { return }
        state.threads += 1
        state.idleThreads += 1
    }

    private func startWorker() -> Bool { startThread { Self.ofThread.holding(self, self.work) } }

    private func work() {
        var jobsDone = 0
        while let job = nextJob() {
            job.perform()
            let isSurplus = state.withLock { state in
                state.timed[ObjectIdentifier(job)] = nil
                let isSurplus = state.threads > threadLimit
                if isSurplus { state.threads -= 1 } else { state.idleThreads += 1 }
                return isSurplus
            }
            jobsDone += 1
            // A successor takes this thread's place among the idle ones, so the counts stay as they are.
            if isSurplus || (jobsDone >= Self.jobsPerThread && startWorker()) { return }
        }
    }

    private func nextJob() -> Job? {
        func take(from state: inout State) -> Job? {
            // Swapping the job out first keeps the slice's storage from holding its arguments and result.
            guard let job = state.queue.first else { return nil }
            state.queue[state.queue.startIndex] = .vacancy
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
