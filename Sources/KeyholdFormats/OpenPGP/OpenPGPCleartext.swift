/// A text that stays readable above its signature (RFC 9580 §7).
///
/// Whatever readers would take in different ways is refused, since some of them would reject the signature.
package struct OpenPGPCleartext {
    package static let sizeLimit: Int = 16 << 20
    /// gpg cuts a line short at about 20,000 bytes.
    private static let lineLimit: Int = 16 << 10

    /// The lines with CRLF between them.
    package private(set) var hashed: Bytes = []
    /// The lines as they are written, each with its end.
    package private(set) var shown: Bytes = []

    package init(_ text: Bytes) throws {
        guard text.count <= Self.sizeLimit else {
            throw Self.refusal("the text is larger than the limit of \(describeSize(Self.sizeLimit))")
        }
        var (rest, number) = (text[...], 1)
        repeat {
            let end = rest.firstIndex(of: 0x0A) ?? rest.endIndex
            try append(rest[..<end], number: number)
            (rest, number) = (rest[end...].dropFirst(), number + 1)
        } while !rest.isEmpty
    }

    private mutating func append(_ whole: ArraySlice<UInt8>, number: Int) throws {
        // The signature does not cover blanks at the end of a line, so none are shown.
        let line = whole.dropLast(whole.reversed().prefix { $0 == 0x20 || $0 == 0x09 || $0 == 0x0D }.count)
        guard line.count <= Self.lineLimit else {
            throw Self.refusal("line \(number) is longer than the limit of \(describeSize(Self.lineLimit))")
        }
        guard !line.contains(0) else { throw Self.refusal("line \(number) holds a NUL, as binary data and UTF-16 do") }
        guard !line.contains(0x0D) else {
            throw Self.refusal("line \(number) holds a carriage return with no line feed")
        }
        if number > 1 { hashed += [0x0D, 0x0A] }
        hashed += line
        // Mail programs change a line that starts with "From ".
        if line.first == UInt8(ascii: "-") || line.starts(with: "From ".utf8) { shown += "- ".utf8 }
        shown += line
        shown.append(0x0A)
    }

    private static func refusal(_ reason: String) -> KeychainError {
        KeychainError(.invalidInput, reason, nextStep: "make a detached signature, which takes any data")
    }
}
