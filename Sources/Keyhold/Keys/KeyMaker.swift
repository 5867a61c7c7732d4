import KeyholdPKCS11
import KeyholdStore

/// Brings a key into a keychain for one caller: by making, importing, adopting or rotating it.
struct KeyMaker {
    let core: OpenKeychain
    let policy: AccessPolicy

    func make(_ request: KeyRequest) throws -> FoundItem {
        try policy.requireGrant(to: .write)
        switch request.source {
        case .generated(let type, let location):
            try type.requireGenerable()
            var record = KeyRecord(type)
            try record.apply(request.options, name: request.name)
            if location == .wrapped { return try wrap(record, options: request.options) }
            return try location == .token
                ? putOnToken(record, options: request.options)
                : generateInStore(record, at: location, options: request.options)
        case .importedToToken(let handle):
            let material = try handle.exportedMaterial()
            var record = try KeyRecord(material)
            try record.apply(request.options, name: request.name)
            return try putOnToken(record, options: request.options, imported: material)
        case .adopted(let uri):
            return try adopt(TokenURI(uri), named: request.name, options: request.options)
        case .successor:
            return try rotate(request.name ?? "", making: makeSuccessor)
        case .adoptedSuccessor(let uri):
            return try rotate(request.name ?? "") { current in
                var options = KeyOptions(accessControl: current.control, uses: current.uses)
                options.fields = Self.inheritance(from: current)
                options.requiresTouch = current.token?.presence.needsTouch == true
                return try adopt(TokenURI(uri), named: request.name, options: options)
            }
        }
    }

    private func putOnToken(_ record: KeyRecord, options: KeyOptions, imported: KeyMaterial? = nil) throws -> FoundItem
    {
        var record = record
        record.token = KeyRecord.TokenPlace(isImported: imported != nil)
        var fields = try policy.placed(record.fields)
        try policy.requireStorable(fields)
        let value = try ValueGuard(policy: policy).seal("", fields: &fields, deviceRoot: core.owner)
        try core.gate.requireWritable()
        let stored = try policy.trail.changing(
            LogEntry("add", item: fields), item: { (stored: Record) in stored.fields }
        ) {
            try TokenKeyLifecycle(core: core, options: policy.options).create(
                KeyRecord(fields), value: value, options: options, imported: imported)
        }
        return try ItemReader(core: core, policy: policy).item(ItemReader.Match(record: stored))
    }

    private func wrap(_ record: KeyRecord, options: KeyOptions) throws -> FoundItem {
        let stored = try KeyWrapper(core: core, policy: policy).makeAndStore(record, options: options)
        return try ItemReader(core: core, policy: policy).item(ItemReader.Match(record: stored))
    }

    private func generateInStore(
        _ record: KeyRecord, at location: KeyLocation = .store, options: KeyOptions = KeyOptions()
    ) throws -> FoundItem {
        try policy.requireStorable(policy.placed(record.fields))
        guard location == .store else {
            throw KeychainError(.invalidInput, "a keychain holds no temporary keys", nextStep: "use PrivateKey(type:)")
        }
        guard !options.requiresTouch, options.pivSlot == nil else {
            throw KeychainError(
                .invalidInput, "only a token key has a slot or a touch policy", nextStep: "leave those options out")
        }
        let material = try KeyMaterial.generate(record.type)
        var record = record
        try record.describe(material)
        return try store(MemoryKey(material, record: record))
    }

    private func store(_ key: some KeyBackEnd) throws -> FoundItem {
        try core.gate.pass(.write, for: policy.caller) { policy in
            try LocalTransaction.run(on: core, policy: policy) { transaction in
                var fields = key.record.fields
                try transaction.retireKey(replacedBy: &fields)
                return try transaction.store(
                    [Draft(fields: fields, content: .privateKey(KeyHandle(key)))], noun: "key", replacing: false
                ) { $0 }
            }
        }
    }

    private func adopt(_ uri: TokenURI, named name: String?, options: KeyOptions) throws -> FoundItem {
        let token = try core.token
        guard token.info.matches(uri) else {
            throw KeychainError(
                .wrongToken, "the URI names another token than this keychain's",
                nextStep: "use that key by its URI, without adopting it")
        }
        let (info, publicKey) = try token.onlyKey(matching: uri)
        try core.store.read { try TokenKeyLifecycle(core: core).requireUnreserved(info.id, in: $0) }
        var record = try KeyRecord(foreign: info, publicKey: publicKey)
        // Old firmware does not tell whether an imported key needs a touch, so its owner may say so.
        if options.requiresTouch, token.needsManagementKey {
            record.token?.presence = TokenPresence(needsPIN: info.presence.needsPIN, needsTouch: true)
        }
        try record.apply(options, name: name)
        let trial = try KeyTrial(record.key(on: token))
        let abilities = try trial.abilities(for: record.tokenUses, claimed: info.abilities)
        try record.narrow(to: abilities, demanding: options.uses ?? [])
        // Where the token only claims to ask for the PIN, the keychain's own check takes over.
        if record.token?.presence == .pin, abilities.canSign || abilities.canDecrypt,
            try !trial.enforcesPINForEachUse(signs: abilities.canSign)
        {
            record.token?.presence = .none
        }
        return try store(ResidentKey(record, login: core.login, gate: core.gate))
    }

    private func rotate(_ name: String, making successor: (KeyRecord) throws -> FoundItem) throws -> FoundItem {
        try core.gate.requireWritable()
        while true {
            let current = try currentVersion(of: name)
            do {
                return try successor(KeyRecord(current.fields))
            } catch let error as KeychainError where error.code == .duplicateItem {
                // Another rotation has come first, so this one starts again from the key that it made.
                guard try currentVersion(of: name).id != current.id else { throw error }
            }
        }
    }

    private func makeSuccessor(of current: KeyRecord) throws -> FoundItem {
        try current.type.requireGenerable()
        var record = KeyRecord(current.type)
        record.uses = current.uses
        record.attributes = Self.inheritance(from: current)
        guard let place = current.token else { return try generateInStore(record) }
        var options = KeyOptions(uses: record.uses)
        options.requiresTouch = place.presence.needsTouch
        return try current.isWrapped ? wrap(record, options: options) : putOnToken(record, options: options)
    }

    /// What the next version takes over, and the note of which one it retires.
    private static func inheritance(from current: KeyRecord) -> Fields {
        var fields = current.attributes.keeping([
            .recordClass, .accessGroup, .synchronizable, .accessibility, .constraints, .label, .tag, .name,
        ])
        fields[.replacedKey] = current.attributes[.nonce]
        return fields
    }

    private func currentVersion(of name: String) throws -> Record {
        let search = Query.privateKeys.narrowed { $0[text: .name] = name }.isSynchronizable(nil).search
        let matches = try core.store.read {
            try ItemReader(core: core, policy: policy).matches(of: search, in: $0, withValues: true)
        }
        guard let record = matches.first?.record else { throw KeychainError.noCurrentKey(name) }
        guard matches.count == 1 else { throw KeychainError.nameInSeveralGroups(name) }
        // The new version is sealed under the password that the caller brings, so it must be the key's own.
        if record.fields.accessControl.needsPassword { _ = try ValueGuard(policy: policy).open(record) }
        return record
    }
}
