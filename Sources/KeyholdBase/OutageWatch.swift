import Synchronization

/// Times each outage of a token, a database or a daemon, and tells the call that ends it.
package final class OutageWatch: Sendable {
    package enum Subject: Sendable {
        case token
        case store
        case daemon
    }

    /// The outages that one call has ended. They are kept until the call is over, since it holds locks meanwhile.
    package final class Ended {
        package fileprivate(set) var outages: [(subject: Subject, duration: Duration)] = []

        package init() {}

        package func collect<Result>(during body: () throws -> Result) rethrows -> Result {
            try OutageWatch.ofThread.holding(self, body)
        }
    }

    private static let ofThread: ThreadLocal<Ended> = ThreadLocal()

    private let subject: Subject
    private let start: Mutex<Duration?> = Mutex(nil)

    package init(of subject: Subject) { self.subject = subject }

    package func noteLoss() { start.withLock { $0 = $0 ?? .sinceBoot } }

    package func noteConnection() {
        guard let start = start.withLock({ $0.take() }) else { return }
        Self.ofThread.value?.outages.append((subject, .sinceBoot - start))
    }
}
