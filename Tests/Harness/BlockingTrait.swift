import Foundation
import Testing

/// Runs tests on threads of their own. Tests that wait for programs would otherwise fill Swift's few shared threads,
/// and starve the `async` tests beside them.
package struct BlockingTrait: SuiteTrait, TestTrait, TestScoping {
    private final class Threads: TaskExecutor {
        private let queue = OperationQueue()

        init() { queue.maxConcurrentOperationCount = ProcessInfo.processInfo.activeProcessorCount }

        func enqueue(_ job: UnownedJob) {
            queue.addOperation { job.runSynchronously(on: self.asUnownedTaskExecutor()) }
        }
    }

    private static let threads = Threads()

    package var isRecursive: Bool { true }

    package func provideScope(for test: Test, testCase: Test.Case?, performing body: @Sendable () async throws -> Void)
        async throws
    {
        try await withTaskExecutorPreference(Self.threads) { try await body() }
    }
}

extension Trait where Self == BlockingTrait {
    package static var blocking: Self { Self() }
}
