/// A JSON value whose objects keep their order.
package enum JSON: Sendable {
    case null
    case bool(Bool)
    case number(Int)
    /// A number that is not an `Int`, as it was written, so that no digit is lost.
    case numeral(String)
    case text(String)
    case list([JSON])
    case object([(name: String, value: JSON)])

    package init(_ text: String?) { self = text.map(JSON.text) ?? .null }

    package init(_ number: Int?) { self = number.map(JSON.number) ?? .null }

    package init(_ texts: [String]) { self = .list(texts.map(JSON.text)) }

    package subscript(name: String) -> JSON { member(name) ?? .null }

    /// Tells a member that is absent from one that is `null`.
    package func member(_ name: String) -> JSON? {
        guard case .object(let members) = self else { return nil }
        return members.first { $0.name.utf8.elementsEqual(name.utf8) }?.value
    }

    package var string: String? { if case .text(let value) = self { value } else { nil } }

    package var items: [JSON]? { if case .list(let items) = self { items } else { nil } }

    package var serialized: String {
        switch self {
        case .null: "null"
        case .bool(let value): "\(value)"
        case .number(let value): "\(value)"
        case .numeral(let digits): digits
        case .text(let value): Self.quoting(value)
        case .list(let items): "[\(items.map(\.serialized).joined(separator: ","))]"
        case .object(let members):
            "{\(members.map { "\(Self.quoting($0.name)):\($0.value.serialized)" }.joined(separator: ","))}"
        }
    }

    /// The value for a person to read, safe to put on a terminal.
    package var display: String {
        switch self {
        case .null: ""
        case .bool(let value): value ? "yes" : "no"
        case .number(let value): "\(value)"
        case .numeral(let digits): digits
        case .text(let value): value.printable
        case .list(let items): items.map(\.display).joined(separator: ", ")
        case .object(let members): members.map(\.value.display).joined(separator: " ")
        }
    }

    /// Escapes more than JSON demands, since JSON is shown on terminals too.
    private static func quoting(_ text: String) -> String {
        var result = "\""
        for scalar in text.unicodeScalars {
            if scalar == "\"" || scalar == "\\" {
                result += "\\\(scalar)"
            } else if scalar.isUnsafeToShow {
                result += "\\u" + [UInt8](bigEndian: UInt16(truncatingIfNeeded: scalar.value)).hex
            } else {
                result.unicodeScalars.append(scalar)
            }
        }
        return result + "\""
    }
}

extension JSON: ExpressibleByDictionaryLiteral {
    package init(dictionaryLiteral members: (String, JSON)...) { self = .object(members) }
}
