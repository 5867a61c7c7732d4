// A name's life: getting its key, following it across rotations, and deleting it.
extension Keychain {
    /// The current key of a name, which is made if there is none. Any number of processes that call this at once get
    /// the same key.
    ///
    /// It looks only in the access group where it would make the key. Finding one writes nothing, so it then needs no
    /// grant to write, and works on a read-only keychain.
    ///
    /// - Parameters:
    ///   - name: A name without a version.
    ///   - type: The family and size.
    ///   - location: Where the key lives.
    ///   - options: The attributes and guards of a new key. One that exists keeps its own.
    /// - Returns: The key, which is durable by now.
    /// - Throws: `duplicateItem` if the name's key is of another type or in another place, or lacks a use or a
    ///   constraint that `options` ask for. That key is left as it is.
    @discardableResult public func findOrCreateKey(
        named name: String, type: KeyType = .p256, in location: KeyLocation = .token, options: KeyOptions = KeyOptions()
    ) throws -> PrivateKey {
        try lane(for: .slowChange).reporting(.findOrCreateKey, key: name).runHere {
            let group = options.accessGroup.flatMap { $0.isEmpty ? nil : $0 } ?? firstAccessGroup
            let query = try Query.currentKey(named: name).accessGroup(group)
            var lostRaces = 0
            while true {
                if let key = try first(query) {
                    try key.require(type, in: location, options: options)
                    return key
                }
                do {
                    return try createKey(named: name, type: type, in: location, options: options)
                } catch let error as KeychainError where error.code == .duplicateItem && lostRaces < 3 {
                    // The store gives a name to one key only. The limit is for a winner that this caller cannot see.
                    lostRaces += 1
                }
            }
        }
    }

    /// The current key of a name, which is made if there is none.
    @discardableResult public func findOrCreateKey(
        named name: String, type: KeyType = .p256, in location: KeyLocation = .token, options: KeyOptions = KeyOptions()
    ) async throws -> PrivateKey {
        try await lane(for: .slowChange).reporting(.findOrCreateKey, key: name).run {
            try findOrCreateKey(named: name, type: type, in: location, options: options)
        }
    }

    /// A handle on whichever key is a name's current one, whoever rotates it.
    ///
    /// - Parameters:
    ///   - name: A name without a version.
    ///   - interval: How often the name is looked up, in the background: 10 ms or more. A rotation is seen within this
    ///     time and that of one look-up.
    /// - Returns: The handle, which follows the name until it is released or the keychain closes.
    /// - Throws: `itemNotFound` if the name has no current key, or `ambiguous` if several access groups have one.
    public func followKey(named name: String, every interval: Duration = .seconds(1)) throws -> FollowedKey {
        try FollowedKey(named: name, in: self, every: interval)
    }

    /// A handle on whichever key is a name's current one, whoever rotates it.
    public func followKey(named name: String, every interval: Duration = .seconds(1)) async throws -> FollowedKey {
        try await lane(for: .reading).run { try followKey(named: name, every: interval) }
    }

    /// Deletes a name with all its versions, or the one version that `NAME@N` names, and returns how many there were.
    ///
    /// The oldest goes first, so that a failure leaves the current one. Its error says which have gone.
    ///
    /// - Parameters:
    ///   - name: The name.
    ///   - destroyingAdopted: Also destroy the versions that were adopted, which otherwise stay on the token.
    /// - Returns: 0 if no key has the name.
    /// - Throws: `ambiguous` if several access groups have keys of that name. Nothing is deleted then.
    @discardableResult public func deleteKey(named name: String, destroyingAdopted: Bool = false) throws -> Int {
        try lane(for: .writing).reporting(.write, key: name).runHere {
            let query = Query.privateKeys.named(name).includingRetired().isSynchronizable(nil)
            var versions = try attributes(of: query)
            guard Set(versions.map { $0.fields[.accessGroup] }).count <= 1 else {
                throw KeychainError.nameInSeveralGroups(name)
            }
            let lineages = Set(versions.map(\.fields.lineage))
            var total = 0
            while case let count = try delete(versions: versions, destroyingAdopted: destroyingAdopted), count > 0 {
                total += count
                // A rotation meanwhile has made one more version. A key that has taken the name afresh is not one.
                versions = try attributes(of: query).filter { lineages.contains($0.fields.lineage) }
            }
            return total
        }
    }

    /// Deletes a name with all its versions, and returns how many there were.
    @discardableResult public func deleteKey(named name: String, destroyingAdopted: Bool = false) async throws -> Int {
        try await lane(for: .writing).reporting(.write, key: name).run {
            try deleteKey(named: name, destroyingAdopted: destroyingAdopted)
        }
    }

    /// Deletes these very keys in order, and so none that has been made under the name since they were listed.
    @discardableResult package func delete(versions: [ItemAttributes<PrivateKey>], destroyingAdopted: Bool) throws
        -> Int
    {
        let names = versions.map { "\(($0.name ?? "").printable)@\($0.version ?? 1)" }
        return try TokenListing.shared {
            var count = 0
            for (index, version) in versions.enumerated() {
                guard let query = version.persistentReference.map(Query.privateKeys.persistentReference) else {
                    continue
                }
                do {
                    count += try destroyingAdopted ? destroy(query) : delete(query)
                } catch let error as KeychainError where index > 0 {
                    throw error.concerning(
                        "deleted \(names[..<index].joined(separator: ", ")), and stopped at \(names[index])")
                }
            }
            return count
        }
    }
}

extension Query where Item == PrivateKey {
    static func currentKey(named name: String) throws -> Query {
        guard !name.isEmpty, !name.utf8.contains(UInt8(ascii: "@")) else {
            throw KeychainError(
                .invalidInput, "\(name.quoted) is not a key's name", nextStep: "give a name, without a version")
        }
        return Query.privateKeys.named(name).isSynchronizable(nil)
    }
}

extension PrivateKey {
    /// A key that is less than was asked for must not pass for it.
    fileprivate func require(_ type: KeyType, in location: KeyLocation, options: KeyOptions) throws {
        var constraints = options.accessControl.constraints
        if options.requiresTouch { constraints.insert(.userPresence) }
        let lacksTouch = options.requiresTouch && handle.backEnd.record.token?.presence.needsTouch != true
        let missingUses = (options.uses ?? []).subtracting(attributes.uses)
        let difference: String
        if attributes.type != type {
            difference = "its type is \(attributes.type), not \(type)"
        } else if attributes.location != location {
            difference = "its place is \(attributes.location), not \(location)"
        } else if !missingUses.isEmpty {
            difference = "it cannot \(missingUses.verbs.joined(separator: " or "))"
        } else if lacksTouch || !attributes.accessControl.constraints.isSuperset(of: constraints) {
            difference = "it lacks a guard that was asked for"
        } else {
            return
        }
        throw KeychainError(
            .duplicateItem, "a key named \((attributes.name ?? "").quoted) exists already, and \(difference)",
            nextStep: "ask for the key as it is, or choose another name")
    }
}
