import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let type: Option = Option(
        "type", "TYPE", choices: KeyType.generable.map(\.name), help: "The type of key")
    fileprivate static let exportable: Option = Option(
        "exportable", help: "Keep the key in the store, from where it can be exported, not on the token")
    fileprivate static let wrapped: Option = Option(
        "wrapped", help: "Keep the key in the store, encrypted so that only the token can use it")
    static let usage: Option = Option(
        "usage", "USES", help: "What the key is for, each proved by trial: sign, decrypt, agree, with commas between")
    static let touch: Option = Option("touch", help: "On a YubiKey, demand a touch at each use")
    fileprivate static let location: Option = Option(
        "location", "PLACE", choices: ["token", "wrapped", "store"], help: "Only the keys that live there")
    fileprivate static let algorithms: Option = Option("algorithms", help: "List the algorithms that the key supports")
    fileprivate static let destroy: Option = Option("destroy", help: "Destroy an adopted key on the token too")
        .asMaintenance
    fileprivate static let successor: Option = Option(
        "to", "URI", help: "Adopt this key on the token as the next version, and make none"
    ).asMaintenance
    static let tag: Option = Option("tag", "TAG", help: "The tag, a mark that several keys may share")
}

extension Command {
    static let keyCreate: Command = Command(
        name: "key create", summary: "Make a key, by default P-256 on the token", operands: ["NAME"],
        options: [.type, .exportable, .wrapped, .usage, .tag, .label, .presence, .accessible, .touch, .slot],
        example: "keyhold key create release"
    ) { invocation in
        guard !invocation.has(.wrapped) || !invocation.has(.exportable) else {
            throw invocation.usageError("a wrapped key cannot be exportable, so give only one of the two")
        }
        let options = try invocation.keyOptions()
        let key = try KeychainAccess(invocation).open().createKey(
            named: invocation.operands[0], type: invocation[.type].flatMap(KeyType.init) ?? .p256,
            in: invocation.has(.exportable) ? .store : (invocation.has(.wrapped) ? .wrapped : .token), options: options)
        try invocation.report.done(
            "made the \(key.type) key \(invocation.operands[0].quoted) \(key.placeInWords)", JSON(key))
    }

    static let keyAdopt: Command = Command(
        name: "key adopt", summary: "Give a name to a key that another tool made on the token",
        operands: ["NAME", "URI"],
        options: [.usage, .tag, .label, .presence, .accessible, .touch], isMaintenance: true,
        example: "keyhold key adopt legacy 'pkcs11:object=signing-key'"
    ) { invocation in
        let key = try KeychainAccess(invocation).open().adoptKey(
            at: invocation.operands[1], named: invocation.operands[0], options: invocation.keyOptions())
        try invocation.report.done("adopted the \(key.type) key as \(invocation.operands[0].quoted)", JSON(key))
    }

    static let keyList: Command = Command(
        name: "key list", summary: "List the private keys", options: [.type, .location, .tag, .label],
        example: "keyhold key list --location token"
    ) { invocation in
        var query = Query.privateKeys.includingRetired().isSynchronizable(nil)
        if let type = invocation[.type].flatMap(KeyType.init) { query = query.type(type) }
        if let location = KeyLocation.all.first(where: { $0.description == invocation[.location] }) {
            query = query.location(location)
        }
        if let tag = invocation[.tag] { query = query.tag(tag) }
        if let label = invocation[.label] { query = query.label(label) }
        let columns = [
            "name", "version", "type", "location", "origin", "uses", "requires", "tag", "label", "group", "created",
            "strandedBecause",
        ]
        try KeychainAccess(invocation).list(columns: columns, ifEmpty: "there are no such keys") {
            let keys = try $0.all(query)
            return try zip(keys, $0.strandings(of: keys)).map(JSON.init)
        }
    }

    static let keyShow: Command = Command(
        name: "key show", summary: "Describe a key", operands: ["NAME"], options: [.algorithms],
        example: "keyhold key show release"
    ) { invocation in
        let resolver = try KeyResolver(invocation)
        let key = try resolver.key(invocation.operands[0])
        guard invocation.has(.algorithms) else {
            let stranding = try key.persistentReference == nil ? nil : resolver.keychain().strandings(of: [key])[0]
            return try invocation.report.details(JSON(key, stranding: stranding))
        }
        let supported: [JSON] = KeyUses.operations.map(\.operation).flatMap { operation in
            KeyAlgorithm.allCases.filter { key.supports(operation, $0) }.map {
                ["operation": JSON(operation.description), "algorithm": JSON($0.name)]
            }
        }
        try invocation.report.list(
            supported, columns: ["operation", "algorithm"], ifEmpty: "the key supports no algorithm")
    }

    static let keyRotate: Command = Command(
        name: "key rotate", summary: "Point a name at a new key; older versions still verify and decrypt",
        operands: ["NAME"], options: [.successor], example: "keyhold key rotate release"
    ) { invocation in
        let (keychain, name) = (try KeychainAccess(invocation).open(), invocation.operands[0])
        let former = try? keychain.attributes(of: .privateKeys.named(name)).first
        let certificates = former?.fields[.publicKeyHash].flatMap {
            try? keychain.count(.certificates.publicKeyHash(Data($0)))
        }
        let key =
            try invocation[.successor].map { try keychain.rotateKey(named: name, to: $0) }
            ?? keychain.rotateKey(named: name)
        try invocation.report.done(
            "\(name.quoted) is now version \(key.version ?? 1), \(key.isAdopted ? "an adopted" : "a new") \(key.type) key \(key.placeInWords)",
            JSON(key))
        guard let version = former?.version, certificates ?? 0 > 0, !invocation.has(.json) else { return }
        Report.note("its certificate stays with \(name.printable)@\(version), so get one for the new version")
    }

