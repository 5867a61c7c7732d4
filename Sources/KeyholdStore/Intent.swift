import KeyholdBase

/// A note that a key is being made or destroyed on the token, written first so that a crash can be cleared up.
///
/// An intent is live while a value of this type holds its lock.
package struct Intent: Sendable {
    package enum Kind: UInt64, Sendable {
        case create = 1
        case destroy = 2
    }

    package let kind: Kind
    /// The key's record, as far as it is known.
    package var fields: Fields
    /// False if it was found without the proof that the slot in use wrote it. Any slot can write to the store, and a
    /// recovery code must not be enough to have a token key destroyed.
    package var isProven: Bool = true
    let id: Int64
    let lock: any Sendable
}

extension Store {
    /// Takes a new intent's lock. It comes before the write, so that nobody can find the intent unlocked.
    package func makeIntent(_ kind: Intent.Kind, fields: Fields) throws -> Intent {
        while true {
            let id = Int64.random(in: 1..<1 << 62)
            if let lock = try backEnd.lockIntent(id: id) {
                return Intent(kind: kind, fields: fields, id: id, lock: lock)
            }
        }
    }

    /// Takes over the intents whose processes have gone.
    package func abandonedIntents() throws -> [Intent] {
        var locks: [Int64: any Sendable] = [:]
        for (id, _) in try backEnd.read(asSnapshot: false, { try $0.intents() }) where id > 0 {
            locks[id] = try backEnd.lockIntent(id: id)
        }
        guard !locks.isEmpty else { return [] }
        // An intent may have been finished between the listing and the lock, so they are read again.
        return try read(asSnapshot: true) { reader in
            _ = try reader.backEnd.header(current: reader.keys)
            return try reader.backEnd.intents().compactMap { id, sealed in
                guard let lock = locks[id], let fields = try reader.keys.openFields(sealed, as: .intent, id),
                    let kind = fields[number: .intentKind].flatMap(Intent.Kind.init)
                else { return nil }
                return Intent(
                    kind: kind, fields: fields.removing([.intentKind, .intentProof]),
                    isProven: try reader.keys.hasProved(intent: fields, id: id), id: id, lock: lock)
            }
        }
    }
}

extension StoreWriter {
    package func begin(_ intent: Intent) throws {
        var fields = intent.fields
        fields[number: .intentKind] = intent.kind.rawValue
        fields[.intentProof] = try reader.keys.proof(ofIntent: fields, id: intent.id)
        try backEnd.setIntent(id: intent.id, sealed: reader.keys.seal(fields, as: .intent, intent.id))
    }

    package func end(_ intent: Intent) throws { try backEnd.setIntent(id: intent.id, sealed: nil) }
}

extension StoreKeys {
    func proof(ofIntent fields: Fields, id: Int64) throws -> Bytes? {
        try slotKey?.seal("", context: context(ofIntent: fields, id: id))
    }

    func hasProved(intent fields: Fields, id: Int64) throws -> Bool {
        try slotKey?.open(fields[.intentProof] ?? [], context: context(ofIntent: fields, id: id)) != nil
    }

    private func context(ofIntent fields: Fields, id: Int64) -> Bytes {
        context(.intentProof, id) + fields.removing([.intentProof]).encoded
    }
}
