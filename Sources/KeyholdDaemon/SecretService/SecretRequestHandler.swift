import FoundationEssentials
import Keyhold

/// Answers one call of the Secret Service API.
///
/// The specification lets clients search and list while a collection is locked. Attributes are encrypted here, so those
/// calls ask for the PIN. The others fail as `IsLocked`, after which clients call `Unlock`.
struct SecretRequestHandler {
    private static let oneCollection: BusError = .standard(
        "NotSupported", "keyhold: there is one collection, which cannot be changed; use the default collection")

    let service: SecretService
    let client: SecretClient
    let call: Bus.Incoming

    private var prompts: UnlockPrompts { UnlockPrompts(service: service, client: client) }

    func answer() throws {
        guard let object = SecretObject(path: call.path) else { throw BusError.noSuchObject }
        let methods = object.interfaces.filter { [$0.name, ""].contains(call.interface) }.flatMap(\.methods)
        guard let method = methods.first(where: { $0.name == call.member }) else { throw unknownMethod }
        // From here on, each argument is known to be there and of its type.
        guard let arguments = call.arguments, arguments.map(\.signature) == method.takes else {
            throw BusError.standard("InvalidArgs", "\(call.member) takes \"\(method.takes.joined())\"")
        }
        try service.bus.reply(to: call, with: results(from: object, arguments))
        // Only now, since a client may begin to listen for the outcome when it has the reply.
        guard case .prompt(let number) = object else { return }
        if call.member == "Prompt" { prompts.show(number) }
        if call.member == "Dismiss" { prompts.dismiss(number) }
    }

    private var unknownMethod: BusError { .standard("UnknownMethod", "there is no method \(call.member) here") }

    private func results(from object: SecretObject, _ arguments: [BusValue]) throws -> [BusValue] {
        switch (object, call.member) {
        case (_, "Introspect"): return [.text(object.introspection)]
        case (_, "GetAll"):
            let isOwn = [object.interface, ""].contains(arguments[0].string)
            return [.properties(try properties(isOwn ? object.properties.map(\.name) : [], of: object))]
        case (_, "Get"): return try properties([arguments[1].string ?? ""], of: object).map { .variant($0.value) }
        case (.item(let reference), "Set"): try set(arguments[1].string ?? "", to: arguments[2], at: reference)
        case (_, "Set"), (.collection, "Delete"): throw Self.oneCollection

        case (.service, "OpenSession"): return try openSession(algorithm: arguments[0].string)
        case (.session(let number), "Close"): client.possessions.withLock { _ = $0.sessions.remove(number) }
        case (.service, "Unlock"):
            let objects = lockable(among: arguments[0])
            guard !objects.isEmpty, service.noticeLock() else { return [.paths(objects), SecretObject.nothing] }
            return [.paths([]), .path(prompts.add(for: objects).path)]
        case (.service, "Lock"):
            let objects = lockable(among: arguments[0])
            if !objects.isEmpty { try service.keeper.lock(for: client.peer) }
            service.noticeLock()
            return [.paths(objects), SecretObject.nothing]
        case (.prompt(let number), _): try prompts.require(number)

        case (.service, "ReadAlias"):
            return [isAlias(arguments[0]) ? .path(SecretObject.collection.path) : SecretObject.nothing]
        case (.service, "SetAlias"):
            guard isAlias(arguments[0]), SecretObject.collectionPaths.contains(arguments[1].string ?? "") else {
                throw Self.oneCollection
            }
        case (.service, "CreateCollection"):
            guard isAlias(arguments[1]) else { throw Self.oneCollection }
            return [.path(SecretObject.collection.path), SecretObject.nothing]

        case (.service, "SearchItems"): return [try search(attributes(in: arguments[0])), .paths([])]
        case (.collection, "SearchItems"): return [try search(attributes(in: arguments[0]))]
        case (.collection, "CreateItem"):
            return [
                try create(arguments[0], secret: arguments[1], replacing: arguments[2].bool == true),
                SecretObject.nothing,
            ]
        case (.service, "GetSecrets"):
            let entries = try arguments[0].parts.compactMap { path -> BusValue? in
                guard case .item(let reference) = path.string.flatMap(SecretObject.init) else { return nil }
                return try secret(at: reference, session: arguments[1]).map { .entry(path, $0) }
            }
            return [.array(of: "{o(oayays)}", entries)]
        case (.item(let reference), "GetSecret"):
            guard let secret = try secret(at: reference, session: arguments[0]) else { throw BusError.noSuchObject }
            return [secret]
        case (.item(let reference), "SetSecret"):
            let (value, mediaType) = try contents(ofSecret: arguments[0])
            try changing { try $0.setValue(value, mediaType: mediaType, at: reference) }
            announce("ItemChanged", object)
        case (.item(let reference), "Delete"):
            try changing { try $0.delete(at: reference) }
            announce("ItemDeleted", object)
            return [SecretObject.nothing]
        default: throw unknownMethod
        }
        return []
    }

    // MARK: Sessions and secrets

