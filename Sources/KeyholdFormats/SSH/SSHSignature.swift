import FoundationEssentials

/// A signature as `ssh-keygen -Y sign` makes it (OpenSSH's `PROTOCOL.sshsig`).
package struct SSHSignature {
    static let magic: Bytes = Bytes("SSHSIG".utf8)

    /// What the signature is for. Whoever verifies it must compare this.
    package let namespace: Bytes
    private let signer: Bytes
    private let hashName: String
    private let algorithmName: String
    private let signature: Bytes

    /// `nil` if `blob` is not meant as one.
    package init?(_ blob: Bytes) throws {
        var reader = ByteReader(blob)
        guard reader.bytes(Self.magic.count) == Self.magic else { return nil }
        let version = reader.integer(UInt32.self) ?? 1
        guard version == 1 else { throw Self.unsupported("version \(version)") }
        // The third field is reserved, and is signed as if it were empty.
        guard let fields = try? (0..<5).map({ _ in try reader.sshString() }), reader.isAtEnd else {
            throw Self.truncated
        }
        var inner = ByteReader(fields[4])
        guard let name = try? inner.sshString(), let signature = try? inner.sshString(),
            inner.isAtEnd || name.starts(with: "sk-".utf8)
        else { throw Self.truncated }
        (signer, namespace, self.signature) = (fields[0], fields[1], signature)
        (hashName, algorithmName) = (String(decoding: fields[3], as: UTF8.self), String(decoding: name, as: UTF8.self))
    }

    /// What the key signs.
    package static func message(namespace: some Collection<UInt8>, hashName: String, digest: Bytes) -> Bytes {
        magic + [Bytes(namespace), [], Bytes(hashName.utf8), digest].flatMap { Bytes.sshString($0) }
    }

    /// Returns the one of `keys` that signed the file, and its algorithm.
    package func verify(contentsOf file: OpenFile, among keys: [PublicKey]) throws -> (PublicKey, KeyAlgorithm) {
        let hashes: [String: HashAlgorithm] = ["sha256": .sha256, "sha512": .sha512]
        guard let hash = hashes[hashName] else { throw Self.unsupported("the hash \(hashName.quoted)") }
        // As a line of a key file, since the signer may be given as a certificate.
        let line = "ssh-signer \(Data(signer).base64EncodedString())"
        guard let material = try OpenSSHKey.publicKeys(inLines: Bytes(line.utf8)).first else { throw Self.truncated }
        guard let key = keys.first(where: { $0.material == material }) else {
            throw KeychainError(
                .verificationFailed, "the signature names another key, \(try PublicKey(material).sshFingerprint)",
                nextStep: "check that the key is the signer's")
        }
        let (algorithm, bare) = try decoded(for: material.type)
        let digest = try hash.digest(streaming: file.forEachChunk)
        try key.verify(
            bare, for: Self.message(namespace: namespace, hashName: hashName, digest: digest), using: algorithm)
        return (key, algorithm)
    }

    private func decoded(for type: KeyType) throws -> (KeyAlgorithm, Bytes) {
        let rsaHashes: [String: HashAlgorithm] = ["rsa-sha2-256": .sha256, "rsa-sha2-512": .sha512]
        if type.family == .rsa, let hash = rsaHashes[algorithmName] {
            return (.rsaPKCS1Signature(hash), signature.leftPadded(to: type.byteCount) ?? [])
        }
        guard type.family != .rsa, try algorithmName == OpenSSHKey.name(of: type) else {
            throw Self.unsupported("the algorithm \(algorithmName.quoted) and a \(type) key")
        }
        let algorithm = try KeyAlgorithm.preferred(for: .verify, with: type)
        guard type.family == .ellipticCurve else { return (algorithm, signature) }
        var reader = ByteReader(signature)
        let numbers = (0..<2).compactMap { _ in try? reader.sshString().leftPadded(to: type.byteCount) }
        guard numbers.count == 2, reader.isAtEnd else { throw Self.truncated }
        return (algorithm, ECDSASignature.der(fromRaw: numbers[0] + numbers[1]))
    }

    private static var truncated: KeychainError {
        KeychainError(.invalidInput, "the SSH signature is truncated or damaged", nextStep: "copy the whole file again")
    }

    private static func unsupported(_ feature: String) -> KeychainError {
        KeychainError(
            .unsupported, "an SSH signature with \(feature) is not read",
            nextStep: "check it with `ssh-keygen -Y verify`")
    }
}
