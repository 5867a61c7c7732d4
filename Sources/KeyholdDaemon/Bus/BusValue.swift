import Keyhold

/// A value in a D-Bus message, of the types that the Secret Service uses.
indirect enum BusValue: Sendable {
    case bool(Bool)
    case uint32(UInt32)
    case uint64(UInt64)
    case text(String)
    case path(String)
    case bytes(Secret)
    case array(of: String, [BusValue])
    case structure([BusValue])
    case entry(BusValue, BusValue)
    case variant(BusValue)
    /// One of another type, which was received and not read.
    case other(signature: String)

    static func paths(_ paths: [String]) -> BusValue { .array(of: "o", paths.map(BusValue.path)) }

    static func properties(_ members: [(name: String, value: BusValue)]) -> BusValue {
        .array(of: "{sv}", members.map { .entry(.text($0.name), .variant($0.value)) })
    }

    var signature: String {
        switch self {
        case .bool: "b"
        case .uint32: "u"
        case .uint64: "t"
        case .text: "s"
        case .path: "o"
        case .bytes: "ay"
        case .array(let element, _): "a\(element)"
        case .structure(let members): "(\(members.signature))"
        case .entry(let key, let value): "{\(key.signature)\(value.signature)}"
        case .variant: "v"
        case .other(let signature): signature
        }
    }

    /// What a variant holds, or else the value itself.
    var unwrapped: BusValue { if case .variant(let value) = self { value } else { self } }

    var bool: Bool? { if case .bool(let value) = unwrapped { value } else { nil } }

    var bytes: Secret? { if case .bytes(let value) = unwrapped { value } else { nil } }

    var number: UInt64? {
        switch unwrapped {
        case .uint32(let value): UInt64(value)
        case .uint64(let value): value
        default: nil
        }
    }

    var string: String? {
        switch unwrapped {
        case .text(let value), .path(let value): value
        default: nil
        }
    }

    /// The elements of an array, or the members of a structure or of a dictionary's entry.
    var parts: [BusValue] {
        switch unwrapped {
        case .array(_, let parts), .structure(let parts): parts
        case .entry(let key, let value): [key, value]
        default: []
        }
    }

    /// The value that a dictionary has for `name`.
    subscript(name: String) -> BusValue? { parts.last { $0.parts.first?.string == name }?.parts.last?.unwrapped }
}

extension [BusValue] {
    var signature: String { map(\.signature).joined() }
}

/// An error as D-Bus carries it.
struct BusError: Error {
    let name: String
    let message: String

    /// One of the errors that D-Bus itself defines.
    static func standard(_ name: String, _ message: String) -> BusError {
        BusError(name: "org.freedesktop.DBus.Error.\(name)", message: message)
    }
}
