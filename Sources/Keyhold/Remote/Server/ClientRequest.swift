/// Reads the engine's values out of a client's message. It comes from a stranger, so this is where it is checked.
package struct ClientRequest {
    private let message: Message

    package init(_ message: Message) { self.message = message }

    package var allowsInteraction: Bool { message[number: .interaction] ?? 0 == 0 }

    func caller(visiting visitor: Visitor) throws -> Caller {
        let interaction = message[number: .interaction] ?? 0
        var caller = Caller(
            accessGroups: try message.list(in: .accessGroups)?.map { String(decoding: $0, as: UTF8.self) },
            authentication: Authentication(
                reason: message[text: .reason], applicationPassword: message[secret: .applicationPassword],
                interaction: Message.interactions.indices.contains(interaction)
                    ? Message.interactions[interaction] : .fail),
            visitor: applyingClientsChoices(to: visitor))
        caller.authentication.approval = message[secret: .approval]
        return caller
    }

    private func applyingClientsChoices(to visitor: Visitor) -> Visitor {
        let (isLocked, acceptsPIN) = (message[flag: .isLocked], message[flag: .treatsBiometryAsPresence])
        if isLocked == visitor.isLocked, acceptsPIN == visitor.options.treatsBiometryAsPresence { return visitor }
        var options = visitor.options
        options.treatsBiometryAsPresence = acceptsPIN
        return Visitor(
            visitor.peer, grants: visitor.grants, options: options, isLocked: isLocked, results: visitor.results)
    }

    func search() throws -> Search {
        let keySelection = try message.fields(in: .keyConditions).map {
            Search.Selection(conditions: $0, recordID: message[number: .keyRecordID].map(Int64.init))
        }
        let recordClass = message[number: .recordClass].flatMap(UInt8.init(exactly:)).flatMap(RecordClass.init)
        let kind = try ItemKind(recordClass, withKey: keySelection != nil)
        return Search(
            recordClass: kind.recordClass, noun: kind.noun,
            selection: Search.Selection(
                conditions: try message.fields(in: .conditions) ?? Fields(),
                recordID: message[number: .recordID].map(Int64.init)),
            keySelection: keySelection, takesNoPortAsDefault: message[flag: .takesNoPortAsDefault],
            limit: message[number: .limit] ?? .max)
    }

    /// `key` finds the key that the message names or holds.
    func drafts(key: () throws -> KeyHandle) throws -> [Draft] {
        let (own, ofKey) = try (message.fields(in: .attributes), message.fields(in: .keyAttributes))
        guard own != nil || ofKey != nil else { throw KeychainError.malformedMessage("it has no item") }
        var drafts =
            try own.map {
                [
                    try ItemKind(of: $0, withKey: ofKey != nil).draft(
                        $0.asStrangersMaySet, message[secret: .value] ?? "")
                ]
            } ?? []
        guard var fields = ofKey?.asStrangersMaySet.removing([.entryKind]) else { return drafts }
        let handle = try key()
        fields.recordClass = .privateKey
        drafts.append(
            Draft(fields: fields.withKeyFacts(of: handle.backEnd.record.fields), content: .privateKey(handle)))
        return drafts
    }

    func keyRequest(key: () throws -> KeyHandle) throws -> KeyRequest {
        let fields = try message.fields(in: .attributes)?.asStrangersMaySet ?? Fields()
        var options = KeyOptions(accessControl: fields.accessControl, uses: uses(in: .uses))
        options.fields = fields.removing(ItemWriter.bookkeeping + [.recordClass, .entryKind])
        options.requiresTouch = message[flag: .requiresTouch]
        let location = KeyLocation.all.first { $0.description == message[text: .source] }
        let source: KeyRequest.Source
        switch (message[text: .source], location) {
        case (_, let location?): source = .generated(fields.keyType, location)
        case ("import", _): source = .importedToToken(try key())
        case ("rotate", _): source = .successor
        default: throw KeychainError.malformedMessage("it does not say where the key comes from")
        }
        return KeyRequest(source: source, name: fields[text: .name], options: options)
    }

    func uses(in part: Message.Part) -> KeyUses? {
        message[number: part].map { KeyUses(rawValue: UInt32(truncatingIfNeeded: $0)) }
    }

    /// Making the list of algorithms takes longer than a signature does.
    private static let algorithms: [String: KeyAlgorithm] = Dictionary(
        (KeyAlgorithm.allCases + [.age]).map { ($0.name, $0) }
    ) {
        first, _ in first
    }

    /// `nil` asks for the key's usual one.
    func algorithm() throws -> KeyAlgorithm? {
        try message[text: .algorithm].map { name in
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
        var fields = withoutWrapping.removing(
            Self.tokenFacts + (Field.intentKind.number...Field.slotsHash.number).map(Field.init))
        fields[number: .keyBits] = fields[number: .keyBits].map { min($0, 1 << 20) }
        return fields
    }
}
