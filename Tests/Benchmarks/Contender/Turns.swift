import Dispatch
import Glibc

/// Reads a count from each line of input, does that much work, and prints how many nanoseconds it took.
func takeTurns(_ work: (Int) throws -> Void) throws {
    while let count = readLine().flatMap({ Int($0) }) {
        let time = try ContinuousClock().measure { try work(count) }
        print(Int(time / .nanoseconds(1)))
        fflush(nil)
    }
}

/// Runs `body` on `count` threads at once, the caller's among them.
func onThreads(_ count: Int, _ body: @Sendable () throws -> Void) {
    DispatchQueue.concurrentPerform(iterations: count) { _ in
        do { try body() } catch { fail("\(error)") }
    }
}

/// Runs `body` in `count` tasks at once, and waits for them all.
func inTasks(_ count: Int, _ body: @escaping @Sendable () async throws -> Void) {
    let group = DispatchGroup()
    for _ in 0..<count {
        group.enter()
        Task.detached {
            do { try await body() } catch { fail("\(error)") }
            group.leave()
        }
    }
    group.wait()
}
