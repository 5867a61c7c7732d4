/// The keys that clients have just deleted, which the same process may store again.
///
/// Programs for Apple's keychain replace an item by deleting and adding it. A connected program holds only a reference,
/// so without this it would lose the key between the two.
package final class DeletedKeys: Sendable {
    /// For one deletion, and for each user.
    static let limit: Int = 1024
    private static let lifetime: Duration = .seconds(60)

    private struct Entry {
        let key: any KeyBackEnd
        let deleter: Peer
        let end: Duration = .sinceBoot + DeletedKeys.lifetime
    }

    private let entries: Monitor<[UInt32: [PersistentReference: Entry]]> = Monitor([:])

    package init() {}

    package func forget(onlyExpired: Bool) {
        entries.withLock {
            $0 = $0.mapValues { $0.filter { onlyExpired && $0.value.end > .sinceBoot } }.filter { !$0.value.isEmpty }
        }
    }

    func remember(_ items: [FoundItem], deletedBy peer: Peer) {
        entries.withLock { entries in
            if entries[peer.user]?.count ?? 0 > Self.limit { entries[peer.user] = nil }
            for (attributes, handle) in items.compactMap(\.key) {
                entries[peer.user, default: [:]][PersistentReference(attributes)] = Entry(
                    key: handle.backEnd, deleter: peer)
            }
        }
    }

    func key(at reference: PersistentReference, deletedBy peer: Peer) -> (any KeyBackEnd)? {
        entries.withLock { $0[peer.user]?[reference] }.flatMap { $0.deleter.process == peer.process ? $0.key : nil }
    }
}
