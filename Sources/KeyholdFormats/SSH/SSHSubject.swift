/// A key to be certified. It may be a FIDO authenticator's, which only SSH can use, and so is no ``PublicKey``.
package struct SSHSubject {
    /// The type's name without any suffix.
    private let name: String
    let fields: Bytes

    var certificateName: String { name + OpenSSHKey.certificateSuffix }

    package init(_ key: PublicKey) throws {
        try key.requireCurrentStrength()
        (name, fields) = try (OpenSSHKey.name(of: key.material.type), OpenSSHKey.fields(of: key.material))
    }

    /// `nil` unless the file holds a FIDO key or its certificate (OpenSSH's `PROTOCOL.u2f`).
    package init?(fidoKeyIn file: Secret) throws {
        let blobs = Set(try OpenSSHKey.blobs(inLines: SavedText.utf8(from: Bytes(copying: file))))
        guard let blob = blobs.first(where: { $0.dropFirst(4).starts(with: "sk-".utf8) }) else { return nil }
        guard blobs.count == 1 else {
            throw KeychainError(
                .invalidInput, "the input holds \(blobs.count) different public keys",
                nextStep: "put each in its own file")
        }
        var reader = ByteReader(blob)
        let full = String(decoding: try reader.sshString(), as: UTF8.self)
        if full.hasSuffix(OpenSSHKey.certificateSuffix) { _ = try reader.sshString() }
        name = full.replacing(OpenSSHKey.certificateSuffix, with: "").replacing("@openssh.com", with: "")
        let families: [String: KeyType.Family] = ["sk-ssh-ed25519": .ed25519, "sk-ecdsa-sha2-nistp256": .ellipticCurve]
        guard let family = families[name] else { return nil }
        if family == .ellipticCurve { _ = try reader.sshString() }
        let key = try KeyMaterial.publicKey(reader.sshString(), family: family)
        guard try "sk-" + OpenSSHKey.name(of: key.type) == name else { return nil }
        // The application, usually "ssh:", is part of the key.
        fields = try OpenSSHKey.fields(of: key) + Bytes.sshString(reader.sshString())
    }
}
