import FoundationEssentials

extension PrivateKey {
    /// The public key as gpg, apt and rpm import it, with a user ID that this key signs.
    ///
    /// The user ID is by custom `Name <address>`. It is no part of the fingerprint or of any other signature.
    public func openPGPPublicKey(userID: String, encoding: OpenPGPEncoding = .armored) throws -> Data {
        try OpenPGPSigner(self).publicKey(userID: userID, encoding: encoding)
    }

    /// The public key as gpg, apt and rpm import it, with a user ID that this key signs.
    public func openPGPPublicKey(userID: String, encoding: OpenPGPEncoding = .armored) async throws -> Data {
        try await lane.run { try openPGPPublicKey(userID: userID, encoding: encoding) }
    }

    /// A detached OpenPGP signature of `message`, as `gpg --detach-sign` makes it.
    public func openPGPSignature(for message: some DataProtocol, encoding: OpenPGPEncoding = .armored) throws -> Data {
        try OpenPGPSigner(self).detachedSignature(encoding: encoding) { update in
            for region in message.regions { try region.withUnsafeBytes(update) }
        }
    }

    /// A detached OpenPGP signature of `message`.
    public func openPGPSignature(for message: some DataProtocol & Sendable, encoding: OpenPGPEncoding = .armored)
        async throws -> Data
    {
        try await lane.run { try openPGPSignature(for: message, encoding: encoding) }
    }

    /// A detached OpenPGP signature of a file of any size, made in constant memory with every type of key.
    public func openPGPSignature(forFileAt path: String, encoding: OpenPGPEncoding = .armored) throws -> Data {
        try OpenPGPSigner(self).detachedSignature(encoding: encoding, reading: OpenFile(path: path).forEachChunk)
    }

    /// A detached OpenPGP signature of a file of any size.
    public func openPGPSignature(forFileAt path: String, encoding: OpenPGPEncoding = .armored) async throws -> Data {
        try await slowLane.run { try openPGPSignature(forFileAt: path, encoding: encoding) }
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