    static let keyDelete: Command = Command(
        name: "key delete", summary: "Delete a key for good, with all its versions", operands: ["NAME"],
        options: [.yes, .destroy],
        example: "keyhold key delete release --yes"
    ) { invocation in
        let name = invocation.operands[0]
        guard !TokenAdministration.isURI(name) else {
            throw invocation.usageError("a key is deleted by name, so adopt it first and then add --destroy")
        }
        let resolver = try KeyResolver(invocation)
        let (keychain, keys) = try (resolver.keychain(), resolver.keys(name, everyVersion: true))
        let isSpared = { (key: PrivateKey) in key.isAdopted && !invocation.has(.destroy) }
        let strandings = try keychain.strandings(of: keys)
        let versions = keys.map { "\(($0.name ?? "").printable)@\($0.version ?? 1)" }
        // A wrapped key's record is the key, which would work again if its token came back.
        let leftOnToken = zip(keys, strandings).map { $0.location == .wrapped ? nil : $1 }
        let fates = keys.indices.map { index in
            let end =
                keys[index].location == .wrapped ? "deleted; its copies in backups still work" : "destroyed for good"
            let fate = isSpared(keys[index]) ? "forgotten, and left on the token" : end
            return
                "  \(versions[index]): \(leftOnToken[index].map { "only its record goes, since it is stranded (\($0.rawValue))" } ?? fate)\n"
        }
        try invocation.confirm(fates.joined() + "Delete?")
        let reports = try zip(keys, strandings).map(JSON.init)
        // By reference, so that a key made under the name since the question was asked is safe.
        try keychain.delete(versions: keys.reversed().map(\.attributes), destroyingAdopted: invocation.has(.destroy))
        let remarks = keys.indices.compactMap { index in
            leftOnToken[index].map {
                "; of \(versions[index]) only the record went, since it is stranded (\($0.rawValue))"
            }
        }
        let older =
            keys.count == 1 && !keys[0].isRetired
            ? (try? resolver.keys(keys[0].name ?? "", everyVersion: true))?.first : nil
        let isAnySpared = zip(keys, strandings).contains { isSpared($0) && $1 == nil }
        try invocation.report.done(
            "deleted the key \(name.quoted)\(remarks.joined())"
                + (isAnySpared ? "; this keychain did not put it on the token, so it stays there" : "")
                + (older.map {
                    "; the name has no current key now, but \(($0.name ?? "").printable)@\($0.version ?? 1) still works"
                } ?? ""),
            ["deleted": .number(reports.count), "keys": .list(reports)])
    }
}

extension Invocation {
    func keyOptions() throws -> KeyOptions {
        let synonyms = ["derive": "agree", "key-agreement": "agree"]
        let uses = try self[.usage].map { list in
            try list.split(separator: ",", omittingEmptySubsequences: false).map { $0.trimmed.lowercased() }.reduce(
                into: KeyUses()
            ) { uses, word in
                guard
                    let match = KeyUses.operations.first(where: { $0.operation.description == synonyms[word] ?? word })
                else {
                    throw usageError("\(word.quoted) is not a use; the uses are sign, decrypt and agree")
                }
                uses.insert(match.use)
            }
        }
        var options = KeyOptions(
            tag: self[.tag], label: self[.label], accessControl: accessControl ?? AccessControl(), uses: uses)
        options.pivSlot = try pivSlot()
        options.requiresTouch = has(.touch)
        if has(.touch), has(.presence) { options.accessControl.constraints.insert(.devicePasscode) }
        return options
    }
}

extension PrivateKey {
    var placeInWords: String {
        if self.location == .wrapped { return "in the store, wrapped by the token" }
        return self.location == .token ? "on the token" : "in the store"
    }

    /// How a token key came to be there. Of an adopted one, only an attestation can tell.
    fileprivate var origin: String? {
        guard self.location.needsToken else { return nil }
        return self.isImported ? "imported" : (self.isAdopted ? "unknown" : "generated")
    }
}

extension JSON {
    init(_ key: PrivateKey) throws { try self.init(key, stranding: nil) }

    fileprivate init(_ key: PrivateKey, stranding: Stranding.Cause?) throws {
        self.init(
            [
                "name": JSON(key.name), "version": JSON(key.version), "type": JSON(key.type.name),
                "location": JSON(key.location.description),
                "exportable": .bool(!key.location.needsToken), "adopted": .bool(key.isAdopted),
                "origin": JSON(key.origin), "strandedBecause": JSON(stranding?.rawValue),
                "retired": .bool(key.isRetired), "uses": JSON(key.uses.verbs),
                "fingerprint": JSON(try key.publicKey.fingerprint),
                // SSH has no form for an X25519 key.
                "sshFingerprint": JSON(try? key.publicKey.sshFingerprint), "uri": JSON(key.uri),
                // OpenSSL's pkcs11 engine refuses a URI that names a module.
                "engineUri": JSON(key.uri.map { String($0.prefix { $0 != "?" }) }),
                "tag": JSON(key.tag.isEmpty ? nil : String(decoding: key.tag, as: UTF8.self)),
            ], key.attributes)
    }
}
