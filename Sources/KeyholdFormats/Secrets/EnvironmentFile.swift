/// Reads a `.env` file. Where shells, Docker Compose and the dotenv libraries would read different values from a line,
/// it stops. Its errors never repeat a value.
struct EnvironmentFile {
    private var rest: ArraySlice<Unicode.Scalar>
    private var line: Int = 1
    /// Whether the last value was unquoted, and as long as `openssl` or `base64` makes a line.
    private var followsLongBareValue: Bool = false

    static func variables(in utf8: Bytes) throws -> [SecretsFile.Variable] {
        let lines = utf8.replacing([0x0D, 0x0A], with: [0x0A]).split(omittingEmptySubsequences: false) {
            $0 == 0x0A || $0 == 0x0D
        }
        // Bytes of another encoding do no harm in a comment, so they become NULs, which no value may hold.
        let scalars = lines.flatMap { line in
            let text =
                String(validating: line, as: UTF8.self)
                ?? String(decoding: line.map { $0 < 0x80 ? $0 : 0 }, as: UTF8.self)
            return Array(text.unicodeScalars) + ["\n"]
        }
        var file = EnvironmentFile(rest: scalars[...])
        var variables: [SecretsFile.Variable] = []
        while !file.rest.isEmpty {
            if let variable = try file.assignment() { variables.append(variable) }
            file.rest = file.rest.drop { $0 != "\n" }.dropFirst()
            file.line += 1
        }
        return variables
    }

    /// An assignment that this reader and a shell both read back.
    static func line(name: String, value: String) -> Bytes {
        guard value.utf8.contains(UInt8(ascii: "'")) else { return Bytes("\(name)='\(value)'\n".utf8) }
        let escaped = value.utf8.flatMap { (byte: UInt8) -> Bytes in
            #""\$`"#.utf8.contains(byte) ? [0x5C, byte] : [byte]
        }
        return Bytes("\(name)=\"".utf8) + escaped + Bytes("\"\n".utf8)
    }

    /// `nil` for a blank line or a comment.
    private mutating func assignment() throws -> SecretsFile.Variable? {
        guard !reachesEndOfLine() else { return nil }
        var name = word()
        let isExported = name == "export" && rest.first != "="
        if isExported { name = word() }
        guard rest.popFirst() == "=", SecretsFile.isName(name) else {
            throw failure(
                "it is not NAME=value", nextStep: "start a comment with #, and put a value of several lines in quotes")
        }
        let start = line
        // The last line of wrapped base64 ends in its padding, and would pass for a name with no value, or with "=".
        let padding = rest.prefix { $0 != "\n" }
        if followsLongBareValue, padding.allSatisfy({ $0 == "=" }),
            (name.utf8.count + 1 + padding.count).isMultiple(of: 4),
            !name.contains("_")
        {
            throw ambiguity("it may be the rest of the value above")
        }
        let isSpaced = skipBlanks()
        let quote = rest.first.flatMap { "'\"`".unicodeScalars.contains($0) ? $0 : nil }
        followsLongBareValue = [64, 76].contains(padding.count) && quote == nil
        if isExported, quote == "`" { throw ambiguity("a shell would run what is between the backticks") }
        guard let quote else {
            return (name, isSpaced && rest.first == "#" ? "" : try bareValue(isExported: isExported), start)
        }
        rest.removeFirst()
        let value = try quotedValue(until: quote)
        guard reachesEndOfLine() else {
            throw failure(
                "there is more after the closing quote",
                nextStep: #"use the other kind of quotes, or \" inside double quotes"#)
        }
        return (name, value, start)
    }

    private mutating func bareValue(isExported: Bool) throws -> Secret {
        let whole = rest.prefix { $0 != "\n" }
        let comment = whole.indices.dropFirst().first { whole[$0] == "#" && Self.isBlank(whole[$0 - 1]) }
        var value = whole[..<(comment ?? whole.endIndex)]
        while value.last.map(Self.isBlank) == true { value.removeLast() }
        for position in value.indices where value[position] == "$" {
            try refuseExpansion(before: value[(position + 1)...])
        }
        if let first = value.first, "“”‘’„".unicodeScalars.contains(first) {
            throw ambiguity("the value starts with a curly quote")
        }
        if value.last == "\\" { throw ambiguity("the final backslash may continue the line") }
        if isExported, value.contains(where: Self.isBlank) {
            throw ambiguity("a shell would end the value at its space")
        }
        return try secret(value)
    }

    private mutating func quotedValue(until quote: Unicode.Scalar) throws -> Secret {
        let escapes: [Unicode.Scalar: Unicode.Scalar] = [
            "n": "\n", "r": "\r", "t": "\t", "\"": "\"", "\\": "\\", "$": "$", "`": "`",
        ]
        var value = String.UnicodeScalarView()
        var (hasEscape, hasBareBackslash) = (false, false)
        let start = line
        while let scalar = rest.popFirst() {
            if scalar == quote {
                // As in "C:\new\folder".
                if hasEscape, hasBareBackslash {
                    throw ambiguity("some of its backslashes read as escapes and some do not")
                }
                return try secret(value)
            }
            if scalar == "\n" { line += 1 }
            if quote == "\"", scalar == "$" { try refuseExpansion(before: rest) }
            if quote == "\"", scalar == "\\" {
                if rest.first == "\n" { throw ambiguity("the final backslash may continue the line") }
                if let escaped = rest.first.flatMap({ escapes[$0] }) {
                    value.append(escaped)
                    rest.removeFirst()
                    hasEscape = true
                    continue
                }
                hasBareBackslash = true
            }
            value.append(scalar)
        }
        line = start
        throw failure("the quote is never closed", nextStep: "close it")
    }

    private func secret(_ value: some Collection<Unicode.Scalar>) throws -> Secret {
        guard value.contains("\0") else { return Secret(String(String.UnicodeScalarView(value))) }
        throw failure("the value is not text in UTF-8 or UTF-16", nextStep: "save the file as UTF-8")
    }

    private func refuseExpansion(before text: ArraySlice<Unicode.Scalar>) throws {
        guard let next = text.first, next.isASCII, next.properties.isAlphabetic || "_{($".unicodeScalars.contains(next)
        else { return }
        throw ambiguity("a $ in the value may stand for another variable")
    }

    private mutating func word() -> String {
        let word = rest.prefix { $0 != "=" && $0 != "\n" && !Self.isBlank($0) }
        rest = rest[word.endIndex...]
        skipBlanks()
        return String(String.UnicodeScalarView(word))
    }

    private mutating func reachesEndOfLine() -> Bool {
        skipBlanks()
        return rest.first == "\n" || rest.first == "#"
    }

    @discardableResult private mutating func skipBlanks() -> Bool {
        let count = rest.count
        rest = rest.drop(while: Self.isBlank)
        return rest.count < count
    }

    /// Joining files leaves byte-order marks in the middle, and copying from the web leaves no-break spaces.
    private static func isBlank(_ scalar: Unicode.Scalar) -> Bool {
        " \t\u{A0}\u{FEFF}".unicodeScalars.contains(scalar)
    }

    private func ambiguity(_ reason: String) -> KeychainError {
        failure(
            "it is ambiguous: \(reason)",
            nextStep: "write the value out in full, in single quotes, which keep it as it is")
    }

    private func failure(_ reason: String, nextStep: String) -> KeychainError {
        KeychainError(.invalidInput, "line \(line): \(reason)", nextStep: nextStep)
    }
}
