/// Reads RFC 8259 strictly. Its errors name the line and never repeat the text, which may be secret.
///
/// Foundation's decoder will not do: it takes either of two members with one name, and rounds numbers.
package struct JSONReader {
    package typealias Member = (name: String, value: JSON, line: Int)

    private static let depthLimit: Int = 64

    private var rest: ArraySlice<UInt8>
    private var line: Int = 1

    /// The members of the one object that `utf8` holds.
    package static func members(in utf8: Bytes) throws -> [Member] {
        var reader = JSONReader(rest: utf8[...])
        guard reader.skip("{") else { throw reader.failure("a JSON object must start here") }
        let members = try reader.members(depth: 1)
        reader.skipSpace()
        guard reader.rest.isEmpty else { throw reader.failure("there is more after the JSON object") }
        return members
    }

    package static func object(in utf8: Bytes) throws -> JSON {
        .object(try members(in: utf8).map { ($0.name, $0.value) })
    }

    /// Whether the text is meant as JSON, be it right or not.
    package static func recognizes(_ utf8: Bytes) -> Bool {
        var reader = JSONReader(rest: utf8[...])
        return reader.skip("{") || reader.skip("[")
    }

    private mutating func members(depth: Int) throws -> [Member] {
        var members: [Member] = []
        var lines: [Bytes: Int] = [:]
        if skip("}") { return members }
        repeat {
            guard skip("\"") else { throw failure("a name in double quotes must come here") }
            let (start, name) = (line, try text())
            if let first = lines.updateValue(start, forKey: Bytes(name.utf8)) {
                throw failure("\(name.quoted) is given on line \(first) already", nextStep: "keep one of them")
            }
            guard skip(":") else { throw failure("a colon must follow the name") }
            members.append((name, try value(depth: depth), start))
        } while skip(",")
        guard skip("}") else { throw failure("a comma or } must come here") }
        return members
    }

    private mutating func value(depth: Int) throws -> JSON {
        guard depth < Self.depthLimit else { throw failure("the JSON is nested more than \(Self.depthLimit) deep") }
        if skip("\"") { return .text(try text()) }
        if skip("{") { return .object(try members(depth: depth + 1).map { ($0.name, $0.value) }) }
        if skip("true") { return .bool(true) }
        if skip("false") { return .bool(false) }
        if skip("null") { return .null }
        guard skip("[") else { return try number() }
        var items: [JSON] = []
        if skip("]") { return .list(items) }
        repeat { items.append(try value(depth: depth + 1)) } while skip(",")
        guard skip("]") else { throw failure("a comma or ] must come here") }
        return .list(items)
    }

    private mutating func number() throws -> JSON {
        let start = rest
        _ = take("-")
        var isValid = take("0") || takeDigits()
        if take(".") { isValid = takeDigits() && isValid }
        if take("e") || take("E") {
            _ = take("+") || take("-")
            isValid = takeDigits() && isValid
        }
        guard isValid else { throw failure("a JSON value must come here") }
        let digits = String(decoding: start[..<rest.startIndex], as: UTF8.self)
        return Int(digits).flatMap { "\($0)" == digits ? .number($0) : nil } ?? .numeral(digits)
    }

    private mutating func text() throws -> String {
        var bytes = Bytes()
        defer { bytes.wipe() }
        while !take("\"") {
            guard let byte = rest.popFirst(), byte >= 0x20 else {
                throw failure("a string is not closed, or holds a bare control character")
            }
            if byte == UInt8(ascii: "\\") { bytes += try escaped().utf8 } else { bytes.append(byte) }
        }
        guard let text = String(validating: bytes, as: UTF8.self) else {
            throw failure("the text is not UTF-8", nextStep: "save the file as UTF-8")
        }
        return text
    }

    private mutating func escaped() throws -> Unicode.Scalar {
        for (letter, scalar) in zip(#""\/bfnrt"#, "\"\\/\u{8}\u{C}\n\r\t".unicodeScalars) where take("\(letter)") {
            return scalar
        }
        if take("u"), let unit = codeUnit() {
            if let scalar = Unicode.Scalar(unit) { return scalar }
            if unit < 0xDC00, take("\\u"), let low = codeUnit(), (0xDC00...0xDFFF).contains(low),
                let scalar = Unicode.Scalar(0x10000 + (unit - 0xD800) << 10 + (low - 0xDC00))
            {
                return scalar
            }
        }
        throw failure("a backslash starts no valid escape")
    }

    private mutating func codeUnit() -> UInt32? {
        guard let pair = Bytes(hex: rest.prefix(4)), pair.count == 2 else { return nil }
        rest = rest.dropFirst(4)
        return UInt32(pair[0]) << 8 | UInt32(pair[1])
    }

    private mutating func takeDigits() -> Bool {
        let count = rest.prefix { (0x30...0x39).contains($0) }.count
        rest = rest.dropFirst(count)
        return count > 0
    }

    private mutating func take(_ word: String) -> Bool {
        guard rest.starts(with: word.utf8) else { return false }
        rest = rest.dropFirst(word.utf8.count)
        return true
    }

    private mutating func skip(_ word: String) -> Bool {
        skipSpace()
        return take(word)
    }

    private mutating func skipSpace() {
        while true {
            if take("\r\n") || take("\n") || take("\r") { line += 1 } else if !take(" "), !take("\t") { return }
        }
    }

    private func failure(
        _ reason: String, nextStep: String = "correct the JSON, which allows no comments and no trailing commas"
    ) -> KeychainError {
        KeychainError(.invalidInput, "line \(line): \(reason)", nextStep: nextStep)
    }
}
