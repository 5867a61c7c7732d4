import Keyhold

/// One write of a call, which answers how many of the caller's matches it reached.
typealias WriteStep = (borrowing KeychainTransaction) throws -> Int

/// The second dictionary of an update.
struct ItemUpdate {
    private let given: GivenAttributes
    private let data: Data?

    init(_ changes: Arguments, of securityClass: SecurityClass) throws {
        var changes = changes
        guard try SecurityClass(taking: &changes) ?? securityClass == securityClass else {
            throw Failure(errSecNoSuchAttr, "an item's class cannot change", nextStep: "leave out kSecClass")
        }
        data = try changes.take(kSecValueData)?.data()
        given = try GivenAttributes(changes, of: securityClass)
    }

    func steps<Item: SecurityItem>(for type: Item.Type, search: ItemSearch, in keychain: Keychain) throws -> [WriteStep]
    {
        let own = Item.self == Identity.self ? try given.forCertificate() : given
        let steps: [WriteStep] = try search.exactQueries(for: type, in: keychain).map { query in
            { try $0.updateAll(query) { $0 = try $0.changed(by: own, data: data) } }
        }
        guard Item.self == Identity.self else { return steps }
        // The typed API updates only an identity's certificate.
        let identities = try search.matches(of: type, in: keychain).compactMap { $0.item as? Identity }
        let keySteps: [WriteStep] = Set(identities.compactMap(\.privateKey.attributes.persistentReference)).map { key in
            { try $0.updateAll(.privateKeys.persistentReference(key)) { $0 = try $0.changed(by: given.forKey) } }
        }
        return steps + keySteps
    }
}

extension Keychain {
    /// Takes all of `steps` or none, and throws if they reach no item.
    func commit(_ steps: [WriteStep]) throws {
        guard try restartableTransaction({ writes in try steps.reduce(0) { try $0 + $1(writes) } }) > 0 else {
            throw Failure.notFound
        }
    }
}
