import FoundationEssentials
import KeyholdPKCS11
import KeyholdStore

extension Keychain {
    /// Makes a key pair and stores it.
    ///
    /// - Parameters:
    ///   - name: A name that no other key in the access group has.
    ///   - type: The family and size.
    ///   - location: `.token` for a key that can never be exported, or `.store` for one that can.
    ///   - options: Its other attributes, and its guards.
    /// - Returns: The key, which is durable by now.
    /// - Throws: `unsupported` if the token cannot make or guard such a key. It never falls back to software.
    @discardableResult public func createKey(
        named name: String? = nil, type: KeyType = .p256, in location: KeyLocation = .token,
        options: KeyOptions = KeyOptions()
    ) throws -> PrivateKey {
        try core.perform(.createKey, key: name) {
            try type.requireGenerable()
            var fields = Fields()
            fields.recordClass = .privateKey
            fields.keyType = type
            try fields.apply(options, name: name)
            fields = try placed(fields)
            try requireValid(fields)
            guard location != .token else {
                fields.isOnToken = true
                let value = try guardedValue("", fields: &fields)
                return try PrivateKey(core.createTokenKey(fields, value: value, options: options), in: self)
            }
            guard location == .store, !options.requiresTouch, options.pivSlot == nil else {
                throw KeychainError(
                    .invalidInput,
                    location == .store
                        ? "only a token key has a slot or a touch policy" : "a keychain holds no temporary keys",
                    nextStep: location == .store ? "leave those options out" : "use PrivateKey(type:)")
            }
            let material = try KeyMaterial.generate(type)
            try fields.describe(material)
            return try add(PrivateKey(PrivateKey.Custody(.memory(material), fields: fields)))
        }
    }

    /// Puts a copy of `key` on the token, which it can never leave, and lists it as imported.
    ///
    /// Unlike a key that the token made, it is only as secret as every place where it has been.
    ///
    /// - Parameters:
    ///   - key: A key in memory or in a store. Its own attributes are not taken along.
    ///   - name: A name that no other key in the access group has.
    ///   - options: Its other attributes, and its guards.
    /// - Returns: The key on the token.
    /// - Throws: `unsupported` if the token takes no such key, or `duplicateItem` if the keychain lists it there already.
    @discardableResult public func importToToken(
        _ key: PrivateKey, named name: String? = nil, options: KeyOptions = KeyOptions()
    )
        throws -> PrivateKey
    {
        try core.perform(.createKey, key: name) {
            let material = try key.custody.exportableMaterial()
            var fields = Fields()
            fields.recordClass = .privateKey
            try fields.describe(material)
            try fields.apply(options, name: name)
            fields = try placed(fields)
            (fields.isOnToken, fields[flag: .isImported]) = (true, true)
            try requireValid(fields)
            let value = try guardedValue("", fields: &fields)
            return try PrivateKey(
                core.createTokenKey(fields, value: value, options: options, imported: material), in: self)
        }
    }

    /// Lists a key that another tool made on this keychain's token. Deleting it later leaves it on the token.
    ///
    /// - Throws: `ambiguous`, with the matches, if `uri` fits several keys.
    @discardableResult public func adoptKey(
        at uri: String, named name: String? = nil, options: KeyOptions = KeyOptions()
    ) throws -> PrivateKey {
        try core.perform(.createKey, key: name) {
            let uri = try TokenURI(uri)
            let token = try core.token
            guard token.info.matches(uri) else {
                throw KeychainError(
                    .wrongToken, "the URI names another token than this keychain's",
                    nextStep: "use that key by its URI, without adopting it")
            }
            let (info, publicKey) = try token.onlyKey(matching: uri)
            try core.store.read { try core.requireUnreserved(info.id, in: $0) }
            var fields = try Fields(foreign: info, publicKey: publicKey)
            // Old firmware does not tell whether an imported key needs a touch, so its owner may say so.
            if options.requiresTouch, token.needsManagementKey {
                fields.tokenPresence = TokenPresence(needsPIN: info.presence.needsPIN, needsTouch: true)
            }
            let key = try core.tokenKey(fields)
            try fields.apply(options, name: name)
            if info.presence != .none { fields.accessControl.constraints.insert(.userPresence) }
            let trial = try KeyTrial(key)
            let abilities = try trial.abilities(for: fields.tokenUses, claimed: info.abilities)
            try fields.record(abilities, demanding: options.uses ?? [])
            // Where the token only claims to ask for the PIN, the keychain's own check takes over.
            if key.presence == .pin, abilities.canSign || abilities.canDecrypt,
                try !trial.enforcesPINForEachUse(signs: abilities.canSign)
            {
                fields.tokenPresence = .none
            }
            return try add(PrivateKey(PrivateKey.Custody(.token(core.login, core.options), fields: fields)))
        }
    }

