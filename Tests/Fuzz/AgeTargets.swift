import FoundationEssentials

@testable import KeyholdFormats

extension FuzzTarget {
    static let ageHeader: FuzzTarget = FuzzTarget(name: "age-header", seeds: binaryAgeFiles) { input in
        guard let header = try accepted({ try AgeHeader(from: AgeInput(bytes: input)) }) else { return false }
        try check(input.starts(with: header.encoded), "a header has one spelling")
        let plaintext = try accepted { try Age.decrypt(input, with: ageKeys()) }
        try check(plaintext == nil || plaintext == "notes", "only what was encrypted decrypts")
        return plaintext != nil
    }

    static let ageArmor: FuzzTarget = FuzzTarget(name: "age-armor", seeds: armoredAgeFiles) { input in
        func contents(of text: Bytes) throws -> Bytes {
            try AgeInput(AgeArmor.Reader(AgeInput(bytes: text)).read).peek(text.count)
        }
        var (writer, text) = (AgeArmor.Writer(), Bytes())
        try input.withUnsafeBytes { try writer.write($0) { text += $0 } }
        try writer.finish { text += $0 }
        try check(contents(of: text) == input, "armor reads back")
        return try accepted { try contents(of: input) } != nil
    }

    static let ageRecipients: FuzzTarget = FuzzTarget(name: "age-recipients", seeds: ageKeyTexts) { input in
        let recipients = try accepted { try AgeRecipient.all(in: input) { _ in } } ?? []
        for recipient in try recipients + [accepted { try AgeRecipient(input.text) }].compactMap({ $0 }) {
            try check(AgeRecipient(recipient.description) == recipient, "a recipient reads back")
        }
        // Few changes would get past the checksum, so the input is also given one.
        for prefix in ["age", "age1tag", "AGE-PLUGIN-KEYHOLD-"] {
            let text = Bytes(copying: Bech32.encode(Secret(input), prefix: prefix))
            try check(Bech32.decode(text)?.data == Secret(input), "Bech32 reads back")
            _ = try accepted { try AgeRecipient(text.text) }
            guard let identity = try accepted({ try AgePluginIdentity(text.text) }) else { continue }
            try check(AgePluginIdentity(identity.text) == identity, "an identity reads back")
        }
        return try accepted { try AgeKey.keys(inLines: input) }?.pairs.isEmpty == false || !recipients.isEmpty
    }

    static let agePlugin: FuzzTarget = FuzzTarget(name: "age-plugin", seeds: ageConversations) { input in
        var output = Bytes()
        for converse in [AgePlugin.wrapFileKeys, AgePlugin.unwrapFileKeys] {
            let client = AgeClient(input: AgeInput(bytes: input)) { output += $0 }
            let plugin = AgePlugin(client: client) { _ in
                try ageKeys()
            } recipient: { _ in
                try AgeRecipient(ageKeys()[0].publicKey)
            }
            _ = try accepted { try converse(plugin)() }
        }
        return ["-> file-key 0\n", "-> recipient-stanza 0 "].contains { output.firstRange(of: $0.utf8) != nil }
    }

    /// The same in every process, so that saved files stay valid.
    private static func ageKeys() throws -> [PrivateKey] {
        let scalar = Bytes(repeating: 7, count: 32)
        // SEC1, with no public half.
        let curveKey =
            (Bytes(hex: "30310201010420".utf8) ?? []) + scalar + (Bytes(hex: "a00a06082a8648ce3d030107".utf8) ?? [])
        return try [.x25519, .ed25519].map { try PrivateKey(rawRepresentation: scalar, family: $0) }
            + [PrivateKey(importing: curveKey)]
    }

    private static func binaryAgeFiles() throws -> [Bytes] { try ageFiles(armored: false) }
    private static func armoredAgeFiles() throws -> [Bytes] { try ageFiles(armored: true) }

    private static func ageFiles(armored: Bool) throws -> [Bytes] {
        try ageKeys().map { Bytes(try Age.encrypt("notes".bytes, to: [AgeRecipient($0.publicKey)], armored: armored)) }
    }

    private static func ageKeyTexts() throws -> [Bytes] {
        let keys = try ageKeys() + [PrivateKey(type: .rsa2048)]
        let lines = try keys.map { try AgeRecipient($0.publicKey).description }
        return try lines.map(\.bytes)
            + ["# all\r\n\(lines[0]),\(lines[2])\r\n".wideBytes, Bytes(copying: keys[0].export(as: .age))]
    }

    private static func ageConversations() throws -> [Bytes] {
        let fileKey = Bytes(repeating: 1, count: AgeWrapping.fileKeySize)
        return try ageKeys().flatMap { key -> [Bytes] in
            let recipient = try AgeRecipient(key.publicKey)
            let stanza = try recipient.stanza(wrapping: Secret(fileKey))
            let identity = AgePluginIdentity(key: "a", accessGroup: "b", versions: [key.publicKey])
            let requests = [
                AgeStanza(type: "wrap-file-key", body: fileKey),
                AgeStanza(
                    type: "recipient-stanza", arguments: ["0", stanza.type] + stanza.arguments, body: stanza.body),
            ]
            return requests.map { request in
                [AgeStanza(type: "add-identity", arguments: [identity.text]), request].flatMap(\.encoded)
                    + "-> done\n\n-> ok\n\n".bytes
            }
        }
    }
}
