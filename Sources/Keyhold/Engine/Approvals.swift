/// The proofs of presence that callers have asked to have remembered, each under a ticket that only its caller holds.
///
/// They stay with the open keychain, so a daemon's client reuses one even if it never saw the PIN.
final class Approvals: Sendable {
    struct Approval {
        fileprivate let ticket: Secret
        fileprivate let end: Duration
        /// What the user gave, for keys whose token demands it at each use. `nil` if the token has its own pad.
        let pin: Secret?
    }

    private static let lifetime: Duration = .seconds(600)
    private static let limit: Int = 1024

    private let all: Monitor<[Approval]> = Monitor([])

    /// Returns the ticket.
    func add(pin: Secret?) throws -> Secret {
        let approval = Approval(ticket: try Randomness.secret(count: 32), end: .sinceBoot + Self.lifetime, pin: pin)
        all.withLock { $0 = $0.suffix(Self.limit - 1) + [approval] }
        return approval.ticket
    }

    func held(by caller: Caller) -> Approval? {
        guard let ticket = caller.authentication.approval, caller.visitor?.grants == nil else { return nil }
        return all.withLock { all in
            all.removeAll { $0.end <= .sinceBoot }
            return all.first { $0.ticket == ticket }
        }
    }

    func removeAll() { all.withLock { $0 = [] } }
}
