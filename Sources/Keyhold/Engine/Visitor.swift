/// A process for which the daemon makes one call.
package final class Visitor: Sendable {
    package let peer: Peer
    /// What they hold, or `nil` for the daemon's own user, who has everything.
    package let grants: [Grant]?
    /// Those that concern a caller apply in place of the keychain's: the prompts, and what stands in for biometry.
    let options: Keychain.Options
    /// Whether they have called ``Keychain/lock()``, which holds for them alone.
    let isLocked: Bool
    /// `nil` if their results may be of any size.
    let results: ResultBudget.Share?

    package init(
        _ peer: Peer, grants: [Grant]?, options: Keychain.Options, isLocked: Bool = false,
        results: ResultBudget.Share? = nil
    ) {
        (self.peer, self.grants, self.options, self.isLocked) = (peer, grants, options, isLocked)
        self.results = results
    }
}
