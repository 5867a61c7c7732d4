import KeyholdStore

/// What one caller may see, use, read and store in one operation.
struct AccessPolicy {
    let caller: Caller
    let gate: Gate
    let operation: KeychainEvent.Operation
    /// `nil` unless the keychain's log is on.
    var trail: LogTrail?

    /// The policy of a key's own keychain and caller, for an operation that takes the key from there.
    static func admitting(_ key: KeyHandle) throws -> AccessPolicy {
        let gate = key.backEnd.gate
        try gate.requireOpen()
        let policy = AccessPolicy(
            caller: key.caller, gate: gate, operation: .exportKey, trail: gate.log?.trail(for: key.caller))
        try policy.require(.read, to: key.backEnd.record.attributes)
        return policy
    }

    var options: Keychain.Options { caller.visitor?.options ?? gate.options }

    /// `nil` unless the caller is another user, who has only what they are granted.
    private var grants: [Grant]? { caller.visitor?.grants }

    var isForOtherUser: Bool { grants != nil }

    /// Whether the caller brings an earlier proof of the user's presence.
    var isApproved: Bool { gate.approvals.held(by: caller) != nil }

    /// False if the store need not even be read, which keeps the time of the answer from telling anything.
    func mayFindAnything(under conditions: Fields) -> Bool {
        grants?.contains { conditions[.accessGroup] ?? Bytes($0.accessGroup.utf8) == Bytes($0.accessGroup.utf8) }
            ?? true
    }

    /// False for what is plainly outside another user's grants. It must not affect them, even by being damaged.
    func mayConcern(_ fields: Fields) -> Bool {
        grants?.contains {
            $0.covers(fields)
                || (fields.recordClass == .certificate && fields[.accessGroup] == Bytes($0.accessGroup.utf8))
        } ?? true
    }

    func canSee(_ fields: Fields, in store: StoreReader) throws -> Bool {
        if fields.isAuthorityEntry { return try canSee(entry: fields, in: store) }
        guard caller.accessGroups == nil || caller.canAccess(fields[text: .accessGroup] ?? "") else { return false }
        guard let grants, !grants.contains(where: { $0.covers(fields) }) else { return true }
        guard fields.recordClass == .certificate, grants.contains(where: { $0.key != nil }) else { return false }
        let keys = try store.all(.privateKey, where: fields.keeping([.publicKeyHash, .accessGroup]))
        return try keys.contains { key in grants.contains { $0.covers(key.fields) } }
            || grants.contains { try $0.issuers(inGroupOf: fields, in: store).contains(fields[.subject] ?? []) }
    }

    /// An authority's records go with its key, in whichever group that is now, so whoever can sign a list sees them all.
    private func canSee(entry: Fields, in store: StoreReader) throws -> Bool {
        let isGranted = grants?.contains { $0.covers(entry) } ?? true
        if isGranted, caller.canAccess(entry[text: .accessGroup] ?? "") { return true }
        return try store.all(.privateKey, where: entry.authorityKey, among: mayConcern).contains {
            try canSee($0.fields, in: store)
        }
    }

    func require(_ rights: Grant.Rights, to fields: Fields) throws {
        guard let grants else { return }
        let missing = grants.filter { $0.covers(fields) }.reduce(rights) { $0.subtracting($1.rights) }
        guard !missing.isEmpty else { return }
        throw refusal(
            of: fields,
            "you have no grant to \(missing.names.joined(separator: " and ")) this in the access group \((fields[text: .accessGroup] ?? "").quoted)",
            nextStep: "name an access group that you may, or ask the daemon's owner for `keyhold grant add`")
    }

    func requireReadableValue(of fields: Fields) throws {
        if fields.holdsSecretValue { try require(.read, to: fields) }
    }