    /// Clients offer Diffie-Hellman first, and fall back on exactly this error.
    private func openSession(algorithm: String?) throws -> [BusValue] {
        guard algorithm == "plain" else { throw BusError.standard("NotSupported", "keyhold: sessions are \"plain\"") }
        let number = service.newNumber()
        client.possessions.withLock { _ = $0.sessions.insert(number) }
        return [.variant(.text("")), .path(SecretObject.session(number).path)]
    }

    private func require(session: BusValue) throws {
        guard case .session(let number) = session.string.flatMap(SecretObject.init),
            client.possessions.withLock({ $0.sessions.contains(number) })
        else { throw BusError(name: SecretObject.interface("Error.NoSession"), message: "call OpenSession first") }
    }

    private func secret(at reference: PersistentReference, session: BusValue) throws -> BusValue? {
        try require(session: session)
        return try service.withKeyring(for: client.peer) { try $0.password(at: reference) }.map {
            .structure([session, .bytes(""), .bytes($0.value), .text($0.attributes.mediaType)])
        }
    }

    private func contents(ofSecret secret: BusValue) throws -> (value: Secret, mediaType: String) {
        try require(session: secret.parts[0])
        return (secret.parts[2].bytes ?? "", secret.parts[3].string ?? "")
    }

    // MARK: Items

    private func search(_ wanted: LookupAttributes) throws -> BusValue {
        let items = try service.withKeyring(for: client.peer, mayUnlock: true) { try $0.search(wanted) }
        return .paths(items.compactMap(\.persistentReference).map { SecretObject.item($0).path })
    }

    private func create(_ properties: BusValue, secret: BusValue, replacing: Bool) throws -> BusValue {
        let (value, mediaType) = try contents(ofSecret: secret)
        let new = try KeyringItem(
            label: properties[SecretObject.interface("Item.Label")].map(label) ?? "",
            lookup: properties[SecretObject.interface("Item.Attributes")].map(attributes) ?? LookupAttributes([]),
            mediaType: mediaType)
        let (item, isNew) = try changing { try $0.create(new, value: value, replacing: replacing) }
        guard let object = item.persistentReference.map(SecretObject.item) else { throw BusError.noSuchObject }
        announce(isNew ? "ItemCreated" : "ItemChanged", object)
        return .path(object.path)
    }

    private func set(_ property: String, to value: BusValue, at reference: PersistentReference) throws {
        switch property {
        case "Label":
            let label = try label(in: value)
            try changing { try $0.change(at: reference) { $0.label = label } }
        case "Attributes":
            let lookup = try attributes(in: value)
            try changing { try $0.change(at: reference) { $0.lookup = lookup } }
        default: throw BusError.standard("PropertyReadOnly", "only Label and Attributes can be set")
        }
        announce("ItemChanged", .item(reference))
    }

    private func properties(_ names: [String], of object: SecretObject) throws -> [(name: String, value: BusValue)] {
        func seconds(_ date: Date?) -> BusValue { .uint64(UInt64(clamping: Int(date?.timeIntervalSince1970 ?? 0))) }
        var item: KeyringItem?
        if case .item(let reference) = object, names != ["Locked"] || !service.noticeLock() {
            item = try service.withKeyring(for: client.peer, mayUnlock: true) { try $0.item(at: reference) }
        }
        return try names.map { name in
            switch object.properties.first(where: { $0.name == name })?.name {
            case "Collections": (name, .paths([SecretObject.collection.path]))
            case "Items": (name, try search(LookupAttributes([])))
            case "Attributes": (name, (item?.lookup ?? LookupAttributes([])).busValue)
            case "Label": (name, .text(item.map { $0.label ?? $0.account } ?? "Keyhold"))
            case "Locked": (name, .bool(service.noticeLock()))
            case "Created": (name, seconds(item?.creationDate))
            case "Modified": (name, seconds(item?.modificationDate))
            default: throw BusError.standard("UnknownProperty", "there is no property \(name) here")
            }
        }
    }

    private func changing<Result>(_ body: (Keyring) throws -> Result) throws -> Result {
        try service.withKeyring(for: client.peer, isChange: true, body)
    }

    private func announce(_ signal: String, _ item: SecretObject) {
        for path in SecretObject.collectionPaths {
            service.bus.signal(path, SecretObject.collection.interface, signal, [.path(item.path)])
        }
    }

    // MARK: Arguments

    private func isAlias(_ name: BusValue) -> Bool { SecretObject.aliases.contains(name.string ?? "") }

    /// As the client spelt them, since some compare the answer with what they sent.
    private func lockable(among paths: BusValue) -> [String] {
        paths.parts.compactMap(\.string).filter {
            switch SecretObject(path: $0) {
            case .collection, .item: true
            default: false
            }
        }
    }

    private func label(in value: BusValue) throws -> String {
        guard case .text(let label) = value.unwrapped else {
            throw BusError.standard("InvalidArgs", "a label is a string")
        }
        return label
    }

    private func attributes(in value: BusValue) throws -> LookupAttributes {
        guard let attributes = LookupAttributes(value) else {
            throw BusError.standard("InvalidArgs", "attributes are a dictionary of strings")
        }
        return attributes
    }
}
