import FoundationEssentials
import Keyhold

/// Finds items by any of their attributes.
///
/// It is in memory, since a new index in the store would need a new format. The store's count of writes shows whether
/// anybody else has changed anything, and then it is built anew.
final class KeyringIndex: Sendable {
    private struct Contents {
        weak var core: OpenKeychain?
        var writeCount: Int64
        var damage: KeychainError?
        var items: [PersistentReference: KeyringItem] = [:]
        var holders: [LookupAttributes.Pair: Set<PersistentReference>] = [:]

        mutating func set(_ item: KeyringItem?, at reference: PersistentReference) {
            for pair in exchange(&items[reference], with: item)?.lookup.pairs ?? [] {
                holders[pair]?.remove(reference)
                if holders[pair]?.isEmpty == true { holders[pair] = nil }
            }
            for pair in item?.lookup.pairs ?? [] { holders[pair, default: []].insert(reference) }
        }

        func matches(of wanted: LookupAttributes) -> Matches {
            let sets = wanted.pairs.map { holders[$0] ?? [] }
            let rarest = sets.min { $0.count < $1.count } ?? Set(items.keys)
            let found = rarest.filter { reference in sets.allSatisfy { $0.contains(reference) } }
            return (found.compactMap { items[$0] }, damage)
        }
    }

    /// With `damage`, there is a record that could not be read, and that may match too.
    typealias Matches = (items: [KeyringItem], damage: KeychainError?)

    private let contents: Monitor<Contents?> = Monitor(nil)

    /// The items that have all of `wanted`, in no order.
    func matches(of wanted: LookupAttributes, in keychain: Keychain) throws -> Matches {
        // The count is read before the items, so that a write in between leaves the index out of date and not wrong.
        let core = try keychain.core
        let count = try core.writeCount()
        if let found = contents.withLock({
            $0?.core === core && $0?.writeCount == count ? $0?.matches(of: wanted) : nil
        }) {
            return found
        }
        let damage = Monitor<KeychainError?>(nil)
        var fresh = Contents(core: core, writeCount: count)
        for item in try keychain.skippingDamagedItems(report: { error in damage.withLock { $0 = error } })
            .attributes(of: .genericPasswords.isSynchronizable(nil))
        {
            if let reference = item.persistentReference { fresh.set(item, at: reference) }
        }
        fresh.damage = damage.withLock { $0 }
        contents.withLock { $0 = fresh }
        return fresh.matches(of: wanted)
    }

    /// Follows a write that the service has made, unless there has been another one since the count was `before`.
    func note(
        _ item: KeyringItem?, at reference: PersistentReference, isNew: Bool = false, since before: Int64,
        in keychain: Keychain
    ) {
        guard let core = try? keychain.core, let count = try? core.writeCount() else { return }
        // Changing a record counts as deleting and adding it.
        let writes: Int64 = isNew || item == nil ? 1 : 2
        contents.withLock { contents in
            guard contents?.core === core, contents?.writeCount == before, count == before + writes else { return }
            contents?.set(item, at: reference)
            contents?.writeCount = count
        }
    }

    /// Attributes are secret while the keychain is locked.
    func forget() { contents.withLock { $0 = nil } }
}
