/// How many bytes of found items the daemon holds for one user at once.
package final class ResultBudget: Sendable {
    /// One request's part of it, which goes back when the request ends.
    package final class Share: Sendable {
        private let budget: ResultBudget
        private let taken: Monitor<Int> = Monitor(0)

        package init(of budget: ResultBudget) { self.budget = budget }

        deinit { release() }

        func take(_ count: Int) throws {
            try budget.used.withLock { used in
                guard used + count <= ResultBudget.limit else {
                    throw KeychainError(
                        .busy,
                        "your searches would take more than \(describeSize(ResultBudget.limit)) of the daemon's memory",
                        nextStep: "narrow the query or give it a limit, or make fewer at once")
                }
                used += count
            }
            taken.withLock { $0 += count }
        }

        func release() {
            let count = taken.withLock { exchange(&$0, with: 0) }
            budget.used.withLock { $0 -= count }
        }
    }

    private static let limit: Int = 64 << 20

    private let used: Monitor<Int> = Monitor(0)

    package init() {}
}
