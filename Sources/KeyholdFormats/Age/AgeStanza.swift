import FoundationEssentials

/// One record of an age file's header, or one message between age and a plug-in.
struct AgeStanza: Equatable {
    static let lineLimit: Int = 16 << 10
    private static let arrow: Bytes = Bytes("-> ".utf8)
    private static let columns: Int = 64

    let type: String
    var arguments: [String] = []
    var body: Bytes = []

    var encoded: Bytes {
        var text = Self.arrow + ([type] + arguments).joined(separator: " ").utf8 + [0x0A]
        let digits = Bytes(body.unpaddedBase64.utf8)
        // The last line is never full, and so may be empty.
        for start in stride(from: 0, through: digits.count, by: Self.columns) {
            text += digits[start...].prefix(Self.columns) + [0x0A]
        }
        return text
    }

    /// Reads stanzas in their one right spelling, up to a number of bytes in all.
    struct Reader {
        private let input: AgeInput
        private let subject: String
        private let limit: Int
        private var count: Int = 0

        init(_ input: AgeInput, called subject: String, limit: Int) {
            (self.input, self.subject, self.limit) = (input, subject, limit)
        }

        mutating func line() throws -> Bytes {
            guard let line = try input.line(limit: AgeStanza.lineLimit) else {
                throw malformed("it is cut short, or a line is longer than \(describeSize(AgeStanza.lineLimit))")
            }
            count += line.count + 1
            guard count <= limit else { throw malformed("it is larger than the limit of \(describeSize(limit))") }
            return line
        }

        mutating func stanza(startingWith first: Bytes) throws -> AgeStanza {
            let words = first.dropFirst(AgeStanza.arrow.count).split(separator: 0x20, omittingEmptySubsequences: false)
            guard first.starts(with: AgeStanza.arrow),
                words.allSatisfy({ !$0.isEmpty && $0.allSatisfy { (0x21...0x7E).contains($0) } })
            else { throw malformed("a line does not start a stanza") }
            var digits = Bytes()
            var last: Bytes
            repeat {
                last = try line()
                digits += last
            } while last.count == AgeStanza.columns
            guard last.count < AgeStanza.columns, let body = Bytes(unpaddedBase64: digits) else {
                throw malformed("a stanza's body is not base64 in lines of \(AgeStanza.columns) columns")
            }
            let texts = words.map { String(decoding: $0, as: UTF8.self) }
            return AgeStanza(type: texts[0], arguments: Array(texts.dropFirst()), body: body)
        }

        func malformed(_ fault: String) -> KeychainError { .malformedAge(fault, in: subject) }
    }
}

extension [UInt8] {
    var unpaddedBase64: String { Data(self).base64EncodedString().replacing("=", with: "") }

    /// `nil` for any spelling but the one that ``unpaddedBase64`` gives.
    init?(unpaddedBase64 digits: some Collection<UInt8>) {
        let padded = Data(digits) + Data(repeating: UInt8(ascii: "="), count: -digits.count & 3)
        guard !digits.contains(UInt8(ascii: "=")), let bytes = Self(canonicalBase64: padded) else { return nil }
        self = bytes
    }

    /// `nil` unless the padding is right and the spare bits are zero.
    init?(canonicalBase64 digits: Data) {
        guard let data = Data(base64Encoded: digits), data.base64EncodedData() == digits else { return nil }
        self.init(copying: data)
    }
}

extension KeychainError {
    static func malformedAge(_ fault: String, in subject: String = AgeHeader.noun) -> KeychainError {
        KeychainError(.invalidInput, "\(subject) cannot be read: \(fault)", nextStep: "get it again from its source")
    }
}
