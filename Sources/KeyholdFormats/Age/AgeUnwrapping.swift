/// Finds an age file's key among its stanzas. A private key is used only if a stanza may be for it, and then once.
struct AgeUnwrapping {
    let stanzas: [AgeStanza]

    /// `nil` if the file is for none of `keys`.
    func fileKey(with keys: [PrivateKey]) throws -> Secret? {
        // One version of a key that is lost or unfit must not stand in the way of the others.
        var obstacle: KeychainError?
        return try TokenListing.shared {
            for key in keys where AgeWrapping.Kind(key.publicKey.material.type) != nil {
                let candidates = try candidates(for: AgeWrapping(key.publicKey.material))
                guard !candidates.isEmpty else { continue }
                do {
                    return try key.decrypt(candidates, using: .age)
                } catch let error as KeychainError where [.itemNotFound, .unsupported].contains(error.code) {
                    obstacle = obstacle ?? error
                } catch let error as KeychainError where error.code == .decryptionFailed {
                    continue
                }
            }
            if let obstacle { throw obstacle }
            return nil
        }
    }

    /// Why `keys` did not open the file.
    func mismatch(with keys: [PrivateKey]) throws -> KeychainError {
        if let first = keys.first, keys.allSatisfy({ AgeWrapping.Kind($0.publicKey.material.type) == nil }) {
            _ = try AgeWrapping(first.publicKey.material)
        }
        let counts = Dictionary(grouping: stanzas) { AgeWrapping.Kind(rawValue: $0.type)?.rawValue ?? "other" }
        let recipients = counts.sorted { $0.key < $1.key }.map { "\($1.count) \($0)" }.joined(separator: ", ")
        return KeychainError(
            .decryptionFailed, "the age file is not encrypted to this key; its recipients are \(recipients)",
            nextStep: "use the key that it was encrypted to, or have it encrypted to this one")
    }

    /// The share and the body of each stanza that may be for the key. Their form is checked before any key is used.
    private func candidates(for wrapping: AgeWrapping) throws -> Bytes {
        let sizes = [wrapping.kind == .x25519 ? 0 : AgeWrapping.tagSize, wrapping.shareSize].filter { $0 > 0 }
        let malformed = KeychainError.malformedAge("a stanza of the type \(wrapping.kind.rawValue) is malformed")
        return try stanzas.filter { $0.type == wrapping.kind.rawValue }.flatMap { stanza -> Bytes in
            let arguments = stanza.arguments.map { Bytes(unpaddedBase64: $0.utf8) ?? [] }
            let fitsBody = stanza.body.count == wrapping.bodySize
            // Another RSA key may be of another size.
            guard arguments.map(\.count) == sizes, fitsBody || wrapping.kind == .rsa else { throw malformed }
            let share = wrapping.shareSize == 0 ? [] : arguments[sizes.count - 1]
            if let tag = try wrapping.tag(for: share), tag != arguments[0] || !fitsBody { return [] }
            guard wrapping.accepts(share: share) else { throw malformed }
            return share + stanza.body
        }
    }
}
