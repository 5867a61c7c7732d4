/// The engine of a keychain that a daemon holds.
final class RemoteEngine: KeychainEngine {
    let link: DaemonLink
    /// Writers have their own threads, so that a queue of them cannot hold up the readers.
    private let writers: WorkerPool

    var gate: Gate { link.gate }

    init(at address: DaemonAddress, options: Keychain.Options) throws {
        let gate = Gate(options)
        link = try gate.pass(.open, for: Caller()) { _ in try DaemonLink(to: address, gate: gate) }
        writers = WorkerPool(threads: 8, queueLimit: options.maximumQueuedCalls)
    }

    var home: String { link.home }
    var isLocked: Bool { gate.isLocked }
    var options: Keychain.Options { gate.options }

    func lock() { gate.isLocked = true }

    func unlock(pin: PINSource, for caller: Caller) throws {
        try gate.pass(.unlock, for: caller) { _ in
            try link.call(Message(.checkPIN), for: caller, pin: pin.remembering())
            gate.isLocked = false
        }
    }

    func close() { link.close() }

    func checkHealth(for caller: Caller) throws {
        _ = try gate.pass(.healthCheck, for: caller) { _ in try link.call(Message(.checkHealth), for: caller) }
    }

    func approve(for caller: Caller) throws -> Secret {
        try gate.pass(.approve, for: caller) { _ in
            guard let ticket = try link.call(Message(.approve), for: caller)[secret: .approval] else {
                throw KeychainError.malformedMessage("it has no approval")
            }
            return ticket
        }
    }

    func lane(for work: Lane.Work) -> Lane {
        switch work {
        case .reading, .token: Lane(pool: link.workers, interruption: .abandon, timeout: gate.options.timeout)
        case .writing: Lane(pool: writers, interruption: .awaitOutcome, timeout: gate.options.timeout)
        case .slowChange: Lane.maintenance.limited(to: gate.options.timeout)
        }
    }

    func find(_ search: Search, withValues: Bool, for caller: Caller) throws -> [FoundItem] {
        try gate.pass(.read, for: caller) { _ in
            let request = Message(.find) {
                $0.put(search)
                $0[flag: .withValues] = withValues
            }
            return try results(of: request, for: caller).items.map { try $0.item(from: link, for: caller) }
        }
    }

    func count(_ search: Search, for caller: Caller) throws -> Int {
        try gate.pass(.read, for: caller) { _ in
            try results(of: Message(.count) { $0.put(search) }, for: caller).end[number: .count] ?? 0
        }
    }

    func write<Result>(mayRestart: Bool, for caller: Caller, _ body: (any ItemTransaction) throws -> Result) throws
        -> Result
    {
        try gate.pass(.write, for: caller) { _ in
            try gate.requireWritable()
            return try RemoteTransaction.run(on: link, for: caller, mayRestart: mayRestart, body)
        }
    }

    func makeKey(_ request: KeyRequest, for caller: Caller) throws -> FoundItem {
        try gate.pass(.createKey, for: caller, key: request.name) { _ in
            try gate.requireWritable()
            return try link.call(Message(.makeKey) { try $0.put(request, for: link) }, for: caller, isChange: true)
                .item(from: link, for: caller)
        }
    }

    func strandings(of keys: [StoredAttributes], for caller: Caller) throws -> [Stranding.Cause?] {
        try gate.pass(.read, for: caller) { _ in
            try RemoteKey.strandings(of: keys.map(PersistentReference.init), on: link, for: caller)
        }
    }

    func keep(_ attachments: [any Sendable]) { link.attachments.withLock { $0 += attachments } }

    private func results(of request: Message, for caller: Caller) throws -> (items: [Message], end: Message) {
        var messages: [Message] = []
        let end = try link.call(request, for: caller, onRetry: { messages = [] }, onMessage: { messages.append($0) })
        for damage in messages where damage.kind == .damage { caller.onDamagedItem?(KeychainError(damage)) }
        return (messages.filter { $0.kind == .item }, end)
    }
}
