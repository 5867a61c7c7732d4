import FoundationEssentials

extension PrivateKey {
    /// Signs `message` as `ssh-keygen -Y sign` does (SSHSIG), and returns the armored text.
    ///
    /// The namespace keeps a signature for one purpose from serving another: `git` for git, and `file` by custom.
    public func sshSignature(for message: some DataProtocol, namespace: String) throws -> String {
        try sshSignature(namespace: namespace) { update in
            for region in message.regions { try region.withUnsafeBytes(update) }
        }
    }

    /// Signs `message` as `ssh-keygen -Y sign` does.
    public func sshSignature(for message: some DataProtocol & Sendable, namespace: String) async throws -> String {
        try await lane.run { try sshSignature(for: message, namespace: namespace) }
    }

    /// Signs a file of any size as `ssh-keygen -Y sign` does, in constant memory.
    public func sshSignature(forFileAt path: String, namespace: String) throws -> String {
        try sshSignature(namespace: namespace, reading: OpenFile(path: path).forEachChunk)
    }

    /// Signs a file of any size as `ssh-keygen -Y sign` does.
    public func sshSignature(forFileAt path: String, namespace: String) async throws -> String {
        try await slowLane.run { try sshSignature(forFileAt: path, namespace: namespace) }
    }

    package func sshSignature(namespace: String, reading feed: ((UnsafeRawBufferPointer) throws -> Void) throws -> Void)
        throws -> String
    {
        guard !namespace.isEmpty, !namespace.utf8.contains(0) else {
            throw KeychainError(
                .invalidInput, "the namespace is empty or holds a NUL", nextStep: "give one, such as file")
        }
        let signer = Bytes.sshString(try OpenSSHKey.blob(of: publicKey.material))
        let scope = [namespace, "", "sha512"].flatMap { Bytes.sshString($0) }
        let digest = try HashAlgorithm.sha512.digest(streaming: feed)
        let signature = try sshSignatureBlob(
            for: SSHSignature.message(namespace: namespace.utf8, hashName: "sha512", digest: digest))
        let blob = [SSHSignature.magic, Bytes(bigEndian: UInt32(1)), signer, scope, Bytes.sshString(signature)].joined()
        return PEMBlock.encode(Secret(Bytes(blob)), label: "SSH SIGNATURE").revealString() ?? ""
    }

    func sshSignatureBlob(for message: Bytes, rsaHash: HashAlgorithm = .sha512) throws -> Bytes {
        try OpenSSHKey.signature(for: publicKey.material.type, rsaHash: rsaHash) { Bytes(try sign(message, using: $0)) }
    }
}

extension PublicKey {
    /// The fingerprint that OpenSSH shows.
    public var sshFingerprint: String {
        get throws {
            let digest = try HashAlgorithm.sha256.digest(of: OpenSSHKey.blob(of: material))
            return "SHA256:" + Data(digest).base64EncodedString().dropLast()
        }
    }
}
