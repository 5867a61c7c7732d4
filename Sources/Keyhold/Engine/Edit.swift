import Glibc
import KeyholdPKCS11
import KeyholdStore
import Synchronization

/// Something that a write needs, and that cannot be had while the store is locked against other writers.
enum Prerequisite: Error {
    /// A person, at the token of the keychain that guards the item.
    case presence(Keychain)
    case presenceKey
    /// Proof that the token will destroy these keys, which may take the management key.
    case destructibility([(key: TokenKey, isAdopted: Bool)])

    var errorInTransaction: KeychainError {
        switch self {
        case .presence: .promptInTransaction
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
        var attendedKeychains: Set<ObjectIdentifier> = []
        var destructible: Set<Bytes> = []
    }

    private static let busyThreads: Mutex<[pthread_t]> = Mutex([])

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

    /// Whether the caller is inside an edit's closure, where waiting for a person would hold up every other writer.
    static var isRunningOnThisThread: Bool { busyThreads.withLock { $0.contains(pthread_self()) } }

    var reader: StoreReader { writer.reader }

    fileprivate func run<Result>(_ body: (Edit) throws -> Result) rethrows -> Result {
        Self.busyThreads.withLock { $0.append(pthread_self()) }
        defer {
            Self.busyThreads.withLock { threads in
                if let position = threads.firstIndex(of: pthread_self()) { threads.remove(at: position) }
            }
        }
        return try body(self)
    }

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
        if Item.itemClass.readingNeedsPresence(matches) { try requirePresence(for: keychain) }
        return try matches.map { try Item.itemClass.decode($0, keychain) }
    }

    func requirePresence(for keychain: Keychain) throws {
        guard !clearance.attendedKeychains.contains(ObjectIdentifier(keychain.core)) else { return }
        throw Prerequisite.presence(keychain)
    }

    /// Passes the guards of `record` that storing its item anew under `control` would shed.
    func passGuards(of record: Record, changingTo control: AccessControl) throws {
        let current = record.fields.accessControl
        try keychain.requireAccessible(current)
        // Even if the constraint stays, the item would be sealed under whatever password the caller has brought.
        if current.needsPassword, let recordClass = record.fields.recordClass,
            let stored = try reader.all(recordClass, id: record.id, withValues: true).first, stored.value != nil
        {
            _ = try keychain.plainValue(of: stored)
        }
        let dropped = current.constraints.subtracting(control.constraints)
        if record.fields.needsPresenceKey, !dropped.isDisjoint(with: .presence) { try requirePresence(for: keychain) }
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
                        return (try edit.run(body), edit.destructions)
                    }
                    if !destructions.isEmpty { try core.finishDestructions(destructions, managementKey: managementKey) }
                    return result
                } catch let missing as Prerequisite {
                    switch missing {
                    case .presence(let keychain):
                        try keychain.provePresence()
                        clearance.attendedKeychains.insert(ObjectIdentifier(keychain.core))
                    case .presenceKey:
                        try core.presenceKey()
                    case .destructibility(let keys):
                        for (key, isAdopted) in keys {
                            try key.checkDestructible(isAdopted: isAdopted, managementKey: managementKey)
                        }
                        clearance.destructible.formUnion(keys.map(\.key.publicKey.publicBytes))
                    }
                }
            }
        }
    }
}
