import Keyhold

/// The items that a caller's query means, as queries of the typed API.
struct ItemSearch {
    /// `nil` when a persistent reference stands alone.
    private let securityClass: SecurityClass?
    private(set) var itemTypes: [any SecurityItem.Type]
    private var conditions: Fields
    private let matchesAnySynchronizable: Bool
    private var reference: PersistentReference?
    private var filters: MatchFilters

    /// Takes all that is left of `arguments`.
    init(_ arguments: Arguments) throws {
        var arguments = arguments
        // The value is not searched for, but programs often leave it in the dictionary that they added the item with.
        _ = try arguments.take(kSecValueData)?.data()
        let object = try arguments.take(kSecValueRef)?.referencedItem()
        var implied = object.map { type(of: $0).securityClass }
        if let data = try arguments.take(kSecValuePersistentRef)?.data() {
            let isIdentity = data.starts(with: FoundItem.identityPrefix)
            reference = try PersistentReference(
                dataRepresentation: data.dropFirst(isIdentity ? FoundItem.identityPrefix.count : 0))
            if isIdentity { implied = .identity }
        }
        securityClass = try SecurityClass(taking: &arguments, implied: implied)
        guard securityClass != nil || reference != nil else { throw SecurityClass.missing }
        filters = try MatchFilters(taking: &arguments, for: securityClass)
        let given: GivenAttributes
        do {
            given = try GivenAttributes(arguments, of: securityClass)
        } catch let failure as Failure where failure.status == errSecNoSuchAttr && reference != nil {
            throw Self.attributesBesideReference
        }
        conditions = given.conditions
        guard reference == nil || (conditions.isEmpty && given.traits.isEmpty && object == nil) else {
            throw Self.attributesBesideReference
        }
        matchesAnySynchronizable = given.matchesAnySynchronizable
        let classes = securityClass.map { [$0] } ?? [.genericPassword, .internetPassword, .certificate, .key]
        itemTypes = classes.flatMap(\.itemTypes)
        if let object {
            // The caller's own attributes override those of the reference.
            let identifying: [Field] = [.publicKeyHash, .certificateVersion, .issuer, .serialNumber]
            conditions = FoundItem(object).fields.keeping(identifying).overlaid(with: conditions)
            itemTypes = [type(of: object)]
        }
        for (trait, wanted) in given.traits {
            if trait == .keyClass, securityClass == .key {
                itemTypes.removeAll { $0 != given.keyClass?.itemType }
            } else {
                filters.require(trait, toBe: wanted)
            }
        }
    }

    /// The class that the query names, or else that of the item behind its persistent reference.
    func securityClass(in keychain: Keychain) throws -> SecurityClass {
        if let securityClass { return securityClass }
        for type in itemTypes where try !matches(of: type, in: keychain).isEmpty { return type.securityClass }
        throw Failure.notFound
    }

    /// Up to `shape.limit` matches: private keys before public and symmetric ones, and otherwise the oldest first.
    func matches(in keychain: Keychain, for shape: ResultShape) throws -> [FoundItem] {
        var found: [FoundItem] = []
        for type in itemTypes where found.count < shape.limit {
            found += try matches(
                of: type, in: keychain, limit: shape.limit - found.count, opened: shape.needsOpening(type))
        }
        return found
    }

    func matches<Item: SecurityItem>(of type: Item.Type, in keychain: Keychain, limit: Int = .max, opened: Bool = false)
        throws -> [FoundItem]
    {
        let query = query(for: type).limit(filters.isEmpty ? limit : .max)
        let isOpenedToMatch = Item.self == Identity.self || (Item.self == X509Certificate.self && !filters.isEmpty)
        if isOpenedToMatch || (opened && filters.isEmpty) {
            return Array(try keychain.all(query).map { FoundItem($0) }.filter(filters.admit).prefix(limit))
        }
        // Filtering comes first, so that the user is never prompted for an item that a filter then drops.
        let found = try keychain.attributes(of: query).map(FoundItem.init(attributes:)).filter(filters.admit).prefix(
            limit)
        guard opened else { return Array(found) }
        return try found.compactMap(\.reference).compactMap { try keychain.first(query.persistentReference($0)) }
            .map { FoundItem($0) }
    }

    /// Queries that between them match just what this search does, filters included.
    func exactQueries<Item: SecurityItem>(for type: Item.Type, in keychain: Keychain) throws -> [Query<Item>] {
        let query = query(for: type)
        guard !filters.isEmpty else { return [query] }
        return try matches(of: type, in: keychain).compactMap(\.reference).map(query.persistentReference)
    }

    private func query<Item: SecurityItem>(for type: Item.Type) -> Query<Item> {
        if let reference { return Item.listed.persistentReference(reference) }
        let ofKey = Item.self == Identity.self ? Attribute.key.map(\.field) : []
        var query = Item.listed.narrowed { $0 = $0.overlaid(with: conditions.removing(ofKey)) }
        if matchesAnySynchronizable { query = query.isSynchronizable(nil) }
        guard let identities = query as? Query<Identity> else { return query }
        let keys = PrivateKey.listed.isSynchronizable(nil).includingRetired().narrowed {
            $0 = $0.overlaid(with: conditions.keeping(ofKey))
        }
        return identities.privateKey(keys) as? Query<Item> ?? query
    }

    private static var attributesBesideReference: Failure {
        .parameter("a persistent reference names its item by itself", nextStep: "leave out the other attributes")
    }
}
