/// The start of an age file: its key, wrapped for each recipient, and a MAC over that.
struct AgeHeader {
    static let noun: String = "the age file's header"
    static let sizeLimit: Int = 2 << 20
    static let formatName: Bytes = Bytes("age-encryption.org/".utf8)
    private static let versionLine: Bytes = formatName + "v1".utf8
    private static let closing: Bytes = Bytes("---".utf8)

    let stanzas: [AgeStanza]
    private let mac: Bytes

    init(wrapping fileKey: Secret, for recipients: [AgeRecipient]) throws {
        stanzas = try recipients.map { try $0.stanza(wrapping: fileKey) }
        mac = Bytes(copying: try Self.mac(of: stanzas, under: fileKey))
    }

    init(from input: AgeInput) throws {
        guard try input.peek(Self.formatName.count) == Self.formatName else {
            throw KeychainError(
                .invalidInput, "the input is not an age file", nextStep: "check that it is the right one")
        }
        var reader = AgeStanza.Reader(input, called: Self.noun, limit: Self.sizeLimit)
        try Self.requireKnown(version: reader.line())
        var stanzas: [AgeStanza] = []
        var line = try reader.line()
        while !line.starts(with: Self.closing) {
            guard stanzas.count < AgeWrapping.recipientLimit else {
                throw reader.malformed("it has more than the limit of \(AgeWrapping.recipientLimit) recipients")
            }
            stanzas.append(try reader.stanza(startingWith: line))
            line = try reader.line()
        }
        guard !stanzas.isEmpty else { throw reader.malformed("it has no recipient") }
        guard line.starts(with: Self.closing + [0x20]),
            let mac = Bytes(unpaddedBase64: line.dropFirst(Self.closing.count + 1)), mac.count == 32
        else { throw reader.malformed("its last line is not a MAC") }
        (self.stanzas, self.mac) = (stanzas, mac)
    }

    var encoded: Bytes { Self.authenticatedPart(stanzas) + " \(mac.unpaddedBase64)\n".utf8 }

    func verify(with fileKey: Secret) throws {
        guard try Self.mac(of: stanzas, under: fileKey) != Secret(mac) else { return }
        throw KeychainError(
            .decryptionFailed, "\(Self.noun) has been changed or damaged", nextStep: "get it again from its source")
    }

    /// A header has only one spelling, so this gives the very bytes that were read.
    private static func authenticatedPart(_ stanzas: [AgeStanza]) -> Bytes {
        versionLine + [0x0A] + stanzas.flatMap(\.encoded) + closing
    }

    private static func mac(of stanzas: [AgeStanza], under fileKey: Secret) throws -> Secret {
        try KeyedHash(key: KeyDerivation.hkdf(fileKey, salt: [], info: "header")).key(from: authenticatedPart(stanzas))
    }

    private static func requireKnown(version line: Bytes) throws {
        guard line != versionLine else { return }
        guard line != versionLine + [0x0D] else {
            throw KeychainError(
                .invalidInput, "the age file is binary, and its line ends have been changed as if it were text",
                nextStep: "copy it again as binary, or have it encrypted with armor")
        }
        throw KeychainError(
            .newerFormat, "the file's format is \(String(decoding: line, as: UTF8.self).quoted), and only v1 is known",
            nextStep: "upgrade Keyhold, or decrypt it with age")
    }
}
