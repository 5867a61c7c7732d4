internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// A private key on a token. Its ID is only a hint: the key is the one that answers to `publicKey`.
package struct TokenKey: Sendable, PrivateKeyPrimitives {
    package let token: Token
    package let id: Bytes
    package let publicKey: KeyMaterial
    package let presence: TokenPresence
    /// The PIN for this use, when the key needs one each time.
    package var credential: Credential?

    package init(token: Token, id: Bytes, publicKey: KeyMaterial, presence: TokenPresence) {
        self.token = token
        self.id = id
        self.publicKey = publicKey
        self.presence = presence
    }

    package func sign(_ input: Bytes, with primitive: SignaturePrimitive) throws -> Bytes {
        try withHandle { session, handle, isProven in
            let signature = try sign(input, with: primitive, handle: handle, on: session)
            return try isProven || publicKey.isValid(signature, for: input, with: primitive) ? signature : nil
        }
    }

    package func decrypt(_ ciphertext: Bytes, padding: EncryptionPadding) throws -> Secret? {
        do {
            return try withHandle { session, handle, isProven -> Secret?? in
                guard try isProven || matchesByAttributes(handle, on: session) else { return .none }
                return .some(try decrypt(ciphertext, padding: padding, handle: handle, on: session))
            }
        } catch is RejectedCiphertext {
            return nil
        }
    }

    package func sharedSecret(with peer: KeyMaterial) throws -> Secret {
        try token.derivation.holding {
            // PKCS#11 has no PIN step for a derivation. A PIV card that wants one takes a login just before it.
            if presence.needsPIN, token.info.profile.usesPIVSlots { token.disconnect() }
            return try withHandle { session, handle, isProven in
                let isSpared = presence != .none && token.info.profile.usesPIVSlots
                guard
                    try isProven
                        || (isSpared ? matchesByAttributes(handle, on: session) : agreesCorrectly(handle, on: session))
                else { return nil }
                return try session.sharedSecret(of: handle, with: peer)
            }
        }
    }

    /// Runs `work` with the key's handle. Unless told that the handle is proven, `work` checks it, and gives `nil` if
    /// it belongs to another key.
    func withHandle<Result>(_ work: (TokenSession, CK_OBJECT_HANDLE, _ isProven: Bool) throws -> Result?) throws
        -> Result
    {
        try token.withSession(presence.needsPerson ? .once : .harmless) { session, connection in
            if let handle = connection.handles.withLock({ $0[publicKey] }) {
                do {
                    if let result = try work(session, handle, !connection.profile.handlesCanChangeKey) { return result }
                } catch let error as KeychainError
                    where error.hasStatus(CKR_OBJECT_HANDLE_INVALID, CKR_KEY_HANDLE_INVALID)
                {
                    // Handles lapse with a logout, and on some tokens with time.
                }
                connection.forgetHandle(of: publicKey)
            }
            for handle in try session.objects(CKO_PRIVATE_KEY, withID: id) {
                guard let result = try work(session, handle, false) else { continue }
                connection.handles.withLock { $0[publicKey] = handle }
                return result
            }
            throw KeychainError(
                .itemNotFound, "the token \(token.info.label.quoted) no longer holds this key",
                nextStep: "it was deleted or replaced; run `keyhold token show` to see what the token holds")
        }
    }

    func sign(_ input: Bytes, with primitive: SignaturePrimitive, handle: CK_OBJECT_HANDLE, on session: TokenSession)
        throws -> Bytes
    {
        let mechanism: Mechanism =
            switch primitive {
            case .ecdsa, .ed25519: .plain(CKM_ECDSA)
            case .rsaRaw: .plain(CKM_RSA_X_509)
            case .rsaPKCS1: .plain(CKM_RSA_PKCS)
            case .rsaPSS(let hash): .pss(hash)
            }
        let output = try session.sign(input, with: handle, mechanism) { try authenticate(on: session) }
        let parts = primitive == .ecdsa ? 2 : 1
        let width = publicKey.type.byteCount
        if output.count == parts * width { return output }
        // Some tokens drop leading zeros.
        let halves = parts == 2 ? [output.prefix(output.count / 2), output.dropFirst(output.count / 2)] : [output[...]]
        return halves.flatMap { Bytes($0).leftPadded(to: width) ?? [] }
    }

    func agreesCorrectly(_ handle: CK_OBJECT_HANDLE, on session: TokenSession) throws -> Bool {
        let peer = try KeyMaterial.generate(publicKey.type)
        return try session.sharedSecret(of: handle, with: peer) == peer.sharedSecret(with: publicKey)
    }

    /// Whether the token says that `handle` is this key, for when using it is no proof or would need a person.
    func matchesByAttributes(_ handle: CK_OBJECT_HANDLE, on session: TokenSession) throws -> Bool {
        let label = try session.bytes(CKA_LABEL, of: handle) ?? []
        let claimed = try session.publicKey(of: handle) ?? PublicHalves(on: session, id: id).key(id: id, label: label)
        return claimed?.publicBytes == publicKey.publicBytes
    }

    private func authenticate(on session: TokenSession) throws {
        if presence.needsPIN, let credential { try token.authenticateUse(on: session, with: credential) }
    }

    private func decrypt(
        _ ciphertext: Bytes, padding: EncryptionPadding, handle: CK_OBJECT_HANDLE, on session: TokenSession
    ) throws -> Secret? {
        var performed = padding
        switch padding {
        case .raw: try session.startDecrypting(with: handle, .plain(CKM_RSA_X_509))
        case .pkcs1: try session.startDecrypting(with: handle, .plain(CKM_RSA_PKCS))
        case .oaep(let hash):
            do {
                try session.startDecrypting(with: handle, .oaep(hash))
            } catch let error as KeychainError where error.code == .unsupported || error.hasStatus(CKR_ARGUMENTS_BAD) {
                // SoftHSM has OAEP only with SHA-1, so OpenSSL removes the padding from the raw result.
                try session.startDecrypting(with: handle, .plain(CKM_RSA_X_509))
                performed = .raw
            }
        }
        try authenticate(on: session)
        do {
            let output = try session.finishDecrypting(ciphertext)
            guard performed == .raw else { return output }
            let block = output.leftPadded(to: publicKey.type.byteCount)
            guard case .oaep(let hash) = padding else { return block }
            return KeyMaterial.removingOAEP(from: block, hash: hash)
        } catch let error as KeychainError
            where error.code == .tokenFailed && !error.hasStatus(CKR_OBJECT_HANDLE_INVALID, CKR_KEY_HANDLE_INVALID)
        {
            // Tokens report bad padding with many codes, and telling them apart would make an oracle.
            _ = try session.isLoggedIn()
            throw RejectedCiphertext()
        }
    }
}

/// Thrown through the pool so that it drops the session, on which a TPM leaves the failed operation active.
private struct RejectedCiphertext: Error {}
