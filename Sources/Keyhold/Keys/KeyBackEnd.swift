import FoundationEssentials
import KeyholdStore
import Synchronization

/// A place where a private key lives: memory, the store, or a token.
protocol KeyBackEnd: AnyObject, Sendable {
    var record: KeyRecord { get }
    var publicKey: KeyMaterial { get }
    var gate: Gate { get }
    /// Where `async` uses of the key run.
    var workers: WorkerPool { get }
    /// The `pkcs11:` URI by which other programs find the key.
    var uri: String? { get }

    /// Whether the place itself can do this, whatever the key's type and uses allow.
    func performs(_ algorithm: KeyAlgorithm) -> Bool

    /// Passes the key's guards for one use.
    func primitives(for algorithm: KeyAlgorithm, under policy: AccessPolicy) throws -> any PrivateKeyPrimitives

    func signature(for request: SignatureRequest, using algorithm: KeyAlgorithm, under policy: AccessPolicy) throws
        -> Data

    func exportableMaterial(under policy: AccessPolicy) throws -> KeyMaterial

    /// What a record with these fields holds as the key's value. Storing a key anew could shed its guards, so they are
    /// passed. `policy` is that of the key's own keychain, which need not be the writer's.
    func value(forStoringAs fields: Fields, by writer: ItemWriter, under policy: AccessPolicy) throws -> Secret

    /// False if the key has been destroyed behind the keychain's back.
    func exists() throws -> Bool

    func attestation() throws -> KeyAttestation

    /// The same key, under a record that differs in its uses.
    func described(by record: KeyRecord) throws -> any KeyBackEnd
}

extension KeyBackEnd {
    func signature(for request: SignatureRequest, using algorithm: KeyAlgorithm, under policy: AccessPolicy) throws
        -> Data
    {
        try request.signature(by: primitives(for: algorithm, under: policy))
    }

    func presence(under policy: AccessPolicy) -> Presence { Presence(policy: policy, items: [record.attributes]) }

    func supports(_ operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
        hasUse(for: operation, algorithm) && algorithm.suits(operation, with: record.type) && performs(algorithm)
    }

    /// age decrypts even with the types of key that have no such use.
    private func hasUse(for operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
        guard case .age = algorithm.scheme else { return record.uses.allows(operation) }
        return record.uses.allows(AgeWrapping.Kind(record.type)?.use ?? operation)
    }

    func dropping(_ uses: KeyUses) throws -> any KeyBackEnd {
        var record = record
        record.uses.subtract(uses)
        return try described(by: record)
    }

    /// The algorithm that was chosen, or else the usual one, if this very key can do it.
    func algorithm(_ chosen: KeyAlgorithm?, for operation: KeyOperation) throws -> KeyAlgorithm {
        let algorithm = try KeyAlgorithm.resolve(chosen, for: operation, with: record.type)
        guard !supports(operation, algorithm) else { return algorithm }
        let other = KeyAlgorithm.allCases.first { $0.messageHash != nil && supports(operation, $0) }
        throw KeychainError(
            .unsupported,
            hasUse(for: operation, algorithm)
                ? "the token cannot \(operation) with \(algorithm)"
                : "the key can only \(record.uses.verbs.joined(separator: " and ")), not \(operation)",
            nextStep: other.map { "use another key, or an algorithm that this one takes, such as \($0)" }
                ?? "use another algorithm or key")
    }
}

/// A key whose bytes OpenSSL holds while it is used.
protocol SoftwareKey: KeyBackEnd {
    /// Passes the key's guards, of which the user's presence is left to `provePresence`.
    func material(under policy: AccessPolicy, provePresence: (OpenKeychain) throws -> Void) throws -> KeyMaterial
}

extension SoftwareKey {
    var workers: WorkerPool { .computation }
    var uri: String? { nil }

    func performs(_ algorithm: KeyAlgorithm) -> Bool { true }

    func primitives(for algorithm: KeyAlgorithm, under policy: AccessPolicy) throws -> any PrivateKeyPrimitives {
        try exportableMaterial(under: policy)
    }

    func exportableMaterial(under policy: AccessPolicy) throws -> KeyMaterial {
        try material(under: policy) { try presence(under: policy).prove(to: $0) }
    }

    func value(forStoringAs fields: Fields, by writer: ItemWriter, under policy: AccessPolicy) throws -> Secret {
        try policy.trail.using([LogEntry("copy-key", item: record.fields)]) {
            try material(under: policy) { try writer.requirePresence(at: $0, presence(under: policy)) }.privateBytes()
        }
    }

    func exists() -> Bool { true }

    func attestation() throws -> KeyAttestation {
        throw KeychainError(
            .unsupported, "only a key on a token can be attested", nextStep: "make the key on a YubiKey")
    }
}

/// A key that no keychain holds, and nothing guards.
final class MemoryKey: SoftwareKey {
    let record: KeyRecord
    let publicKey: KeyMaterial
    private let key: KeyMaterial

    var gate: Gate { .unguarded }

    init(_ key: KeyMaterial, record: KeyRecord) throws {
        self.key = key
        self.record = record
        publicKey = try key.publicHalf()
    }

    func material(under policy: AccessPolicy, provePresence: (OpenKeychain) throws -> Void) -> KeyMaterial { key }

    func described(by record: KeyRecord) throws -> any KeyBackEnd { try MemoryKey(key, record: record) }
}

/// An exportable key, encrypted in the store.
final class StoredKey: SoftwareKey {
    let record: KeyRecord
    let publicKey: KeyMaterial
    private let listing: KeyListing
    /// Kept, since reading a key's bytes takes longer than signing with it.
    private let parsed: Mutex<KeyMaterial?> = Mutex(nil)

    var gate: Gate { listing.core.gate }

    init(_ record: KeyRecord, listing: KeyListing) throws {
        self.record = record
        self.listing = listing
        publicKey = try record.publicKey()
    }

    func material(under policy: AccessPolicy, provePresence: (OpenKeychain) throws -> Void) throws -> KeyMaterial {
        try listing.passGuards(under: policy, provePresence: provePresence)
        if let key = parsed.withLock({ $0 }) { return key }
        let key = try KeyMaterial.privateKey(listing.value(under: policy), family: record.type.family)
        parsed.withLock { $0 = key }
        return key
    }

    func described(by record: KeyRecord) throws -> any KeyBackEnd { try StoredKey(record, listing: listing) }
}

/// A key's record in a keychain, and the guards that the keychain puts on it.
final class KeyListing: Sendable {
    let core: OpenKeychain
    private let record: Record
    private let control: AccessControl
    private let needsPresenceKey: Bool
    /// The value and the application password that opened it, since checking a password takes long.
    private let opened: Mutex<(password: Secret?, value: Secret)?> = Mutex(nil)

    init(_ record: Record, in core: OpenKeychain) {
        self.core = core
        self.record = record
        control = record.fields.accessControl
        needsPresenceKey = record.fields.needsPresenceKey
    }

    func passGuards(under policy: AccessPolicy, provePresence: (OpenKeychain) throws -> Void) throws {
        try policy.requireAccessible(control)
        guard !control.constraints.isEmpty else { return }
        _ = try value(under: policy)
        if needsPresenceKey { try provePresence(core) }
        // The keychain may have been locked while the user thought.
        try policy.requireAccessible(control)
    }

    func value(under policy: AccessPolicy) throws -> Secret {
        let password = policy.caller.authentication.applicationPassword
        if let known = opened.withLock({ $0 }), known.password == password { return known.value }
        let value = try ValueGuard(policy: policy).open(record)
        opened.withLock { $0 = (password, value) }
        return value
    }
}
