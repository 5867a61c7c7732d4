// How the engine's values travel. What the daemon reads here comes from a stranger, and is checked here.
extension Message {
    private static let interactions: [Authentication.Interaction] = [.allow, .fail, .skip]

    // MARK: The caller

    mutating func put(_ caller: Caller, gate: Gate) {
        put(list: caller.accessGroups?.map { Bytes($0.utf8) }, in: .accessGroups)
        self[number: .interaction] = Self.interactions.firstIndex(of: caller.authentication.interaction)
        self[text: .reason] = caller.authentication.reason
        self[flag: .isLocked] = gate.isLocked
        self[flag: .treatsBiometryAsPresence] = gate.options.treatsBiometryAsPresence
        self[flag: .skipsDamage] = caller.onDamagedItem != nil
        self[secret: .applicationPassword] = caller.authentication.applicationPassword
    }

    package var allowsInteraction: Bool { self[number: .interaction] ?? 0 == 0 }

    func caller(visiting visitor: Visitor) throws -> Caller {
        var options = visitor.options
        options.treatsBiometryAsPresence = self[flag: .treatsBiometryAsPresence]
        let interaction = self[number: .interaction] ?? 0
        return Caller(
            accessGroups: try list(in: .accessGroups)?.map { String(decoding: $0, as: UTF8.self) },
            authentication: Authentication(
                reason: self[text: .reason], applicationPassword: self[secret: .applicationPassword],
                interaction: Self.interactions.indices.contains(interaction) ? Self.interactions[interaction] : .fail),
            visitor: Visitor(visitor.peer, grants: visitor.grants, options: options, isLocked: self[flag: .isLocked]))
    }

    // MARK: Searches

    mutating func put(_ search: Search) {
        self[.recordClass] = [search.recordClass.rawValue]
        self[.conditions] = search.selection.conditions.encoded
        self[number: .recordID] = search.selection.recordID.map(Int.init)
        self[.keyConditions] = search.keySelection?.conditions.encoded
        self[number: .keyRecordID] = search.keySelection?.recordID.map(Int.init)
        self[flag: .takesNoPortAsDefault] = search.takesNoPortAsDefault
        self[number: .limit] = search.limit == .max ? nil : search.limit
    }

    func search() throws -> Search {
        let keySelection = try fields(in: .keyConditions).map {
            Search.Selection(conditions: $0, recordID: self[number: .keyRecordID].map(Int64.init))
        }
        let recordClass = self[number: .recordClass].flatMap(UInt8.init(exactly:)).flatMap(RecordClass.init)
        let kind = try ItemKind(recordClass, withKey: keySelection != nil)
        return Search(
            recordClass: kind.recordClass, noun: kind.noun,
            selection: Search.Selection(
                conditions: try fields(in: .conditions) ?? Fields(), recordID: self[number: .recordID].map(Int64.init)),
            keySelection: keySelection, takesNoPortAsDefault: self[flag: .takesNoPortAsDefault],
            limit: self[number: .limit] ?? .max)
    }

    // MARK: Items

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

    func item(from link: DaemonLink, for caller: Caller) throws -> FoundItem {
        func attributes(_ part: Part, id: Part, isOwned: Part) throws -> StoredAttributes? {
            try fields(in: part).map {
                StoredAttributes(recordID: Int64(self[number: id] ?? 0), fields: $0, isOwned: self[flag: isOwned])
            }
        }
        guard let own = try attributes(.attributes, id: .recordID, isOwned: .isOwned) else {
            throw KeychainError.malformedMessage("an item has no attributes")
        }
        let key = try attributes(.keyAttributes, id: .keyRecordID, isOwned: .keyIsOwned).map {
            ($0, KeyHandle(try RemoteKey($0, uri: self[text: .keyURI], link: link), for: caller))
        }
        return FoundItem(attributes: own, value: self[secret: .value] ?? "", key: key)
    }

    // MARK: Drafts

    /// At most one value and one private key, as an identity has.
    mutating func put(_ drafts: [Draft], for link: DaemonLink, exports: ExportedKeys) throws {
        for draft in drafts {
            try Limits.checkAttributeSizes(draft.fields)
            switch draft.content {
            case .value(let value):
                try Limits.check(Fields(), valueSize: value.count)
                (self[.attributes], self[secret: .value]) = (draft.fields.encoded, value)
            case .privateKey(let key):
                self[.keyAttributes] = draft.fields.encoded
                try put(key, for: link, exports: exports)
            }
        }
    }

