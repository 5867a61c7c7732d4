import KeyholdFormats

/// A key that has been chosen for the daemon's SSH agent.
package struct SSHChoice: Sendable {
    package let accessGroup: String
    package let name: String
    /// `nil` for whichever version is current.
    package let version: Int?
    /// Ties the name to the key that had it, as a grant does, so that a new key of that name is not served unasked.
    let lineage: Bytes
    package var certificates: [SSHCertificateBlob]

    /// `NAME` or `NAME@VERSION`.
    package var spelling: String { name + (version.map { "@\($0)" } ?? "") }

    /// The key that has the name now, whether or not it is the one that was chosen.
    package func namesake(in keychain: Keychain) throws -> PrivateKey? {
        try keychain.confined(to: [accessGroup]).first(.privateKeys.named(spelling))
    }

    package func covers(_ key: PrivateKey) -> Bool { lineage == key.attributes.fields.lineage }

    /// By bytes, as the store compares names.
    package func hasName(_ name: String, in group: String) -> Bool {
        self.name.utf8.elementsEqual(name.utf8) && accessGroup.utf8.elementsEqual(group.utf8)
    }
}

extension SSHChoice {
    package init(_ key: PrivateKey, followsRotation: Bool) {
        self.init(
            accessGroup: key.attributes.accessGroup ?? Keychain.defaultAccessGroup, name: key.name ?? "",
            version: followsRotation ? nil : key.attributes.version, lineage: key.attributes.fields.lineage,
            certificates: [])
    }
}

extension [SSHChoice] {
    /// Those of every choice count, so that `NAME@1` has the certificates that were added to `NAME` before a rotation.
    package func certificates(for key: PrivateKey) -> [SSHCertificateBlob] {
        var seen: Set<Bytes> = []
        return flatMap(\.certificates).filter { $0.key == key.publicKey && seen.insert($0.bytes).inserted }
    }
}
