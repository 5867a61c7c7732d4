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

    /// What stands between the quotes for some valid UTF-8.
    ///
    /// It escapes more than JSON demands, since JSON is shown on terminals too.
    package static func escaping(_ utf8: UnsafeRawBufferPointer) -> Bytes {
        // Each scalar is stored as eight bytes, of which at most six count.
        Bytes(unsafeUninitializedCapacity: 6 * utf8.count + 2) { buffer, written in
            let (ascii, end) = (asciiSpellings, utf8.count)
            guard let output = UnsafeMutableRawPointer(buffer.baseAddress) else { return }
            var (offset, total) = (0, 0)
            while offset < end {
                let lead = utf8[offset]
                let length = lead < 0x80 ? 1 : min((~lead).leadingZeroBitCount, end - offset)
                let (bytes, count) = lead < 0x80 ? ascii[Int(lead)] : spelling(of: utf8[offset..<offset + length])
                output.storeBytes(of: bytes.littleEndian, toByteOffset: total, as: UInt64.self)
                (offset, total) = (offset + length, total + count)
            }
            written = total
        }
    }

    private static let asciiSpellings: [(bytes: UInt64, count: Int)] = (UInt8(0)..<0x80).map { spelling(of: [$0]) }

    /// One scalar as it is written, packed in a number with its first byte lowest, since data has millions of them.
    private static func spelling(of utf8: some BidirectionalCollection<UInt8>) -> (bytes: UInt64, count: Int) {
        func packed(_ bytes: some BidirectionalCollection<UInt8>) -> (UInt64, Int) {
            (bytes.reversed().reduce(0) { $0 << 8 | UInt64($1) }, bytes.count)
        }
        var (decoder, rest) = (UTF8(), utf8.makeIterator())
        guard case .scalarValue(let scalar) = decoder.decode(&rest) else { return (0, 0) }
        if scalar == "\"" || scalar == "\\" { return packed("\\\(scalar)".utf8) }
        guard scalar.isUnsafeToShow else { return packed(utf8) }
        return packed(("\\u" + Bytes(bigEndian: UInt16(truncatingIfNeeded: scalar.value)).hex).utf8)
    }

    private static func quoting(_ text: String) -> String {
        var text = text
        return "\"\(String(decoding: text.withUTF8 { escaping(UnsafeRawBufferPointer($0)) }, as: UTF8.self))\""
    }
}

extension JSON: ExpressibleByDictionaryLiteral {
    package init(dictionaryLiteral members: (String, JSON)...) { self = .object(members) }
}
