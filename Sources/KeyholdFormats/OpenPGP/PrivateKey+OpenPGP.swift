import FoundationEssentials

extension PrivateKey {
    /// The public key as gpg, apt and rpm import it, with a user ID that this key signs.
    ///
    /// The user ID is by custom `Name <address>`. It is no part of the fingerprint or of any other signature. An
    /// `armored` key is text, as in `.asc` files. Otherwise it is the bare packets, as in `.gpg` keyrings.
    public func openPGPPublicKey(userID: String, armored: Bool = true) throws -> Data {
        try OpenPGPSigner(self).publicKey(userID: userID, encoding: OpenPGPEncoding(armored: armored))
    }

    /// The public key as gpg, apt and rpm import it, with a user ID that this key signs.
    public func openPGPPublicKey(userID: String, armored: Bool = true) async throws -> Data {
        try await lane.run { try openPGPPublicKey(userID: userID, armored: armored) }
    }

    /// A detached OpenPGP signature of `message`, as `gpg --detach-sign` makes it.
    ///
    /// An `armored` signature is text, as in `.asc` files and apt's `Release.gpg`. Otherwise it is the bare packets, as
    /// in `.sig` files and rpm packages.
    public func openPGPSignature(for message: some DataProtocol, armored: Bool = true) throws -> Data {
        try OpenPGPSigner(self).detachedSignature(encoding: OpenPGPEncoding(armored: armored)) { update in
            for region in message.regions { try region.withUnsafeBytes(update) }
        }
    }

    /// A detached OpenPGP signature of `message`.
    public func openPGPSignature(for message: some DataProtocol & Sendable, armored: Bool = true)
        async throws -> Data
    {
        try await lane.run { try openPGPSignature(for: message, armored: armored) }
    }

    /// A detached OpenPGP signature of a file of any size, made in constant memory with every type of key.
    public func openPGPSignature(forFileAt path: String, armored: Bool = true) throws -> Data {
        try OpenPGPSigner(self).detachedSignature(
            encoding: OpenPGPEncoding(armored: armored), reading: OpenFile(path: path).forEachChunk)
    }

    /// A detached OpenPGP signature of a file of any size.
    public func openPGPSignature(forFileAt path: String, armored: Bool = true) async throws -> Data {
        try await slowLane.run { try openPGPSignature(forFileAt: path, armored: armored) }
    }

    /// `text` with its signature below it, as `gpg --clearsign` writes it and apt's `InRelease` has it.
    ///
    /// Each line loses the blanks at its end, which such a signature cannot cover, and ends in a line feed.
    ///
    /// - Throws: `invalidInput` for more than 16 MiB, a line of more than 16 KiB, a NUL, or a carriage return within a line.
    public func openPGPCleartext(signing text: some DataProtocol) throws -> Data {
        try OpenPGPSigner(self).signed(OpenPGPCleartext(Bytes(text.prefix(OpenPGPCleartext.sizeLimit + 1))))
    }

    /// `text` with its signature below it, as `gpg --clearsign` writes it.
    public func openPGPCleartext(signing text: some DataProtocol & Sendable) async throws -> Data {
        try await lane.run { try openPGPCleartext(signing: text) }
    }
}
