import KeyholdBase

/// How an age file's key is wrapped for one public key: as a *share*, which is the sender's one-time public key, and
/// a *body*.
///
/// The whole unwrapping is one use of the private key, and gives nothing but a file key. So a daemon's client gains
/// neither raw RSA, nor a key agreement with a key that is not for that.
package struct AgeWrapping: Sendable {
    /// Each is named as the type of its stanza.
    package enum Kind: String, CaseIterable, Sendable {
        case x25519 = "X25519"
        case p256 = "p256tag"
        case ed25519 = "ssh-ed25519"
        case rsa = "ssh-rsa"

        package init?(_ type: KeyType) {
            switch type.family {
            case .x25519: self = .x25519
            case .ellipticCurve where type == .p256: self = .p256
            case .ed25519: self = .ed25519
            case .rsa: self = .rsa
            default: return nil
            }
        }

        /// The use that a key must have. An Ed25519 key has no other than signing.
        package var use: KeyOperation {
            switch self {
            case .x25519: .keyAgreement
            case .ed25519: .sign
            case .p256, .rsa: .decrypt
            }
        }

        fileprivate var label: String { "age-encryption.org/\(self == .p256 ? "" : "v1/")\(rawValue)" }
    }

    package static let fileKeySize: Int = 16
    package static let tagSize: Int = 4
    package static let recipientLimit: Int = 1024

    package let kind: Kind
    private let key: KeyMaterial

    package init(_ key: KeyMaterial) throws {
        guard let kind = Kind(key.type) else {
            throw KeychainError(
                .unsupported, "age has no recipients for \(key.type) keys",
                nextStep: "use a P-256, X25519, Ed25519 or RSA key")
        }
        (self.kind, self.key) = (kind, key)
    }

    package var shareSize: Int { kind == .rsa ? 0 : key.publicBytes.count }
    package var bodySize: Int { kind == .rsa ? key.type.byteCount : Self.fileKeySize + ChaChaPoly.tagSize }

    /// What shows, without the private key, that a stanza is for this key. X25519 has none.
    package func tag(for share: Bytes) throws -> Bytes? {
        func shortHash(of bytes: Bytes) throws -> Bytes {
            Bytes(try HashAlgorithm.sha256.digest(of: bytes).prefix(Self.tagSize))
        }
        switch kind {
        case .x25519: return nil
        case .ed25519, .rsa: return try shortHash(of: OpenSSHKey.blob(of: key))
        case .p256:
            let message = try share + shortHash(of: AgeKey.compressedPoint(of: key))
            return Bytes(try KeyedHash(key: Secret(kind.label)).hash(of: message).prefix(Self.tagSize))
        }
    }

    /// False for a share that is off its curve or of low order.
    package func accepts(share: Bytes) -> Bool {
        kind == .rsa || (try? KeyMaterial.generate(curve).sharedSecret(with: sender(share))) != nil
    }

    package func wrap(_ fileKey: Secret) throws -> (share: Bytes, body: Bytes) {
        guard kind != .rsa else {
            let block = try key.addingOAEP(to: fileKey, hash: .sha256, label: Bytes(kind.label.utf8))
            return ([], try key.encrypt(block, padding: .raw))
        }
        let (sender, recipient) = try (KeyMaterial.generate(curve), agreeingKey())
        let (cipher, nonce) = try cipher(sender.sharedSecret(with: recipient), sender: sender, recipient: recipient)
        return (sender.publicBytes, try cipher.seal(fileKey, nonce: nonce))
    }

    /// The file key in the first of `candidates` that opens. Each is a share followed by a body.
    func unwrap(_ candidates: Bytes, by privateKey: some PrivateKeyPrimitives) throws -> Secret? {
        let size = shareSize + bodySize
        guard candidates.count.isMultiple(of: size) else { return nil }
        // Where tags pick the candidates, a sound file has one, and many would only keep the token busy.
        let limit = kind == .x25519 ? Self.recipientLimit : 4
        for start in stride(from: 0, to: candidates.count, by: size).prefix(limit) {
            try CallControl.checkpoint()
            let candidate = candidates[start..<start + size]
            let fileKey = try unwrap(
                share: Bytes(candidate.prefix(shareSize)), body: Bytes(candidate.suffix(bodySize)), by: privateKey)
            if let fileKey, fileKey.count == Self.fileKeySize { return fileKey }
        }
        return nil
    }

    private func unwrap(share: Bytes, body: Bytes, by privateKey: some PrivateKeyPrimitives) throws -> Secret? {
        guard kind != .rsa else {
            // Few tokens take a label, so OpenSSL removes the padding from the raw result.
            guard try key.isBelowModulus(body), let block = try privateKey.decrypt(body, padding: .raw) else {
                return nil
            }
            return KeyMaterial.removingOAEP(from: block, hash: .sha256, label: Bytes(kind.label.utf8))
        }
        // Reading the point checks that it is on the curve, before any token sees it.
        guard let sender = try? sender(share) else { return nil }
        let agreed: Secret
        if kind == .ed25519 {
            // No token lends an Ed25519 key to X25519.
            guard let pair = privateKey as? KeyMaterial else { return nil }
            agreed = try MontgomeryForm.privateKey(of: pair).sharedSecret(with: sender)
        } else {
            agreed = try privateKey.sharedSecret(with: sender)
        }
        let (cipher, nonce) = try cipher(agreed, sender: sender, recipient: agreeingKey())
        return try cipher.open(body, nonce: nonce)
    }

    private var curve: KeyType { kind == .p256 ? .p256 : .x25519 }

    private func sender(_ share: Bytes) throws -> KeyMaterial { try .publicKey(share, family: curve.family) }

    private func agreeingKey() throws -> KeyMaterial { try kind == .ed25519 ? MontgomeryForm.publicKey(of: key) : key }

    private func cipher(_ agreed: Secret, sender: KeyMaterial, recipient: KeyMaterial) throws -> (ChaChaPoly, Bytes) {
        guard kind != .p256 else {
            let (secret, nonce) = try HybridKeySchedule.keyAndNonce(
                agreed: agreed, sender: sender.publicBytes, recipient: recipient.publicBytes, info: kind.label)
            return (try ChaChaPoly(key: secret), nonce)
        }
        let secret = try KeyDerivation.hkdf(
            kind == .ed25519 ? tweaked(agreed) : agreed, salt: sender.publicBytes + recipient.publicBytes,
            info: kind.label)
        return (try ChaChaPoly(key: secret), Bytes(repeating: 0, count: ChaChaPoly.nonceSize))
    }

    /// Binds the secret to the SSH key, by multiplying it with a number that is derived from that.
    private func tweaked(_ agreed: Secret) throws -> Secret {
        // This is HKDF of an empty secret, which OpenSSL's HKDF refuses.
        let extracted = try KeyedHash(key: Secret(OpenSSHKey.blob(of: key))).key(from: [])
        let tweak = try KeyedHash(key: extracted).key(from: Bytes(kind.label.utf8) + [1])
        var point = Bytes(copying: agreed)
        defer { point.wipe() }
        return try KeyMaterial.privateKey(tweak, family: .x25519).sharedSecret(with: .publicKey(point, family: .x25519))
    }
}

extension KeyAlgorithm {
    /// Takes the file key out of an age file's stanzas. It is none of Apple's, and so is not in ``allCases``.
    package static let age: KeyAlgorithm = KeyAlgorithm(.age)
}
