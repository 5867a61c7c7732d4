import Glibc
import KeyholdStore

/// What one Unix user or group may do through the daemon, with an access group or with one key in it.
package struct Grant: Hashable, Sendable {
    package enum Holder: Hashable, Sendable {
        case user(uid_t)
        case group(gid_t)
    }

    package struct Rights: OptionSet, Hashable, Sendable {
        package let rawValue: UInt8

        package init(rawValue: UInt8) { self.rawValue = rawValue }

        /// Signing, decrypting and agreeing.
        package static let use: Rights = Rights(rawValue: 1 << 0)
        /// Values and exports.
        package static let read: Rights = Rights(rawValue: 1 << 1)
        /// Adding, changing and deleting.
        package static let write: Rights = Rights(rawValue: 1 << 2)

        package static let named: [(name: String, right: Rights)] = [("use", .use), ("read", .read), ("write", .write)]

        /// `nil` if there is no name, or one that is no right's.
        package init?(names: [String]) {
            let rights = names.compactMap { name in Self.named.first { $0.name == name }?.right }
            guard !names.isEmpty, rights.count == names.count else { return nil }
            self.init(rights)
        }

        package var names: [String] { Self.named.filter { contains($0.right) }.map(\.name) }
    }

    /// A key's name, tied to the key that had it, so that a new key of that name inherits nothing.
    package struct Key: Hashable, Sendable {
        package let name: String
        /// The ``Fields/lineage`` of each version that the name had when the grant was made.
        package let lineages: Set<Bytes>

        package init(name: String, lineages: Set<Bytes>) { (self.name, self.lineages) = (name, lineages) }
    }

    package let holder: Holder
    package let accessGroup: String
    package let key: Key?
    package var rights: Rights

    package init(holder: Holder, accessGroup: String, key: Key?, rights: Rights) {
        (self.holder, self.accessGroup, self.key, self.rights) = (holder, accessGroup, key, rights)
    }

    package func isHeld(by peer: Peer) -> Bool {
        switch holder {
        case .user(let user): user == peer.user
        case .group(let group): peer.groups.contains(group)
        }
    }

    /// A grant of one key also shows its certificates and their chains, which only the store can tell.
    package func covers(_ fields: Fields) -> Bool {
        guard fields[.accessGroup] == Bytes(accessGroup.utf8) else { return false }
        guard let key else { return true }
        return fields.recordClass == .privateKey && fields[.name] == Bytes(key.name.utf8)
            && key.lineages.contains(fields.lineage)
    }

    /// The names of the authorities above the certificates of a granted key, whose holder must send them as its chain.
    func issuers(inGroupOf certificate: Fields, in store: StoreReader) throws -> Set<Bytes> {
        var group = certificate.keeping([.accessGroup])
        guard let key, group[.accessGroup] == Bytes(accessGroup.utf8) else { return [] }
        var named = group
        named[text: .name] = key.name
        var searches = try store.all(.privateKey, where: named, among: covers).filter { covers($0.fields) }.map {
            $0.fields.keeping([.publicKeyHash, .accessGroup])
        }
        var issuers = Set<Bytes>()
        while let conditions = searches.popLast() {
            let found = try store.all(
                .certificate, where: conditions, among: { $0[.accessGroup] == Bytes(accessGroup.utf8) })
            for fields in found.map(\.fields) {
                guard let issuer = fields[.issuer], issuer != fields[.subject], issuers.insert(issuer).inserted else {
                    continue
                }
                group[.subject] = issuer
                searches.append(group)
            }
        }
        return issuers
    }
}
