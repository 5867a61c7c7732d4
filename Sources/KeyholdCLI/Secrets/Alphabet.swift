import Keyhold

/// The characters that a random secret is made of.
struct Alphabet {
    /// The default comes first.
    static let named: [(name: String, characters: String)] = [
        ("alphanumeric", "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"),
        ("printable", String(decoding: Bytes(UInt8(ascii: "!")...UInt8(ascii: "~")), as: UTF8.self)),
        ("hex", "0123456789abcdef"), ("digits", "0123456789"),
    ]

    private let characters: [Secret]

    var count: Int { characters.count }

    /// A character counts once however often it is given, or it would be chosen more often than the others.
    init?(_ text: String) {
        characters = Set(text).map { Secret(String($0)) }
        guard (2...256).contains(characters.count) else { return nil }
    }

    func randomText(length: Int) throws -> Secret {
        // The bytes past the last whole multiple would favour the first characters, so they are passed over.
        let limit = 256 - 256 % count
        var chosen: [Secret] = []
        while chosen.count < length {
            try Randomness.secret(count: length - chosen.count).withUnsafeBytes { bytes in
                for byte in bytes where Int(byte) < limit { chosen.append(characters[Int(byte) % count]) }
            }
        }
        return Secret(joining: chosen)
    }
}
