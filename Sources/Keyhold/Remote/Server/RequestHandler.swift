import FoundationEssentials

/// Carries out one client's request for items or keys, as the visitor whom the daemon has let in.
///
/// It decides nothing about grants: every request goes through the engine, and so through the gate.
package struct RequestHandler {
    let channel: Channel
    let engine: LocalEngine
    let visitor: Visitor
    let deletedKeys: DeletedKeys
    private let person: any Person

    /// `keychain` is the daemon's own, and `person` is whom its owner's requests may ask.
    package init(channel: Channel, keychain: Keychain, person: any Person, deletedKeys: DeletedKeys) throws {
        guard let engine = keychain.engine as? LocalEngine, let visitor = keychain.caller.visitor else {
            throw KeychainError.maintenance("serving clients")
        }
        (self.channel, self.engine, self.visitor, self.person) = (channel, engine, visitor, person)
        self.deletedKeys = deletedKeys
    }

    /// Sends what belongs before the end of the answer, and returns the end.
    package func answer(_ request: Message) throws -> Message {
        let caller = try ClientRequest(request).caller(visiting: visitor)
        switch request.kind {
        case .find, .count: return try search(request, for: caller)
        case .begin:
            return try TransactionHandler(requests: self, caller: caller, mayRestart: request[flag: .mayRestart]).run()
        case .makeKey:
            return try .written(
                engine.makeKey(
                    ClientRequest(request).keyRequest { try key(givenIn: request, for: caller) }, for: caller))
        case .sign, .decrypt, .agree, .export:
            return try Message(.done) { $0[secret: .value] = try use(key(namedIn: request, for: caller), as: request) }
        case .attest:
            let certificates = try key(namedIn: request, for: caller).attestation().certificates
            return Message(.done) { $0.put(list: certificates.map(\.contents.der), in: .list) }
        case .checkKeys: return try checkKeys(request.list(in: .list) ?? [], for: caller)
        case .approve: return try Message(.done) { $0[secret: .approval] = try engine.approve(for: caller) }
        case .checkHealth: try engine.checkHealth(for: caller)
        case .checkPIN: try engine.unlock(pin: PINSource.prompt.asking(person, for: visitor.peer), for: caller)
        case .store, .update, .delete, .commit, .rollback:
            throw KeychainError.malformedMessage("it belongs in a transaction")
        default: throw KeychainError.notTaken(request)
        }
        return Message(.done)
    }

    /// One deadline for them all, so that a client who reads slowly cannot keep them in memory.
    func send(_ messages: some Sequence<Message>) throws {
        let deadline = Duration.sinceBoot + .seconds(30)
        for message in messages { try channel.queue(message, until: deadline) }
    }

    func send(_ items: [FoundItem]) throws { try send(items.lazy.map { item in Message(.item) { $0.put(item) } }) }

    /// The key that a message brings to be stored: one of the keychain's own, or the bytes of another.
    func key(givenIn message: Message, for caller: Caller)
        throws -> KeyHandle
    {
        var holder = Caller()
        let backEnd: any KeyBackEnd
        if let bytes = message[secret: .privateKey] {
            backEnd = try PrivateKey(rawRepresentation: bytes, family: KeyType.Family(message[text: .keyFamily] ?? ""))
                .handle.backEnd
        } else {
            holder = caller
            holder.authentication.applicationPassword = message[secret: .keyPassword]
            // The client may have the key from a keychain that it has confined otherwise.
            holder.accessGroups = nil
            // What is stored goes first, since a deletion may have been rolled back and the key guarded since.
            let reference = try PersistentReference(dataRepresentation: message[.key] ?? [])
            guard
                let known = try engine.key(at: reference, for: holder)?.backEnd
                    ?? deletedKeys.key(at: reference, deletedBy: visitor.peer)
            else { throw KeychainError.keyGone }
            backEnd = known
        }
        let dropped = backEnd.record.uses.subtracting(ClientRequest(message).uses(in: .keyUses) ?? backEnd.record.uses)
        return KeyHandle(try dropped.isEmpty ? backEnd : backEnd.dropping(dropped), for: holder)
    }

    private func key(namedIn message: Message, for caller: Caller) throws -> KeyHandle {
        guard let key = try engine.key(at: PersistentReference(dataRepresentation: message[.key] ?? []), for: caller)
        else {
            throw KeychainError.keyGone
        }
        return key
    }

    private func search(_ request: Message, for caller: Caller) throws -> Message {
        var caller = caller
        let damage = Monitor<[KeychainError]>([])
        if request[flag: .skipsDamage] { caller.onDamagedItem = { error in damage.withLock { $0.append(error) } } }
        var end = Message(.done)
        if request.kind == .count {
            end[number: .count] = try engine.count(ClientRequest(request).search(), for: caller)
        } else {
            try send(engine.find(ClientRequest(request).search(), withValues: request[flag: .withValues], for: caller))
        }
        try send(damage.withLock { $0 }.map { $0.message(.damage) })
        return end
    }

    private func use(_ key: KeyHandle, as request: Message) throws -> Secret {
        let algorithm = try ClientRequest(request).algorithm()
        var input = Bytes(copying: request[secret: .value] ?? "")
        defer { input.wipe() }
        switch request.kind {
        case .sign:
            return Secret(
                try key.sign(using: algorithm) {
                    try SignatureRequest(prepared: input, algorithm: $0, key: key.publicKey)
                })
        case .decrypt:
            try key.decrypt(inPlace: &input, using: algorithm)
            return Secret(input)
        case .agree:
            let peer = try KeyMaterial.publicKey(request[.peerKey] ?? [], family: key.publicKey.type.family)
            if let algorithm, case .ecies = algorithm.scheme {
                return try key.secret(sharedWithSender: peer, using: algorithm)
            }
            return try key.sharedSecret(with: peer, using: algorithm, byteCount: nil, sharedInfo: [])
        default: return try key.export { try $0.privateBytes() }
        }
    }

    private func checkKeys(_ references: [Bytes], for caller: Caller) throws -> Message {
        let keys = try references.map { reference in
            let search = try Query.privateKeys.persistentReference(PersistentReference(dataRepresentation: reference))
                .search
            return try engine.find(search, withValues: false, for: caller).first?.attributes
        }
        var causes = try engine.strandings(of: keys.compactMap { $0 }, for: caller)[...]
        let all = keys.map { $0 == nil ? .gone : causes.popFirst() ?? nil }
        return Message(.done) { $0.put(list: all.map { Bytes(($0?.rawValue ?? "").utf8) }, in: .list) }
    }
}

extension Message {
    /// A private key travels as its attributes alone.
    mutating func put(_ item: FoundItem) {
        self[number: .recordID] = Int(item.attributes.recordID)
        (self[.attributes], self[flag: .isOwned]) = (item.attributes.fields.encoded, item.attributes.isOwned)
        self[secret: .value] = item.value.isEmpty ? nil : item.value
        guard let (attributes, handle) = item.key else { return }
        self[number: .keyRecordID] = Int(attributes.recordID)
        (self[.keyAttributes], self[flag: .keyIsOwned]) = (attributes.fields.encoded, attributes.isOwned)
        self[text: .keyURI] = handle.backEnd.uri
    }

    /// A write answers with attributes alone, so that it can never stand in for a read.
    static func written(_ item: FoundItem) -> Message {
        Message(.done) {
            $0.put(item)
            $0[secret: .value] = nil
        }
    }
}

extension KeychainError {
    fileprivate static var keyGone: KeychainError {
        KeychainError(
            .itemNotFound, "the key has been deleted, or is no longer granted",
            nextStep: "look its name up again, or make a new key")
    }
}
