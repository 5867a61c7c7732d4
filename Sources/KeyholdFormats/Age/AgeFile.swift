/// An age file whose header has been read. That needs no key, so bad input is refused before any PIN is asked for.
package struct AgeFile {
    /// How far into a stream its armor may begin.
    package static let headSize: Int = 16 << 10

    let header: AgeHeader
    private let payload: AgeInput

    package static func recognizes(head: Bytes) -> Bool {
        head.starts(with: AgeHeader.formatName) || AgeArmor.begins(in: head)
    }

    package init(_ input: AgeInput) throws {
        let head = try input.peek(Self.headSize)
        let isArmored = !head.starts(with: AgeHeader.formatName) && AgeArmor.begins(in: head)
        payload = try isArmored ? AgeInput(AgeArmor.Reader(input).read) : input
        header = try AgeHeader(from: payload)
        guard header.stanzas.contains(where: { $0.type == "scrypt" }) else { return }
        throw KeychainError(
            .unsupported, "the age file is encrypted with a passphrase, and not to a key",
            nextStep: "decrypt it with `age -d FILE`")
    }

    package func decrypt(with keys: [PrivateKey], to output: Age.Write) throws {
        let unwrapping = AgeUnwrapping(stanzas: header.stanzas)
        guard let fileKey = try unwrapping.fileKey(with: keys) else { throw try unwrapping.mismatch(with: keys) }
        try header.verify(with: fileKey)
        try AgePayload(fileKey: fileKey).open(payload, to: output)
    }

    package static func encrypt(_ input: AgeInput, to recipients: [AgeRecipient], armored: Bool, output: Age.Write)
        throws
    {
        var seen: Set<AgeRecipient> = []
        let recipients = recipients.filter { seen.insert($0).inserted }
        guard !recipients.isEmpty else {
            throw KeychainError(.invalidInput, "there is no recipient", nextStep: "give at least one")
        }
        try AgeRecipient.requireWithinLimit(recipients.count)
        let fileKey = try Randomness.secret(count: AgeWrapping.fileKeySize)
        func write(to output: Age.Write) throws {
            try AgeHeader(wrapping: fileKey, for: recipients).encoded.withUnsafeBytes(output)
            try AgePayload(fileKey: fileKey).seal(input, to: output)
        }
        guard armored else { return try write(to: output) }
        var armor = AgeArmor.Writer()
        try write { try armor.write($0, to: output) }
        try armor.finish(to: output)
    }
}
