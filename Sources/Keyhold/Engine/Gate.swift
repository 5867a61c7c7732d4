import Synchronization

/// What every operation passes on its way in. It refuses a closed keychain, sets the deadline, and reports the event.
///
/// It hands the operation an ``AccessPolicy``, which every read, write and use of a caller's item needs. So a rule for
/// all operations has its home in this file.
final class Gate: Sendable {
    let options: Keychain.Options
    private let timeout: Duration?
    private let onEvent: (@Sendable (KeychainEvent) -> Void)?
    private let locked: Atomic<Bool> = Atomic(false)
    private let closed: Atomic<Bool> = Atomic(false)

    /// For keys in memory, which belong to no keychain.
    static let unguarded: Gate = Gate(Keychain.Options())

    init(_ options: Keychain.Options) {
        self.options = options
        timeout = options.timeout
        onEvent = options.onEvent
    }

    var isLocked: Bool {
        get { locked.load(ordering: .acquiring) }
        set { locked.store(newValue, ordering: .releasing) }
    }

    func close() { closed.store(true, ordering: .releasing) }

    func requireOpen() throws {
        if closed.load(ordering: .acquiring) { throw KeychainError.closed }
    }

    func requireWritable() throws {
        try requireOpen()
        guard options.isReadOnly else { return }
        throw KeychainError(.readOnly, "the keychain was opened read-only", nextStep: "open it for writing")
    }

    /// Runs one operation for `caller`. `key` is how its event names the key that it concerns.
    @inline(__always) func pass<Result>(
        _ operation: KeychainEvent.Operation, for caller: Caller, key: String? = nil,
        _ body: (AccessPolicy) throws -> Result
    ) throws -> Result {
        let start = onEvent.map { _ in Duration.sinceBoot }
        var failure: KeychainError.Code?
        defer {
            if let onEvent, let start {
                onEvent(KeychainEvent(operation: operation, key: key, duration: .sinceBoot - start, failure: failure))
            }
        }
        do {
            try requireOpen()
            return try CallControl.limited(to: timeout) { try body(AccessPolicy(caller: caller, gate: self)) }
        } catch {
            failure = (error as? KeychainError)?.code ?? .cancelled
            throw error
        }
    }

    /// Runs work on the whole store. It reaches every item, so a caller who is kept from some of them may not do it.
    /// It has no deadline, since the keychain's timeout is meant for single items.
    func passMaintenance<Result>(
        _ operation: KeychainEvent.Operation, for caller: Caller, writes: Bool = true, _ body: () throws -> Result
    ) throws -> Result {
        try CallControl.running(under: CallControl.current ?? CallControl(timeout: nil)) {
            try pass(operation, for: caller) { policy in
                if writes { try requireWritable() }
                try policy.requireAccessible(AccessControl(.whenUnlocked))
                guard caller.accessGroups == nil else {
                    throw KeychainError(
                        .notPermitted, "a confined keychain cannot work on the whole store",
                        nextStep: "use the keychain as it was opened")
                }
                return try body()
            }
        }
    }
}

/// What one caller may see, read and store.
struct AccessPolicy {
    let caller: Caller
    let gate: Gate

    fileprivate init(caller: Caller, gate: Gate) {
        self.caller = caller
        self.gate = gate
    }

    /// The policy of a key's own keychain and caller, for an operation that takes the key from there.
    static func admitting(_ key: KeyHandle) throws -> AccessPolicy {
        try key.backEnd.gate.requireOpen()
        return AccessPolicy(caller: key.caller, gate: key.backEnd.gate)
    }

    func canSee(_ fields: Fields) -> Bool {
        caller.accessGroups == nil || caller.canAccess(fields[text: .accessGroup] ?? "")
    }

    func requireAccessible(_ control: AccessControl) throws {
        guard gate.isLocked, control.accessibility.needsUnlock else { return }
        throw KeychainError(.keychainLocked, "the keychain is locked", nextStep: "unlock it with the PIN")
    }

    /// Refuses a protection that would not be enforced.
    func requireEnforceable(_ control: AccessControl) throws {
        guard AccessControl.Constraints.known.isSuperset(of: control.constraints) else {
            throw KeychainError(
                .unsupported, "the item has a constraint that this Keyhold does not know", nextStep: "upgrade Keyhold")
        }
        guard control.constraints.contains(.biometry), !gate.options.treatsBiometryAsPresence else { return }
        throw KeychainError(
            .unsupported, "the token cannot check a fingerprint or a face",
            nextStep: "require userPresence, or set treatsBiometryAsPresence")
    }

    /// `fields` in an access group that the caller sees: their first, if the fields name none.
    func placed(_ fields: Fields) throws -> Fields {
        var fields = fields
        let group = fields[flag: .accessGroup] ? fields[text: .accessGroup] : nil
        fields[text: .accessGroup] = group ?? caller.accessGroups?.first ?? Keychain.defaultAccessGroup
        if let group { try caller.requireAccess(to: group) }
        try Limits.checkAttributeSizes(fields)
        return fields
    }

    /// Refuses what could not be stored, or not be guarded as it asks.
    func requireStorable(_ fields: Fields, valueSize: Int = 0) throws {
        try requireAccessible(fields.accessControl)
        try requireEnforceable(fields.accessControl)
        try Limits.check(fields, valueSize: valueSize)
    }
}
