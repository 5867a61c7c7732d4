import KeyholdPKCS11
import KeyholdStore

/// The engine of a keychain whose token and store this process has opened itself.
final class LocalEngine: KeychainEngine {
    let core: OpenKeychain
    /// Writers have their own threads, so that a queue of them cannot hold up the readers.
    private let readers: WorkerPool
    private let writers: WorkerPool
    /// The keys that a daemon's clients have used, since opening one takes longer than signing with it.
    private let openedKeys: Monitor<[Int64: (fields: Fields, key: any KeyBackEnd, opened: Duration)]> = Monitor([:])

    var gate: Gate { core.gate }

    init(_ core: OpenKeychain) {
        self.core = core
        // A read of a file hardly waits, while one of a database mostly does.
        readers = WorkerPool(
            threads: core.settings.database == nil ? 4 : 8, queueLimit: core.options.maximumQueuedCalls)
        // The store has one writer at a time, so further threads would only wait, each with memory of its own.
        writers = WorkerPool(threads: 4, queueLimit: core.options.maximumQueuedCalls)
    }

    var home: String { core.home.path }
    var isLocked: Bool { gate.isLocked }
    var options: Keychain.Options { gate.options }

    func lock() { gate.isLocked = true }

    func unlock(pin: PINSource, for caller: Caller) throws {
        try gate.pass(.unlock, for: caller) { policy in
            try policy.requireOwner(to: "give the PIN", nextStep: "connect again")
            let token = try core.token
            if token.info.needsLogin {
                try token.compareWithAcceptedPIN(
                    pin.credential(for: token.info, uri: core.settings.token.map(TokenURI.init)))
            }
            gate.isLocked = false
        }
    }

    func close() {
        core.close()
        openedKeys.withLock { $0 = [:] }
    }

    func checkHealth(for caller: Caller) throws {
        try gate.pass(.healthCheck, for: caller) { policy in
            try policy.requireGrant()
            // Modules answer questions about a token from their caches, so only using a key proves anything.
            try core.settings.usesPassphrase
                ? core.token.checkLogin() : core.settings.unlock.requireKnownKey(on: core.token)
            try core.checkStore()
        }
    }

    func approve(for caller: Caller) throws -> Secret {
        try gate.pass(.approve, for: caller) { policy in
            try policy.requireOwner(to: "be asked for their presence", nextStep: "run the program as that user")
            if let ticket = caller.authentication.approval, policy.isApproved { return ticket }
            if try core.store.read({ try Presence.keyRecord(of: core, in: $0) }) == nil { try gate.requireWritable() }
            return try gate.approvals.add(pin: Presence(policy: policy, items: []).proveAnew(to: core))
        }
    }

    func lane(for work: Lane.Work) -> Lane {
        switch work {
        case .reading: Lane(pool: readers, interruption: .abandon, timeout: core.options.timeout)
        case .writing: Lane(pool: writers, interruption: .awaitOutcome, timeout: core.options.timeout)
        case .token: Lane(pool: core.login.token.workers, interruption: .abandon, timeout: core.options.timeout)
        case .slowChange: Lane.maintenance.limited(to: core.options.timeout)
        }
    }

    func find(_ search: Search, withValues: Bool, for caller: Caller) throws -> [FoundItem] {
        try gate.pass(.read, for: caller) { policy in
            let reader = ItemReader(core: core, policy: policy)
            let matches = try core.store.read { try reader.matches(of: search, in: $0, withValues: withValues) }
            // The user is asked only now that the store has been let go.
            return try reader.items(from: matches, withValues: withValues) {
                try Presence(policy: policy, items: $0).prove(to: core)
            }
        }
    }

    func count(_ search: Search, for caller: Caller) throws -> Int {
        try gate.pass(.read, for: caller) { policy in
            try core.store.read { try ItemReader(core: core, policy: policy).count(search, in: $0) }
        }
    }

    func write<Result>(mayRestart: Bool, for caller: Caller, _ body: (any ItemTransaction) throws -> Result) throws
        -> Result
    {
        try gate.pass(.write, for: caller) {
            try LocalTransaction.run(on: core, policy: $0, mayRestart: mayRestart, body)
        }
    }

    func makeKey(_ request: KeyRequest, for caller: Caller) throws -> FoundItem {
        try gate.pass(.createKey, for: caller, key: request.name) { try KeyMaker(core: core, policy: $0).make(request) }
    }

    func strandings(of keys: [StoredAttributes], for caller: Caller) throws -> [Stranding.Cause?] {
        try gate.pass(.read, for: caller) { _ in try Stranding.causes(for: keys.map(\.fields), in: core) }
    }

    func keep(_ attachments: [any Sendable]) { core.attachments.withLock { $0 += attachments } }

    /// Drops the keys that were opened over a minute ago, so that one which has been deleted does not stay in memory.
    func forgetOldKeys() { openedKeys.withLock { $0 = $0.filter { .sinceBoot - $0.value.opened < .seconds(60) } } }

    /// The key as it is stored now, if the caller can see it.
    func key(at reference: PersistentReference, for caller: Caller) throws -> KeyHandle? {
        try gate.pass(.read, for: caller) { policy in
            let search = Query.privateKeys.persistentReference(reference).search
            func record(withValue: Bool) throws -> Record? {
                try core.store.read {
                    try ItemReader(core: core, policy: policy).matches(
                        of: search, in: $0, withValues: withValue, includesGuarded: true)
                }.first?.record
            }
            // The fields include the hash of the value, so where they are the same, so is the key.
            if let opened = openedKeys.withLock({ $0[reference.recordID] }),
                try record(withValue: false)?.fields == opened.fields
            {
                return KeyHandle(opened.key, for: caller)
            }
            guard let record = try record(withValue: true) else { return nil }
            let key = try KeyHandle(listedAs: record, in: core, for: caller)
            openedKeys.withLock { keys in
                if keys.count >= 1024 { keys = [:] }
                keys[record.id] = (record.fields, key.backEnd, .sinceBoot)
            }
            return key
        }
    }
}
