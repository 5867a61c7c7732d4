/// What age hands to `age-plugin-keyhold` to say which key to use. It names the key, and holds no secret.
package struct AgePluginIdentity: Equatable {
    private static let prefix: String = "AGE-PLUGIN-KEYHOLD-"
    private static let version: UInt8 = 1
    /// Their order gives their bits in the identity.
    private static let allKinds: [AgeWrapping.Kind] = [.x25519, .p256, .ed25519, .rsa]

    /// A name, `NAME@VERSION` or a URI. `nil` stands for every key, as `age -j keyhold` asks.
    package let key: String?
    package let accessGroup: String?
    /// The stanzas that the key's versions open. For a file with none of them, no PIN need be asked.
    let kinds: Set<AgeWrapping.Kind>

    package init(key: String, accessGroup: String?, versions: [PublicKey]) {
        (self.key, self.accessGroup) = (key, accessGroup)
        kinds = Set(versions.compactMap { AgeWrapping.Kind($0.material.type) })
    }

    init(_ text: String) throws {
        let unreadable = KeychainError(
            .invalidInput, "the identity is damaged, or is from a newer Keyhold",
            nextStep: "print it again with `keyhold age identity NAME`")
        guard let (prefix, data) = Bech32.decode(text.utf8), prefix == Self.prefix.lowercased() else {
            throw unreadable
        }
        let bytes = Bytes(copying: data)
        guard !bytes.isEmpty else {
            (key, accessGroup, kinds) = (nil, nil, Set(Self.allKinds))
            return
        }
        let texts = bytes.dropFirst(2).split(separator: 0, omittingEmptySubsequences: false).map {
            String(validating: $0, as: UTF8.self)
        }
        guard bytes[0] == Self.version, texts.count == 2, let group = texts[0], let name = texts[1], !name.isEmpty
        else { throw unreadable }
        (key, accessGroup) = (name, group.isEmpty ? nil : group)
        kinds = Set(Self.allKinds.enumerated().filter { (bytes[1] >> $0.offset) & 1 == 1 }.map(\.element))
    }

    package var text: String {
        let bits = Self.allKinds.enumerated().reduce(UInt8(0)) { kinds.contains($1.element) ? $0 | 1 << $1.offset : $0 }
        let data: Bytes = key.map { [Self.version, bits] + "\(accessGroup ?? "")\0\($0)".utf8 } ?? []
        return Bech32.encode(Secret(data), prefix: Self.prefix).revealString() ?? ""
    }
}
