import Keyhold

/// The `kSecReturn…` and `kSecMatchLimit` entries of a call, which decide the type of its result.
struct ResultShape {
    let wantsData: Bool
    private let wantsAttributes: Bool
    private let wantsObject: Bool
    private let wantsReference: Bool
    private(set) var limit: Int = 1

    init(taking arguments: inout Arguments) throws {
        wantsData = try arguments.take(kSecReturnData)?.flag() ?? false
        wantsAttributes = try arguments.take(kSecReturnAttributes)?.flag() ?? false
        wantsObject = try arguments.take(kSecReturnRef)?.flag() ?? false
        wantsReference = try arguments.take(kSecReturnPersistentRef)?.flag() ?? false
        guard let argument = arguments.take(kSecMatchLimit) else { return }
        let named: [String: Int] = [kSecMatchLimitOne as String: 1, kSecMatchLimitAll as String: .max]
        guard let count = try argument.integerIfAny ?? named[argument.text()], count > 0 else {
            throw argument.mismatch("kSecMatchLimitOne, kSecMatchLimitAll or a number from 1")
        }
        limit = count
    }

    private var partCount: Int { [wantsData, wantsAttributes, wantsObject, wantsReference].count { $0 } }

    /// Whether the result needs more of an item than its attributes.
    func needsOpening(_ type: any SecurityItem.Type) -> Bool {
        wantsData || (wantsObject && !type.securityClass.isPassword && type != SecretKey.self)
    }

    /// The item's data, if that is wanted. A token key has none, which fails a call that wants nothing else.
    func data(of found: FoundItem) throws -> Data? {
        guard wantsData, partCount == 1 || !found.fields.isOnToken else { return nil }
        return try found.item?.data()
    }

    func result(for matches: [FoundItem], options: CallOptions) throws -> AnyObject? {
        let results = try matches.compactMap { result(for: $0, data: try data(of: $0), options: options) }
        return limit == 1 || results.isEmpty ? results.first : NSArray(array: results)
    }

    func result(for found: FoundItem, data: Data?, options: CallOptions) -> AnyObject? {
        var parts: [String: AnyObject] = [:]
        parts[kSecValueData as String] = data.map { NSData(data: $0) }
        if wantsObject { parts[kSecValueRef as String] = found.item?.object(options: options) }
        if wantsReference {
            parts[kSecValuePersistentRef as String] = found.persistentReference.map { NSData(data: $0) }
        }
        guard wantsAttributes || partCount > 1 else { return parts.values.first }
        var dictionary = wantsAttributes ? found.attributes : [:]
        for (name, part) in parts { dictionary[name] = part }
        return dictionary as NSDictionary
    }
}
