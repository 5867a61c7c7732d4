import KeyholdPKCS11
import KeyholdStore

/// Something that a write needs, and that cannot be had while the store is locked against other writers.
enum Prerequisite: Error {
    case presence
    case presenceKey
    /// Proof that the token will destroy these keys, which may take the management key.
    case destructibility([TokenKey])

    var errorInTransaction: KeychainError {
        switch self {
        case .presence: .needsPresence("a transaction never prompts")
        case .presenceKey:
            KeychainError(
                .interactionNotAllowed,
                "the first item that needs presence makes a token key, which a transaction cannot",
                nextStep: "add one such item outside a transaction first")
        case .destructibility:
            KeychainError(
                .interactionNotAllowed, "destroying this key takes the management key, and a transaction never prompts",
                nextStep: "delete it outside one")
        }
    }
}

/// One write transaction, in terms of items.
final class Edit {
    /// What has been seen to since the write first stopped for a ``Prerequisite``.
    struct Clearance {
        var hasPresence: Bool = false
        var destructible: Set<Bytes> = []
    }

    let keychain: Keychain
    let writer: StoreWriter
    let clearance: Clearance
    /// The token keys to destroy once the transaction has committed.
    var destructions: [Intent] = []

    fileprivate init(keychain: Keychain, writer: StoreWriter, clearance: Clearance) {
        self.keychain = keychain
        self.writer = writer
        self.clearance = clearance
    }

    var reader: StoreReader { writer.reader }

    func atomically<Result>(_ body: () throws -> Result) throws -> Result {
        let before = destructions
        do {
            return try writer.atomically(body)
        } catch {
            destructions = before
            throw error
        }
    }

    func read<Item>(_ query: Query<Item>) throws -> [Item] {
        try open(keychain.matches(of: query, in: reader, withValues: true, skipsGuarded: keychain.skipsGuarded))
    }

    func open<Item: KeychainItem>(_ matches: [Match]) throws -> [Item] {
        if Item.itemClass.readingNeedsPresence(matches) { try requirePresence() }
        return try matches.map { try Item.itemClass.decode($0, keychain) }
    }

    func requirePresence() throws {
        guard clearance.hasPresence else { throw Prerequisite.presence }
    }
}

extension Keychain {
    /// Runs `body` as one transaction. If it stops for a prerequisite, that is seen to and it starts again.
    func edit<Result>(_ body: (Edit) throws -> Result) throws -> Result {
        try core.perform(.write) {
            try core.requireWritable()
            let managementKey = core.options.managementKeyAskedOnce()
            var clearance = Edit.Clearance()
            while true {
                do {
                    let (result, destructions) = try core.store.write { writer in
                        let edit = Edit(keychain: self, writer: writer, clearance: clearance)
                        return (try body(edit), edit.destructions)
                    }
                    if !destructions.isEmpty { try core.finishDestructions(destructions, managementKey: managementKey) }
                    return result
                } catch let missing as Prerequisite {
                    switch missing {
                    case .presence:
                        try provePresence()
                        clearance.hasPresence = true
                    case .presenceKey:
                        try core.presenceKey()
                    case .destructibility(let keys):
                        for key in keys { try key.checkDestructible(managementKey: managementKey) }
                        clearance.destructible.formUnion(keys.map(\.publicKey.publicBytes))
                    }
                }
            }
        }
    }
}
