// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// Stores a new item, and gives back whatever the `kSecReturn…` keys ask for. It never overwrites.
@discardableResult public func SecItemAdd(_ attributes: CFDictionary, _ result: UnsafeMutablePointer<CFTypeRef?>?)
    -> OSStatus
{
    result?.pointee = nil
    return status {
        var arguments = try Arguments(attributes)
        let options = try CallOptions(taking: &arguments)
        let shape = try ResultShape(taking: &arguments)
        let item = try newItem(from: arguments)
        // The data is read before the item is stored, so that a failed call stores nothing.
        let data = try shape.data(of: FoundItem(item))
        let stored = try item.stored(in: options.keychain())
        result?.pointee = shape.result(for: stored, data: data, options: options)
    }
}

/// Finds the first match, or as many as `kSecMatchLimit` allows, and gives what the `kSecReturn…` keys ask for.
@discardableResult public func SecItemCopyMatching(_ query: CFDictionary, _ result: UnsafeMutablePointer<CFTypeRef?>?)
    -> OSStatus
{
    result?.pointee = nil
    return status {
        var arguments = try Arguments(query)
        let options = try CallOptions(taking: &arguments, isSearch: true)
        let shape = try ResultShape(taking: &arguments)
        let matches = try ItemSearch(arguments).matches(in: options.keychain(), for: shape)
        guard !matches.isEmpty else { throw Failure.notFound }
        // Programs learn that a password is guarded by getting this status from a search that asks for nothing.
        if options.authentication.interaction == .fail, options.authentication.approval == nil,
            matches.contains(where: { $0.securityClass.isPassword && $0.fields.accessControl.needsPresence })
        {
            throw Failure(errSecInteractionNotAllowed, "the item needs the user", nextStep: "allow interaction")
        }
        let value = try shape.result(for: matches, options: options)
        result?.pointee = value
    }
}

/// Changes the named attributes, or the data, of every match: all of them or none.
@discardableResult public func SecItemUpdate(_ query: CFDictionary, _ attributesToUpdate: CFDictionary) -> OSStatus {
    status {
        let (search, queryOptions) = try searchForWriting(query)
        var changes = try Arguments(attributesToUpdate)
        let changeOptions = try CallOptions(taking: &changes)
        var options = queryOptions
        options.context = options.context ?? changeOptions.context
        let keychain = try options.keychain()
        let update = try ItemUpdate(changes, of: search.securityClass(in: keychain))
        try keychain.commit(search.itemTypes.flatMap { try update.steps(for: $0, search: search, in: keychain) })
    }
}

/// Deletes every match. Token keys that the keychain made are destroyed, and adopted ones stay on the token.
@discardableResult public func SecItemDelete(_ query: CFDictionary) -> OSStatus {
    status {
        let (search, options) = try searchForWriting(query)
        let keychain = try options.keychain()
        func steps<Item: SecurityItem>(for type: Item.Type) throws -> [WriteStep] {
            try search.exactQueries(for: type, in: keychain).map { query in { try $0.deleteAll(query) } }
        }
        try keychain.commit(search.itemTypes.flatMap { try steps(for: $0) })
    }
}

/// As on macOS, a limit and return keys are checked and then dropped.
private func searchForWriting(_ query: CFDictionary) throws -> (ItemSearch, CallOptions) {
    var arguments = try Arguments(query)
    let options = try CallOptions(taking: &arguments)
    _ = try ResultShape(taking: &arguments)
    return (try ItemSearch(arguments), options)
}

private func newItem(from arguments: Arguments) throws -> any SecurityItem {
    var arguments = arguments
    let object = try arguments.take(kSecValueRef)?.referencedItem()
    let data = try arguments.take(kSecValueData)?.data()
    guard let securityClass = try SecurityClass(taking: &arguments, implied: object.map { type(of: $0).securityClass })
    else { throw SecurityClass.missing }
    let given = try GivenAttributes(arguments, of: securityClass)
    if let object {
        guard try data == nil || data == object.data() else {
            throw Failure.parameter("kSecValueData is not the data of kSecValueRef", nextStep: "give only one of them")
        }
        return try object.described(by: given)
    }
    let item: any SecurityItem
    switch (securityClass, data) {
    case (.genericPassword, _): item = GenericPassword(value: Secret(data ?? Data()))
    case (.internetPassword, _): item = InternetPassword(server: "", value: Secret(data ?? Data()))
    case (.certificate, let data?): item = try X509Certificate(der: data)
    case (.key, let data?): item = try given.key(from: data)
    default: throw Failure.parameter("the dictionary holds no item to add", nextStep: "add kSecValueRef")
    }
    return try item.described(by: given)
}

extension SecurityItem {
    fileprivate func stored(in keychain: Keychain) throws -> FoundItem { FoundItem(try keychain.add(self)) }
}
