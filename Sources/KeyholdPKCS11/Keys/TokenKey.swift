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
    /// Set when the caller would notice a secret from the wrong key, as ECIES does. That spares an agreement on trial.
    package var isResultChecked: Bool = false
    /// What to say if the token turns out not to hold the key, where the caller knows why it may not.
    package var absence: KeychainError?
    /// Set for a key that the token does not hold, and unwraps to use.
    package var wrapped: WrappedForm?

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
            return try decryptOrThrow(ciphertext, padding: padding)
        } catch is RejectedCiphertext {
            return nil
        }
    }

    package func sharedSecret(with peer: KeyMaterial) throws -> Secret {
        // A token answers a peer of low order with a general error at best, and OpenSSL names the cause.
        if !canBeChallenged { _ = try KeyMaterial.generate(publicKey.type).sharedSecret(with: peer) }
        return try token.derivation.holding {
            try withHandle { session, connection in
                if wrapped == nil { try token.provisioner.authenticateAgreement(with: self, on: session, connection) }
            } work: { session, handle, isProven in
                // A token guards only signatures with a PIN, so one comes first.
                if wrapped != nil, presence.needsPIN, try !signsCorrectly(as: handle, on: session) { return nil }
                // A person's PIN or touch is good for one agreement only.
                let skipsTrial = isResultChecked || presence.needsPerson
                guard
                    try isProven
                        || (skipsTrial
                            ? matchesByAttributes(handle, on: session) : agreesCorrectly(as: handle, on: session))
                else { return nil }
                return try session.sharedSecret(of: handle, with: peer)
            }
        }
    }

    /// Signs something random and checks the result, which proves that the key is there and its guards were passed.
    package func signChallenge() throws {
        _ = try withHandle { session, handle, _ in try signsCorrectly(as: handle, on: session) ? true : nil }
    }

    /// Fails now for whatever would make ``destroy(managementKey:)`` fail, while nothing has been changed yet.
    package func checkDestructible(isAdopted: Bool = false, managementKey: () throws -> Secret) throws {
        try token.provisioner.checkDestructible(self, isAdopted: isAdopted, managementKey: managementKey)
    }

    /// Destroys the key, once it has been matched to its public key. A key that is gone already is no error.
    ///
    /// - Returns: The public key of the filler that took its place, on a token that has no other way to delete.
    @discardableResult package func destroy(managementKey: () throws -> Secret) throws -> KeyMaterial? {
        try token.provisioner.destroy(self, managementKey: managementKey)
    }

    /// The token's statement that it made the key, and the certificate of the key that signed it.
    package func attestation() throws -> (statement: PIVAttestation, issuer: CertificateContents) {
        try token.provisioner.attestation(of: self)
    }

    var canBeChallenged: Bool { (try? publicKey.type.onToken.signatures.isEmpty) == false }

    var missing: KeychainError {
        absence ?? wrapped.map { _ in .wrappingKeyMissing(from: token.info) }
            ?? KeychainError(
                .itemNotFound, "the token \(token.info.label.quoted) no longer holds this key",
                nextStep: "it was deleted or replaced; run `keyhold token show` to see what the token holds")
    }

    /// Whether the key makes a right signature of this kind. A token may fix each key to one hash, so several are tried.
    func signsCorrectly(with primitive: SignaturePrimitive) throws -> Bool {
        try firstNotRefused(of: challenges(for: primitive)) { input in
            try publicKey.isValid(sign(input, with: primitive), for: input, with: primitive)
        }
    }

    /// Whether `handle` makes a right signature of any kind, and so is this key.
    func signsCorrectly(as handle: CK_OBJECT_HANDLE, on session: TokenSession) throws -> Bool {
        let choices = try publicKey.type.onToken.signatures.flatMap { primitive in
            try challenges(for: primitive).map { (primitive, $0) }
        }
        return try firstNotRefused(of: choices) { primitive, input in
            try publicKey.isValid(
                sign(input, with: primitive, handle: handle, on: session), for: input, with: primitive)
        }
    }

    /// Whether the token says that `handle` is this key, for when using it is no proof or would need a person.
    func matchesByAttributes(_ handle: CK_OBJECT_HANDLE, on session: TokenSession) throws -> Bool {
        let label = try session.bytes(CKA_LABEL, of: handle) ?? []
        return try (session.publicKey(of: handle) ?? PublicHalves(on: session, id: id).key(id: id, label: label))
            == publicKey
    }

    func decryptOrThrow(_ ciphertext: Bytes, padding: EncryptionPadding) throws -> Secret? {
        try withHandle { session, handle, isProven -> Secret?? in
            guard try isProven || matchesByAttributes(handle, on: session) else { return .none }
            return .some(try decrypt(ciphertext, padding: padding, handle: handle, on: session))
        }
    }

    /// Runs `work` with the key's handle. Unless told that the handle is proven, `work` checks it, and gives `nil` if
    /// it belongs to another key.
    @inline(__always) private func withHandle<Result>(
        after prepare: (TokenSession, TokenConnection) throws -> Void = { _, _ in },
        work: (TokenSession, CK_OBJECT_HANDLE, _ isProven: Bool) throws -> Result?
    ) throws -> Result {
        do {
            let result = try token.searching(presence.needsPerson ? .once : .harmless) {
                session, connection -> Result? in
                try prepare(session, connection)
                if let wrapped {
                    // The wrapped form was sealed together with the public key, and the token notices any damage to it.
                    return try session.unwrappedKeys.using(self, from: wrapped) { try work(session, $0, true) }
                }
                if let handle = connection.handles.withLock({ $0[publicKey] }) {
                    do {
                        if let result = try work(session, handle, !connection.profile.handlesCanChangeKey) {
                            return result
                        }
                    } catch let error as KeychainError where error.isAboutHandle {
                        // Handles lapse with a logout, and on some tokens with time.
                    }
                    connection.forgetHandle(of: publicKey)
                }
                func attempt(_ handle: CK_OBJECT_HANDLE) throws -> Result? {
                    do {
                        guard let result = try work(session, handle, false) else { return nil }
                        connection.handles.withLock { $0[publicKey] = handle }
                        return result
                    } catch let error as KeychainError where error.isAboutHandle {
                        // A module that remembers its keys goes on listing one that another process has destroyed.
                        return nil
                    }
                }
                let likely = try connection.shortlist?.object(CKO_PRIVATE_KEY, withID: id, on: session)
                if let likely, let result = try attempt(likely) { return result }
                for handle in try session.objects(CKO_PRIVATE_KEY, withID: id) where handle != likely {
                    if let result = try attempt(handle) { return result }
                }
                return nil
            }
            guard let result else {
                try token.requireEveryKeyVisible()
                throw missing
            }
            return result
        } catch let error as KeychainError
            where error.hasStatus(CKR_USER_NOT_LOGGED_IN) && token.info.profile.usesPIVSlots
        {
            throw error.concerning("the key got no touch in time, or needs the PIN at each use")
                .recoded(as: error.code, nextStep: "try again, and touch the token if it blinks")
        }
    }

    private func firstNotRefused<Choice>(of choices: [Choice], _ attempt: (Choice) throws -> Bool) throws -> Bool {
        var refusal: KeychainError?
        for choice in choices {
            do {
                return try attempt(choice)
            } catch let error as KeychainError
                where error.isAboutInput || error.code == .unsupported
                || error.hasStatus(CKR_KEY_FUNCTION_NOT_PERMITTED)
            {
                refusal = refusal ?? error
            }
        }
        if let refusal { throw refusal }
        return false
    }

    /// Inputs of the lengths that real signatures have.
    private func challenges(for primitive: SignaturePrimitive) throws -> [Bytes] {
        switch primitive {
        case .rsaPKCS1:
            try [HashAlgorithm.sha256, .sha512, .sha384].map {
                try $0.digestInfoPrefix + Randomness.bytes(count: $0.digestSize)
            }
        case .rsaPSS(let hash): [try Randomness.bytes(count: hash.digestSize)]
        case .rsaRaw: [try [0] + Randomness.bytes(count: publicKey.type.byteCount - 1)]
        case .ecdsa, .ed25519: [try Randomness.bytes(count: min(publicKey.type.byteCount, 64))]
        }
    }

    private func sign(
        _ input: Bytes, with primitive: SignaturePrimitive, handle: CK_OBJECT_HANDLE, on session: TokenSession
    ) throws -> Bytes {
        let mechanism: Mechanism =
            switch primitive {
            case .ecdsa: .ecdsa
            case .ed25519: .plain(CKM_EDDSA)
            case .rsaRaw: .plain(CKM_RSA_X_509)
            case .rsaPKCS1: .plain(CKM_RSA_PKCS)
            case .rsaPSS(let hash): .pss(hash)
            }
        let output = try session.sign(input, with: handle, mechanism) { try authenticate(on: session) }
        let width = publicKey.type.byteCount
        let isPair = if case .ecdsa = primitive { true } else { false }
        guard output.count != (isPair ? 2 * width : width), primitive != .ed25519 else { return output }
        // Some tokens drop leading zeros.
        let numbers =
            isPair ? [output.prefix(output.count / 2), output.dropFirst(output.count / 2)] : [output[...]]
        return numbers.flatMap { Bytes($0).leftPadded(to: width) ?? [] }
    }

    private func agreesCorrectly(as handle: CK_OBJECT_HANDLE, on session: TokenSession) throws -> Bool {
        let peer = try KeyMaterial.generate(publicKey.type)
        return try session.sharedSecret(of: handle, with: peer) == peer.sharedSecret(with: publicKey)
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
        let output: Secret
        do {
            output = try session.finishDecrypting(ciphertext)
        } catch let error as KeychainError where error.code == .tokenFailed && !error.isAboutHandle {
            // Tokens report bad padding with many codes, and telling them apart would make an oracle.
            _ = try session.isLoggedIn()
            throw RejectedCiphertext(cause: error)
        }
        guard performed == .raw else { return output }
        let block = output.leftPadded(to: publicKey.type.byteCount)
        guard case .oaep(let hash) = padding else { return block }
        return KeyMaterial.removingOAEP(from: block, hash: hash)
    }
}

/// Thrown through the pool so that it drops the session, on which a TPM leaves the failed operation active.
struct RejectedCiphertext: Error {
    let cause: KeychainError
}