    /// The token key that gave this ``PrivateKey/dataRepresentation``.
    ///
    /// - Throws: `itemNotFound` if the key has been deleted, or belongs to another token.
    public func key(dataRepresentation: some ContiguousBytes) throws -> PrivateKey {
        var reader = ByteReader(Bytes(copying: dataRepresentation))
        guard reader.bytes(PrivateKey.referencePrefix.count) == PrivateKey.referencePrefix, let hash = reader.bytes(20),
            reader.isAtEnd
        else {
            throw KeychainError(
                .invalidInput, "the data does not stand for a token key",
                nextStep: "pass a key's dataRepresentation as it was given")
        }
        let query = Query.privateKeys.includingRetired().location(.token).narrowed { $0[.publicKeyHash] = hash }
        guard let key = try first(query), try core.holdsOnToken(key.custody.fields) else {
            throw KeychainError(
                .itemNotFound, "the key was deleted, or belongs to another token",
                nextStep: "open the keychain that made it")
        }
        return key
    }
}

extension OpenKeychain {
    /// Keys that the keychain needs may carry no marker, on tokens that fix their labels or when they were given to it.
    func requireUnreserved(_ objectID: Bytes, in reader: StoreReader) throws {
        guard
            try objectID == settings.unlock.keyID || objectID == presenceKeyRecord(in: reader)?.fields[.objectID]
        else { return }
        throw KeychainError.reservedKey
    }

    func holdsOnToken(_ fields: Fields) throws -> Bool {
        let token = try token
        let keys = try token.keys(matching: TokenKeyInfo.uri(id: fields[.objectID] ?? [], on: token.info))
        return keys.contains { $0.publicKey == nil || $0.publicKey?.publicBytes == fields[.publicKey] }
    }
}

extension PrivateKey {
    fileprivate static let referencePrefix: Bytes = Bytes("KHTK".utf8) + [1]

    /// Opaque bytes that stand for a token key, or `nil` for any other key.
    ///
    /// They hold no key material. Only the same token's keychain turns them back into the key, until it is deleted.
    public var dataRepresentation: Data? {
        custody.isOnToken ? Data(Self.referencePrefix + (custody.fields[.publicKeyHash] ?? [])) : nil
    }

    /// A key on any token, named by its `pkcs11:` URI, with no keychain.
    ///
    /// - Parameters:
    ///   - uri: Picks the module, the token and one private key.
    ///   - pin: Where the token's PIN comes from.
    ///   - home: Where rejected PINs are counted, if that directory exists. By default the default keychain's home.
    ///   - options: Those that concern a token apply.
    /// - Throws: `ambiguous`, with the matches, if `uri` fits several tokens or keys.
    public init(
        uri: String, pin: PINSource = .automatic, home: String? = nil, options: Keychain.Options = Keychain.Options()
    ) throws {
        let uri = try TokenURI(uri)
        let home = try? Home(home)
        let login = try TokenLogin(TokenAddress(uri, near: home), policy: options.tokenPolicy(home: home)) {
            try pin.credential(for: $0, uri: uri)
        }
        let (info, publicKey) = try login.token.onlyKey(matching: uri)
        guard home.flatMap({ try? Settings(in: $0) })?.unlock.publicKey != publicKey.publicBytes else {
            throw KeychainError.reservedKey
        }
        var fields = try Fields(foreign: info, publicKey: publicKey)
        try fields.record(info.abilities, demanding: [])
        try self.init(Custody(.token(login, options), fields: fields))
    }
}

extension TokenAddress {
    /// A URI cannot say where a private SoftHSM token lives, so one that names the home's own token leads there.
    package init(_ uri: TokenURI, near home: Home?) {
        self = .uri(uri)
        guard let home, uri[text: .token] == PrivateSoftHSM.label, FileSystem.exists(home.tokenPath),
            let search = try? TokenSearch(.privateSoftHSM(home.privateToken)),
            search.tokens.contains(where: { $0.matches(uri) })
        else { return }
        self = .privateSoftHSM(home.privateToken)
    }
}
