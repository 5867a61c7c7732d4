import Keyhold

/// Reads and writes the values of one sd-bus message.
struct BusBody {
    private let library: LibSystemd
    private let message: LibSystemd.Handle

    init(of message: LibSystemd.Handle, in library: LibSystemd) {
        (self.library, self.message) = (library, message)
        _ = library.markSensitive?(message)
    }

    /// Up to the end of the message, or of the container that has been entered. D-Bus limits how deep those nest.
    func read() throws -> [BusValue] {
        var values: [BusValue] = []
        var (type, contents): (CChar, LibSystemd.Text) = (0, nil)
        while try check(library.peekType(message, &type, &contents)) > 0 {
            values.append(try read(type, holding: contents.map { String(cString: $0) } ?? ""))
        }
        return values
    }

    func append(_ value: BusValue) throws {
        switch value {
        case .bool(let flag): try append("b", Int32(flag ? 1 : 0))
        case .uint32(let number): try append("u", number)
        case .uint64(let number): try append("t", number)
        case .text(let text): try check(Self.sendable(text).withCString { library.appendBasic(message, code("s"), $0) })
        case .path(let path): try check(path.withCString { library.appendBasic(message, code("o"), $0) })
        case .bytes(let bytes):
            try check(bytes.withPointer { library.appendArray(message, code("y"), $0, bytes.count) })
        case .array(let element, let parts): try append("a", element, parts)
        case .structure(let parts): try append("r", parts.signature, parts)
        case .entry(let key, let value): try append("e", [key, value].signature, [key, value])
        case .variant(let value): try append("v", value.signature, [value])
        case .other(let signature): throw BusError.standard("InvalidArgs", "cannot send the type \(signature)")
        }
    }

    /// A keychain's text may hold a NUL or one of Unicode's noncharacters, which sd-bus refuses.
    static func sendable(_ text: String) -> String {
        guard text.utf8.contains(where: { $0 == 0 || $0 >= 0xEF }) else { return text }
        let scalars = text.unicodeScalars.map { $0 == "\0" || $0.properties.isNoncharacterCodePoint ? "\u{FFFD}" : $0 }
        return String(String.UnicodeScalarView(scalars))
    }

    private func read(_ type: CChar, holding contents: String) throws -> BusValue {
        let letter = Unicode.Scalar(UInt8(truncatingIfNeeded: type))
        switch letter {
        case "b": return .bool(try basic(type, Int32(0)) != 0)
        case "u": return .uint32(try basic(type, UInt32(0)))
        case "t": return .uint64(try basic(type, UInt64(0)))
        case "s", "o":
            let text = try basic(type, LibSystemd.Text.none).map { String(cString: $0) } ?? ""
            return letter == "s" ? .text(text) : .path(text)
        case "a" where contents == "y":
            var (start, count): (UnsafeRawPointer?, Int) = (nil, 0)
            try check(library.readArray(message, code("y"), &start, &count))
            return .bytes(Secret(UnsafeRawBufferPointer(start: start, count: count)))
        case "a", "r", "e", "v":
            try check(library.enterContainer(message, type, contents))
            let parts = try read()
            try check(library.exitContainer(message))
            if letter == "a" { return .array(of: contents, parts) }
            if letter == "e", parts.count == 2 { return .entry(parts[0], parts[1]) }
            return letter == "v" && parts.count == 1 ? .variant(parts[0]) : .structure(parts)
        default:
            // No basic type is wider than this.
            _ = try basic(type, UInt64(0))
            return .other(signature: String(letter))
        }
    }

    private func basic<Value: BitwiseCopyable>(_ type: CChar, _ blank: Value) throws -> Value {
        var value = blank
        try check(withUnsafeMutableBytes(of: &value) { library.readBasic(message, type, $0.baseAddress) })
        return value
    }

    private func append(_ type: Unicode.Scalar, _ number: some FixedWidthInteger) throws {
        try check(withUnsafeBytes(of: number) { library.appendBasic(message, code(type), $0.baseAddress) })
    }

    private func append(_ type: Unicode.Scalar, _ contents: String, _ parts: [BusValue]) throws {
        try check(library.openContainer(message, code(type), contents))
        for part in parts { try append(part) }
        try check(library.closeContainer(message))
    }

    private func code(_ type: Unicode.Scalar) -> CChar { CChar(truncatingIfNeeded: type.value) }

    @discardableResult private func check(_ status: Int32) throws -> Int32 {
        guard status < 0 else { return status }
        throw BusError.standard("InvalidArgs", "the message holds a value that sd-bus refuses")
    }
}
