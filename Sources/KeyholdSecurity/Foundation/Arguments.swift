import Keyhold

/// A caller's dictionary. Each entry is taken out as it is understood, so that none can be overlooked.
struct Arguments {
    private var entries: [String: Any] = [:]

    init(_ dictionary: NSDictionary) throws {
        for (key, value) in dictionary {
            guard let name = key as? String ?? (key as? SecKeyKeyExchangeParameter)?.name else {
                throw Failure.parameter("a key of the dictionary is not a string", nextStep: "use the kSec constants")
            }
            entries[name] = value
        }
    }

    func contains(_ key: CFString) -> Bool { entries[key as String] != nil }

    mutating func take(_ key: CFString) -> Argument? { take(key as String) }

    mutating func take(_ name: String) -> Argument? {
        entries.removeValue(forKey: name).map { Argument(name: name, value: $0) }
    }

    mutating func discard(_ keys: CFString...) {
        for key in keys { entries[key as String] = nil }
    }

    func overlaid(with other: Arguments?) -> Arguments {
        var result = self
        result.entries.merge(other?.entries ?? [:]) { $1 }
        return result
    }

    func requireAllTaken() throws {
        guard let name = entries.keys.min() else { return }
        let isOption = ["m_", "r_", "u_", "v_"].contains(where: name.hasPrefix)
        throw Failure(
            isOption ? errSecParam : errSecNoSuchAttr,
            "\(String(name.prefix(64)).quoted) is not \(isOption ? "an option of this call" : "an attribute of this class")",
            nextStep: "take it out of the dictionary")
    }
}

/// One entry of a dictionary, read as loosely as Apple reads it.
struct Argument {
    let name: String
    let value: Any

    var isText: Bool { value is String }

    /// A whole number, a truth value or a decimal string.
    var integerIfAny: Int? {
        if let text = value as? String { return Int(text) }
        return (value as? NSNumber).flatMap { Int(exactly: $0.doubleValue) }
    }

    func integer() throws -> Int {
        guard let integerIfAny else { throw mismatch("a whole number") }
        return integerIfAny
    }

    func flag() throws -> Bool {
        guard let integerIfAny else { throw mismatch("true or false") }
        return integerIfAny != 0
    }

    /// Data, or the UTF-8 of a string.
    func bytes() throws -> Bytes {
        if let text = value as? String { return Bytes(text.utf8) }
        return Bytes(try cast(to: Data.self, "a string or data"))
    }

    func text() throws -> String {
        guard let text = String(validating: try bytes(), as: UTF8.self) else { throw mismatch("text") }
        return text
    }

    /// One of Apple's constants, some of which are numbers written as strings and may come as either.
    func constant() throws -> String { try isText ? text() : integerIfAny.map(String.init) ?? text() }

    func data() throws -> Data { try cast(to: Data.self, "data") }

    func arguments() throws -> Arguments { try Arguments(cast(to: NSDictionary.self, "a dictionary")) }

    func cast<Value>(to type: Value.Type, _ expected: String) throws -> Value {
        guard let value = value as? Value else { throw mismatch(expected) }
        return value
    }

    func mismatch(_ expected: String) -> Failure {
        .parameter("the value for \(name.quoted) is not \(expected)", nextStep: "pass \(expected)")
    }
}