    /// The daemon's own keys go by reference. Any other must be one that can be exported.
    private mutating func put(_ key: KeyHandle, for link: DaemonLink, exports: ExportedKeys) throws {
        self[number: .keyUses] = Int(key.backEnd.record.uses.rawValue)
        if let remote = key.backEnd as? RemoteKey, remote.link.address.path == link.address.path {
            self[.key] = Bytes(remote.reference.dataRepresentation)
            // A key from before it was guarded has passed no guard, whatever password it happens to carry.
            if remote.record.control.needsPassword {
                self[secret: .keyPassword] = key.caller.authentication.applicationPassword
            }
            return
        }
        guard key.backEnd.record.token == nil || kind == .makeKey else {
            throw KeychainError(
                .wrongToken, "the token key did not come from this daemon",
                nextStep: "add it to a keychain that is opened directly on its token")
        }
        let material = try exports.material(of: key)
        (self[text: .keyFamily], self[secret: .privateKey]) = (
            material.type.family.description, try material.privateBytes()
        )
    }

    /// `key` finds the key that the message names or holds.
    func drafts(key: () throws -> KeyHandle) throws -> [Draft] {
        let (own, ofKey) = try (fields(in: .attributes), fields(in: .keyAttributes))
        guard own != nil || ofKey != nil else { throw KeychainError.malformedMessage("it has no item") }
        var drafts =
            try own.map {
                [
                    try ItemKind($0.recordClass, withKey: ofKey != nil).draft(
                        $0.asStrangersMaySet, self[secret: .value] ?? "")
                ]
            } ?? []
        guard var fields = ofKey?.asStrangersMaySet else { return drafts }
        let handle = try key()
        fields.recordClass = .privateKey
        drafts.append(
            Draft(fields: fields.withKeyFacts(of: handle.backEnd.record.fields), content: .privateKey(handle)))
        return drafts
    }

    // MARK: New keys

    mutating func put(_ request: KeyRequest, for link: DaemonLink) throws {
        let options = request.options
        guard options.pivSlot == nil else { throw KeychainError.maintenance("choosing a PIV slot") }
        var fields = Fields()
        (fields[text: .name], fields[data: .tag], fields[text: .label]) = (request.name, options.tag, options.label)
        fields[text: .accessGroup] = options.accessGroup
        fields = fields.overlaid(with: options.fields)
        fields.accessControl = options.accessControl
        try Limits.checkAttributeSizes(fields)
        switch request.source {
        case .generated(let type, let location): (self[text: .source], fields.keyType) = (location.description, type)
        case .importedToToken(let key):
            self[text: .source] = "import"
            try put(key, for: link, exports: ExportedKeys())
        case .successor: self[text: .source] = "rotate"
        case .adopted, .adoptedSuccessor: throw KeychainError.maintenance("adopting a key")
        }
        self[.attributes] = fields.encoded
        self[number: .uses] = options.uses.map { Int($0.rawValue) }
        self[flag: .requiresTouch] = options.requiresTouch
    }

    func keyRequest(key: () throws -> KeyHandle) throws -> KeyRequest {
        let fields = try fields(in: .attributes)?.asStrangersMaySet ?? Fields()
        var options = KeyOptions(accessControl: fields.accessControl, uses: uses(in: .uses))
        options.fields = fields.removing(ItemWriter.bookkeeping + [.recordClass])
        options.requiresTouch = self[flag: .requiresTouch]
        let location = [KeyLocation.token, .store, .memory].first { $0.description == self[text: .source] }
        let source: KeyRequest.Source
        switch (self[text: .source], location) {
        case (_, let location?): source = .generated(fields.keyType, location)
        case ("import", _): source = .importedToToken(try key())
        case ("rotate", _): source = .successor
        default: throw KeychainError.malformedMessage("it does not say where the key comes from")
        }
        return KeyRequest(source: source, name: fields[text: .name], options: options)
    }

    func uses(in part: Part) -> KeyUses? {
        self[number: part].map { KeyUses(rawValue: UInt32(truncatingIfNeeded: $0)) }
    }

    // MARK: Algorithms

    /// Making the list of algorithms takes longer than a signature does.
    private static let algorithms: [String: KeyAlgorithm] = Dictionary(KeyAlgorithm.allCases.map { ($0.name, $0) }) {
        first, _ in first
    }

    /// `nil` asks for the key's usual one.
    func algorithm() throws -> KeyAlgorithm? {
        try self[text: .algorithm].map { name in
            guard let algorithm = Self.algorithms[name] else {
                throw KeychainError(
                    .unsupported, "the daemon knows no algorithm \(name.quoted)", nextStep: "upgrade and restart it")
            }
            return algorithm
        }
    }
}

extension Fields {
    /// Without what ties a record to a token's object or to another record, and with a key size that is a size.
    fileprivate var asStrangersMaySet: Fields {
        var fields = removing(Self.tokenFacts + (Field.intentKind.number...Field.slotsHash.number).map(Field.init))
        fields[number: .keyBits] = fields[number: .keyBits].map { min($0, 1 << 20) }
        return fields
    }
}
