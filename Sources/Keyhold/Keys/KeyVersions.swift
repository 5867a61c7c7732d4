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
        (fields[.version], fields[.isRetired]) = (nil, nil)
        guard fields[flag: .name] else { return }
        let versions = try all(ofNameIn: fields)
        guard versions.allSatisfy({ $0.fields[flag: .isRetired] }) else { throw KeychainError.nameInUse(fields) }
        fields[integer: .version] = 1 + (versions.compactMap { $0.fields[integer: .version] }.max() ?? 0)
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

extension KeychainError {
    static func nameInUse(_ fields: Fields) -> KeychainError {
        KeychainError(
            .duplicateItem, "a key named \((fields[text: .name] ?? "").quoted) exists already",
            nextStep: "choose another name, or rotate that key to give the name a new one")
    }
}
