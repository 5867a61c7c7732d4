import KeyholdBase

/// Keys as age writes them: recipients, and the identities of `age-keygen`.
package enum AgeKey {
    /// Before 1.3, age knows no `age1tag1…`. It hands a recipient with this prefix to `age-plugin-keyhold`.
    private static let pluginPrefix: String = "age1keyhold"
    private static let secretPrefix: String = "AGE-SECRET-KEY-"

    /// The key as a recipient that age 1.3 knows by itself.
    package static func recipient(of key: KeyMaterial) throws -> String {
        switch try AgeWrapping(key).kind {
        case .x25519: text(of: key.publicBytes, prefix: "age")
        case .p256: text(of: compressedPoint(of: key), prefix: "age1tag")
        case .ed25519, .rsa: try OpenSSHKey.text(of: key)
        }
    }

    /// `nil` unless an older age needs the plug-in to encrypt to the key.
    package static func pluginRecipient(of key: KeyMaterial) -> String? {
        key.type == .p256 ? text(of: compressedPoint(of: key), prefix: pluginPrefix) : nil
    }

    /// Reads a word that starts with `age1`.
    package static func publicKey(ofRecipient word: some Collection<UInt8>) throws -> KeyMaterial {
        guard let (prefix, data) = Bech32.decode(word) else { throw mistyped("recipient") }
        switch (prefix, data.count) {
        case ("age", 32): return try .publicKey(Bytes(copying: data), family: .x25519)
        case ("age1tag", 33), (pluginPrefix, 33): return try .publicKey(Bytes(copying: data), family: .ellipticCurve)
        case ("age", _), ("age1tag", _), (pluginPrefix, _): throw mistyped("recipient")
        default:
            let kind = ["age1pq", "age1tagpq"].contains(prefix) ? "a post-quantum one" : "that of another plug-in"
            throw KeychainError(
                .unsupported, "the age recipient that starts with \(prefix.quoted) is \(kind)",
                nextStep: "encrypt with age itself, or ask its owner for an age1…, age1tag1… or SSH key")
        }
    }

    static func identity(of key: KeyMaterial) throws -> Secret {
        try Bech32.encode(key.privateBytes(), prefix: secretPrefix)
    }

    /// The keys in a file of identities or of recipients, and how many identities are of other kinds.
    package static func keys(inLines text: Bytes) throws -> (
        pairs: [KeyMaterial], recipients: [KeyMaterial], foreign: Int
    ) {
        var found: (pairs: [KeyMaterial], recipients: [KeyMaterial], foreign: Int) = ([], [], 0)
        for line in text.split(whereSeparator: { $0 == 0x0A || $0 == 0x0D }) {
            let content = line.prefix { $0 != UInt8(ascii: "#") }
            // A key may follow the name of a variable, or stand in quotes.
            let words = content.split { $0 <= 0x20 || "=\"',".utf8.contains($0) }
            if words.count == 1, words[0].starts(with: "age1".utf8) {
                found.recipients.append(try publicKey(ofRecipient: words[0]))
            }
            for word in words where word.starts(with: secretPrefix.utf8) || word.starts(with: "AGE-PLUGIN-".utf8) {
                guard word.starts(with: "\(secretPrefix)1".utf8) else {
                    found.foreign += 1
                    continue
                }
                guard let (prefix, data) = Bech32.decode(word), prefix == secretPrefix.lowercased(), data.count == 32
                else { throw mistyped("identity") }
                found.pairs.append(try .privateKey(data, family: .x25519))
            }
        }
        return found
    }

    static func compressedPoint(of key: KeyMaterial) -> Bytes {
        [2 | (key.publicBytes.last ?? 0) & 1] + key.publicBytes.dropFirst().prefix(key.type.byteCount)
    }

    private static func text(of data: Bytes, prefix: String) -> String {
        Bech32.encode(Secret(data), prefix: prefix).revealString() ?? ""
    }

    private static func mistyped(_ noun: String) -> KeychainError {
        KeychainError(.invalidInput, "the age \(noun) is mistyped or cut short", nextStep: "copy it again, whole")
    }
}
