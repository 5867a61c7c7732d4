import Synchronization

/// One call on a ``WorkerPool``. Its caller is answered exactly once.
final class Job: Sendable {
    private struct Progress {
        var continuation: UnsafeContinuation<Void, any Error>?
        var hasStarted: Bool = false
    }

    /// Holds the place of a job that has been taken from the queue.
    static let vacancy: Job = Job(control: CallControl(timeout: nil), interruption: .abandon) {}

    let control: CallControl
    private let interruption: WorkerPool.Interruption
    private let body: @Sendable () throws -> Void
    private let progress: Mutex<Progress> = Mutex(Progress())

    init(control: CallControl, interruption: WorkerPool.Interruption, body: @escaping @Sendable () throws -> Void) {
        self.control = control
        self.interruption = interruption
        self.body = body
    }

    var isAnswered: Bool { progress.withLock { $0.continuation == nil } }

    func attach(_ continuation: UnsafeContinuation<Void, any Error>) {
        progress.withLock { $0.continuation = continuation }
    }

    func perform() {
        let isWanted = progress.withLock { progress in
            progress.hasStarted = true
            return progress.continuation != nil
        }
        guard isWanted else { return }
        finish(Result { try CallControl.running(under: control, body) })
    }

    @discardableResult func stopIfInterrupted() -> Bool {
        guard let error = control.interruption else { return false }
        let continuation = progress.withLock {
            $0.hasStarted && interruption == .awaitOutcome ? nil : $0.continuation.take()
        }
        continuation?.resume(throwing: error)
        return true
    }

    func finish(_ result: Result<Void, any Error>) {
        progress.withLock { $0.continuation.take() }?.resume(with: result)
    }
}

/// Carries a job's result. The worker writes it before answering, and the caller reads it only after that answer.
@usableFromInline package final class ResultSlot<Value>: @unchecked Sendable {
    @usableFromInline package var value: Value?

    @inlinable package init() {}

    @inlinable package func result() throws -> Value {
        guard let value else { throw CancellationError() }
        return value
    }
}
