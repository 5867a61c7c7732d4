import FoundationEssentials
import KeyholdStore

/// The keys that have had one name in one access group. At most one of them is current, and the rest are retired.
struct KeyVersions {
    private let store: StoreReader

    init(in store: StoreReader) { self.store = store }

    func current(ofNameIn fields: Fields) throws -> Record? {
        try all(ofNameIn: fields).first { !$0.fields[flag: .isRetired] }
    }

    /// Makes the key the newest version of its name, and throws if the name has a current key.
    func assignNext(to fields: inout Fields) throws {
        (fields[.version], fields[.isRetired], fields[.highestVersion]) = (nil, nil, nil)
        fields[.firstVersionNonce] = nil
        guard fields[flag: .name] else { return }
        let versions = try all(ofNameIn: fields)
        guard versions.allSatisfy({ $0.fields[flag: .isRetired] }) else { throw KeychainError.nameInUse(fields) }
        fields[integer: .version] = 1 + (versions.map(\.fields.highestVersion).max() ?? 0)
        fields[.firstVersionNonce] = versions.last?.fields.lineage
    }

    /// Has a remaining version remember the number of a key that has left its name, so that no other key gets it.
    func reserveNumber(of departed: Fields, with writer: StoreWriter) throws {
        guard departed[flag: .name] else { return }
        var heir: Record?
        try store.forEach(.privateKey, where: departed.keeping([.name, .accessGroup]), withValues: true) { _ in
            // A damaged version must not keep the others from being deleted.
        } visit: {
            heir = $0
            return false
        }
        guard let heir, heir.fields.highestVersion < departed.highestVersion else { return }
        var changes = Fields()
        changes[integer: .highestVersion] = departed.highestVersion
        try writer.relabel(heir, with: changes)
    }

    /// Retires the key that `fields` say they replace, if it is still the current one, and drops that note from them.
    func retire(replacedBy fields: inout Fields, with writer: StoreWriter) throws {
        guard let nonce = fields[.replacedKey] else { return }
        fields[.replacedKey] = nil
        var changes = Fields()
        changes[flag: .isRetired] = true
        changes[date: .modified] = Date()
        for record in try all(ofNameIn: fields) where record.fields[.nonce] == nonce {
            try writer.relabel(record, with: changes)
        }
    }

    private func all(ofNameIn fields: Fields) throws -> [Record] {
        try store.all(.privateKey, where: fields.keeping([.name, .accessGroup]))
    }
}

extension Fields {
    /// What the versions of one name share, and a later key of that name does not.
    package var lineage: Bytes { self[.firstVersionNonce] ?? self[.nonce] ?? [] }

    /// The highest number that this key knows its name to have given.
    fileprivate var highestVersion: Int { max(self[integer: .version] ?? 0, self[integer: .highestVersion] ?? 0) }
}

extension KeychainError {
    static func noCurrentKey(_ name: String) -> KeychainError {
        KeychainError(
            .itemNotFound, "there is no current key named \(name.quoted)",
            nextStep: name.contains("@") ? "give a name without a version" : "check the name, or create the key")
    }

    static func nameInSeveralGroups(_ name: String) -> KeychainError {
        KeychainError(
            .ambiguous, "several access groups have a key named \(name.quoted)",
            nextStep: "confine the keychain to one of them")
    }

    static func nameInUse(_ fields: Fields) -> KeychainError {
        KeychainError(
            .duplicateItem, "a key named \((fields[text: .name] ?? "").quoted) exists already",
            nextStep:
                "choose another name, or rotate that key (`keyhold key rotate`), to a new one or to one that is on the token"
        )
    }
}