    /// For what concerns no item yet, and still takes the token's time or holds up other writers.
    func requireGrant(to rights: Grant.Rights = []) throws {
        guard grants?.contains(where: { $0.rights.contains(rights) }) == false else { return }
        let error = KeychainError.noGrant(to: rights)
        throw refusal(of: nil, error.reason, nextStep: error.nextStep)
    }

    /// Refuses what no grant allows, since it would lead round one. `action` completes "only … may".
    func requireOwner(
        to action: @autoclosure () -> String, concerning item: Fields? = nil, nextStep: String = "ask them to do it"
    ) throws {
        guard grants != nil else { return }
        throw refusal(of: item, "only the daemon's own user may \(action())", nextStep: nextStep)
    }

    /// Raw RSA, and PKCS#1 v1.5 with free input, let a caller compute what the algorithms that they name would not.
    func requireUse(of key: KeyRecord, with algorithm: KeyAlgorithm, signing request: SignatureRequest? = nil) throws {
        guard grants != nil else { return }
        try require(.use, to: key.fields)
        let isOracle =
            switch algorithm.scheme {
            case .rsaRawSignature, .rsaEncryption(.raw), .rsaEncryption(.pkcs1): true
            case .rsaPKCS1Signature: request?.rsaDigest == nil
            default: false
            }
        guard isOracle else { return }
        try requireOwner(
            to: "use \(algorithm)", concerning: key.fields, nextStep: "sign a named hash, or decrypt with OAEP")
    }

    func requireAccessible(_ control: AccessControl) throws {
        guard gate.isLocked || caller.visitor?.isLocked == true, control.accessibility.needsUnlock else { return }
        throw KeychainError.locked
    }

    /// Refuses a protection that would not be enforced.
    func requireEnforceable(_ control: AccessControl) throws {
        guard AccessControl.Constraints.known.isSuperset(of: control.constraints) else {
            throw KeychainError(
                .unsupported, "the item has a constraint that this Keyhold does not know", nextStep: "upgrade Keyhold")
        }
        guard control.constraints.contains(.biometry), !options.treatsBiometryAsPresence else { return }
        throw KeychainError(
            .unsupported, "the token cannot check a fingerprint or a face",
            nextStep: "require userPresence, or set treatsBiometryAsPresence")
    }

    /// `fields` in an access group that the caller may write: their first, if the fields name none.
    func placed(_ fields: Fields) throws -> Fields {
        var fields = fields
        let group = fields[flag: .accessGroup] ? fields[text: .accessGroup] : nil
        fields[text: .accessGroup] = group ?? caller.accessGroups?.first ?? Keychain.defaultAccessGroup
        if let group { try caller.requireAccess(to: group) }
        try require(.write, to: fields)
        try Limits.checkAttributeSizes(fields)
        return fields
    }

    /// Refuses what could not be stored, or not be guarded as it asks.
    func requireStorable(_ fields: Fields, valueSize: Int = 0) throws {
        try requireAccessible(fields.accessControl)
        try requireEnforceable(fields.accessControl)
        try Limits.check(fields, valueSize: valueSize)
    }

    private func refusal(of item: Fields?, _ reason: String, nextStep: String) -> KeychainError {
        let error = KeychainError(.notPermitted, reason, nextStep: nextStep)
        trail?.fail([LogEntry(operation.name, item: item)], with: error)
        return error
    }
}

extension Fields {
    /// Certificates and public keys are no secret, and a private key's bytes stay where they are until it is exported.
    var holdsSecretValue: Bool { ![.certificate, .publicKey, .privateKey].contains(recordClass) }
}

extension KeychainError {
    package static func noGrant(to rights: Grant.Rights) -> KeychainError {
        KeychainError(
            .notPermitted, "you have no grant\(rights.names.map { " to \($0)" }.joined())",
            nextStep: "ask the daemon's owner for `keyhold grant add`")
    }

    static var locked: KeychainError {
        KeychainError(.keychainLocked, "the keychain is locked", nextStep: "unlock it with the PIN")
    }
}
