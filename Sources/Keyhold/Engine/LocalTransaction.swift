import KeyholdStore

/// Something that a write needs, and that cannot be had while the store is locked against other writers.
enum Prerequisite: Error {
    /// A person, at the token of the keychain that guards the item.
    case presence(OpenKeychain, Presence)
    case presenceKey
    /// Proof that the token will destroy these keys, which may take the management key.
    case destructibility([KeyRecord])

    fileprivate var errorInTransaction: KeychainError {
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

/// One write transaction on the store, in terms of items.
final class LocalTransaction: ItemTransaction {
    /// What has been seen to since the write first stopped for a ``Prerequisite``.
    struct PrerequisitesMet {
        /// The keychains at whose tokens the user has been.
        var presence: Set<ObjectIdentifier> = []
        /// The public keys of the token keys that can be destroyed.
        var destructibility: Set<Bytes> = []
    }

    private static let running: ThreadLocal<LocalTransaction> = ThreadLocal()

    private let writer: ItemWriter
    private let mayRestart: Bool
    /// The token keys to destroy once the transaction has committed.
    private var destructions: [Intent] = []

    private init(_ writer: ItemWriter, mayRestart: Bool) {
        self.writer = writer
        self.mayRestart = mayRestart
    }

    /// Whether the caller is inside a transaction's closure, where waiting for a person would hold up every other writer.
    static var isRunningOnThisThread: Bool { running.value != nil }

    static func run<Result>(
        on core: OpenKeychain, policy: AccessPolicy, mayRestart: Bool = true,
        _ body: (LocalTransaction) throws -> Result
    )
        throws -> Result
    {
        try core.gate.requireWritable()
        try policy.requireGrant(to: .write)
        let lifecycle = TokenKeyLifecycle(core: core, options: policy.options)
        var met = PrerequisitesMet()
        while true {
            do {
                let (result, destructions) = try policy.trail.ending {
                    try core.store.write { store in
                        let transaction = LocalTransaction(
                            ItemWriter(core: core, policy: policy, store: store, met: met), mayRestart: mayRestart)
                        policy.trail?.unstage(keeping: 0)
                        let result = try running.holding(transaction) { try body(transaction) }
                        try policy.trail?.begin()
                        return (result, transaction.destructions)
                    }
                }
                try TokenListing.shared { try lifecycle.finishDestructions(destructions, for: policy.caller) }
                return result
            } catch Prerequisite.presence(let keychain, let presence) {
                try presence.prove(to: keychain)
                met.presence.insert(ObjectIdentifier(keychain))
            } catch Prerequisite.presenceKey {
                try Presence.key(of: core, options: policy.options)
            } catch Prerequisite.destructibility(let keys) {
                try lifecycle.checkDestructible(keys)
                met.destructibility.formUnion(keys.compactMap(\.publicBytes))
            }
        }
    }

    func find(_ search: Search, withValues: Bool) throws -> [FoundItem] {
        try step {
            try writer.open(
                writer.reader.matches(of: search, in: writer.store.reader, withValues: withValues),
                withValues: withValues)
        }
    }

    func count(_ search: Search) throws -> Int { try writer.reader.count(search, in: writer.store.reader) }

    func store<Item>(_ drafts: [Draft], noun: String, replacing: Bool, decode: (FoundItem) throws -> Item) throws
        -> Item
    {
        try step { try decode(writer.store(drafts, noun: noun, replacing: replacing)) }
    }

    func update(_ search: Search, allowsWholeClass: Bool, _ change: (FoundItem) throws -> Draft) throws -> Int {
        if !allowsWholeClass { try refuseWholeClass(search, instead: "updateAll") }
        return try step { try writer.update(search, change) }
    }

    func delete(_ search: Search, reach: DeletionReach) throws -> Int {
        if reach != .broad { try refuseWholeClass(search, instead: "deleteAll") }
        let deletion = try step { try ItemDeletion(of: search, reach: reach, by: writer) }
        destructions += deletion.destructions
        return deletion.count
    }

    func retireKey(replacedBy fields: inout Fields) throws {
        try KeyVersions(in: writer.store.reader).retire(replacedBy: &fields, with: writer.store)
    }

    /// A closure that cannot be run twice may catch a step's error and go on. So that step is undone, and what a
    /// single write would stop for and then resume is an error.
    private func step<Result>(_ body: () throws -> Result) throws -> Result {
        guard !mayRestart else { return try body() }
        let (before, logged) = (destructions, writer.policy.trail?.stagedCount ?? 0)
        do {
            return try writer.store.atomically(body)
        } catch {
            destructions = before
            writer.policy.trail?.unstage(keeping: logged)
            throw (error as? Prerequisite)?.errorInTransaction ?? error
        }
    }

    private func refuseWholeClass(_ search: Search, instead method: String) throws {
        guard search.coversWholeClass else { return }
        throw KeychainError(
            .notPermitted, "the query matches every \(search.noun)",
            nextStep: "narrow it, or call \(method) if you mean that")
    }
}
