// A client's side of a message: what it puts into a request, and the items that it reads from an answer.
extension Message {
    mutating func put(_ caller: Caller, gate: Gate) {
        put(list: caller.accessGroups?.map { Bytes($0.utf8) }, in: .accessGroups)
        self[number: .interaction] = Message.interactions.firstIndex(of: caller.authentication.interaction)
        self[text: .reason] = caller.authentication.reason
        self[flag: .isLocked] = gate.isLocked
        self[flag: .treatsBiometryAsPresence] = gate.options.treatsBiometryAsPresence
        self[flag: .skipsDamage] = caller.onDamagedItem != nil
        self[secret: .applicationPassword] = caller.authentication.applicationPassword
        self[secret: .approval] = caller.authentication.approval
    }

    mutating func put(_ search: Search) {
        self[.recordClass] = [search.recordClass.rawValue]
        self[.conditions] = search.selection.conditions.encoded
        self[number: .recordID] = search.selection.recordID.map(Int.init)
        self[.keyConditions] = search.keySelection?.conditions.encoded
        self[number: .keyRecordID] = search.keySelection?.recordID.map(Int.init)
        self[flag: .takesNoPortAsDefault] = search.takesNoPortAsDefault
        self[number: .limit] = search.limit == .max ? nil : search.limit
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
            self[.key] = remote.reference.bytes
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
}
