import FoundationEssentials

// Bringing keys into the keychain.
extension Keychain {
    /// Makes a key pair and stores it.
    ///
    /// - Parameters:
    ///   - name: A name that no other key in the access group has.
    ///   - type: The family and size.
    ///   - location: `.token` for a key that can never be exported, or `.store` for one that can. A `.wrapped` key
    ///     cannot be exported either, and takes no room on the token.
    ///   - options: Its other attributes, and its guards.
    /// - Returns: The key, which is durable by now.
    /// - Throws: `unsupported` if the token cannot make or guard such a key. It never falls back to software.
    @discardableResult public func createKey(
        named name: String? = nil, type: KeyType = .p256, in location: KeyLocation = .token,
        options: KeyOptions = KeyOptions()
    ) throws -> PrivateKey { try makeKey(KeyRequest(source: .generated(type, location), name: name, options: options)) }

    /// Makes a key pair and stores it.
    @discardableResult public func createKey(
        named name: String? = nil, type: KeyType = .p256, in location: KeyLocation = .token,
        options: KeyOptions = KeyOptions()
    ) async throws -> PrivateKey {
        try await lane(for: .slowChange).reporting(.createKey, key: name).run {
            try createKey(named: name, type: type, in: location, options: options)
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
    { try makeKey(KeyRequest(source: .importedToToken(key.handle), name: name, options: options)) }

    /// Puts a copy of `key` on the token, and lists it as imported.
    @discardableResult public func importToToken(
        _ key: PrivateKey, named name: String? = nil, options: KeyOptions = KeyOptions()
    )
        async throws -> PrivateKey
    {
        try await lane(for: .slowChange).reporting(.createKey, key: name).run {
            try importToToken(key, named: name, options: options)
        }
    }

    /// Lists a key that another tool made on this keychain's token. Deleting it later leaves it on the token.
    ///
    /// - Throws: `ambiguous`, with the matches, if `uri` fits several keys.
    @discardableResult public func adoptKey(
        at uri: String, named name: String? = nil, options: KeyOptions = KeyOptions()
    ) throws -> PrivateKey { try makeKey(KeyRequest(source: .adopted(uri: uri), name: name, options: options)) }

    /// Lists a key that another tool made on this keychain's token.
    @discardableResult public func adoptKey(
        at uri: String, named name: String? = nil, options: KeyOptions = KeyOptions()
    ) async throws -> PrivateKey {
        try await lane(for: .slowChange).reporting(.createKey, key: name).run {
            try adoptKey(at: uri, named: name, options: options)
        }
    }

    /// Points a name at a new key with the type, place, uses, attributes and guards of its current one.
    ///
    /// The older version is retired in the same step. It still verifies, decrypts and signs as `NAME@N` until it is deleted.
    ///
    /// - Throws: `itemNotFound` if no key has the name.
    @discardableResult public func rotateKey(named name: String) throws -> PrivateKey {
        try makeKey(KeyRequest(source: .successor, name: name))
    }

    /// Points a name at a new key, and retires its current one.
    @discardableResult public func rotateKey(named name: String) async throws -> PrivateKey {
        try await lane(for: .slowChange).reporting(.createKey, key: name).run { try rotateKey(named: name) }
    }

    /// Adopts the token's key at `uri` as the next version of a name, with the uses, attributes and guards of its current one.
    @discardableResult public func rotateKey(named name: String, to uri: String) throws -> PrivateKey {
        try makeKey(KeyRequest(source: .adoptedSuccessor(uri: uri), name: name))
    }

    /// Adopts the token's key at `uri` as the next version of a name.
    @discardableResult public func rotateKey(named name: String, to uri: String) async throws -> PrivateKey {
        try await lane(for: .slowChange).reporting(.createKey, key: name).run { try rotateKey(named: name, to: uri) }
    }

    /// The token key that gave this ``PrivateKey/dataRepresentation``.
    ///
    /// - Throws: `itemNotFound` if the key has been deleted, or belongs to another token.
    public func key(dataRepresentation: some ContiguousBytes) throws -> PrivateKey {
        let bytes = Bytes(copying: dataRepresentation)
        if bytes.starts(with: KeyBlock.prefix) { return try UnstoredKeys(of: self).open(KeyBlock(bytes)) }
        var reader = ByteReader(bytes)
        guard reader.bytes(PrivateKey.referencePrefix.count) == PrivateKey.referencePrefix, let hash = reader.bytes(20),
            reader.isAtEnd
        else {
            throw KeychainError(
                .invalidInput, "the data does not stand for a token key",
                nextStep: "pass a key's dataRepresentation as it was given")
        }
        let query = Query.privateKeys.includingRetired().narrowed { ($0.isOnToken, $0[.publicKeyHash]) = (true, hash) }
        guard let key = try first(query), try key.handle.backEnd.exists() else {
            throw KeychainError(
                .itemNotFound, "the key was deleted, or belongs to another token",
                nextStep: "open the keychain that made it")
        }
        return key
    }

    /// The token key that gave this ``PrivateKey/dataRepresentation``.
    public func key(dataRepresentation: some ContiguousBytes) async throws -> PrivateKey {
        let bytes = Bytes(copying: dataRepresentation)
        return try await lane(for: .token).run { try key(dataRepresentation: bytes) }
    }

    /// Makes a wrapped key that is stored nowhere. Only its ``PrivateKey/dataRepresentation`` brings it back.
    package func createUnstoredKey(type: KeyType = .p256, options: KeyOptions) throws -> PrivateKey {
        try UnstoredKeys(of: self).make(type, options: options)
    }

    package var wrapsEnclaveKeys: Bool { engine.options.wrapsEnclaveKeys }

    private func makeKey(_ request: KeyRequest) throws -> PrivateKey {
        try PrivateKey(engine.makeKey(request, for: caller))
    }
}
