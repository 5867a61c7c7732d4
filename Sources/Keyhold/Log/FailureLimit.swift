import Glibc
import Synchronization

/// Allows each user so many lines about failures, since anybody who can reach the daemon can fail at will.
final class FailureLimit: Sendable {
    private struct Account {
        var periodEnd: Duration = .zero
        var allowance: Int = 0
        var omitted: Int = 0
        var latest: Peer
    }

    private static let period: Duration = .seconds(600)
    private static let linesPerPeriod: Int = 20

    private let accounts: Mutex<[uid_t: Account]> = Mutex([:])

    /// How many of `count` lines may be written. With the first that may not, it also says when to take the omissions.
    func admit(_ count: Int, by peer: Peer, at now: Duration = .sinceBoot) -> (allowed: Int, reportAfter: Duration?) {
        accounts.withLock { accounts in
            var account = accounts[peer.user] ?? Account(latest: peer)
            defer { accounts[peer.user] = account }
            if now >= account.periodEnd {
                (account.periodEnd, account.allowance) = (now + Self.period, Self.linesPerPeriod)
            }
            let allowed = min(count, account.allowance)
            let isFirstOmission = account.omitted == 0 && allowed < count
            account.allowance -= allowed
            account.omitted += count - allowed
            if allowed < count { account.latest = peer }
            return (allowed, isFirstOmission ? account.periodEnd - now : nil)
        }
    }

    /// The counts of lines that were left out, of one user or of all, with the process of the last.
    func takeOmissions(of user: uid_t?) -> [(peer: Peer, count: Int)] {
        accounts.withLock { accounts in
            let due = accounts.values.filter { $0.omitted > 0 && $0.latest.user == user ?? $0.latest.user }
            for account in due { accounts[account.latest.user]?.omitted = 0 }
            return due.map { ($0.latest, $0.omitted) }
        }
    }
}
