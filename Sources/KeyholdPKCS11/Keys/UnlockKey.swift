internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// The token key whose deterministic signature unlocks a store. Keyhold never destroys one.
package struct UnlockKey: Sendable {
    package let token: Token
    package let id: Bytes
    /// Set for an RSA key. An HMAC key has none.
    package let publicKey: KeyMaterial?

    package init(token: Token, id: Bytes, publicKey: KeyMaterial?) {
        self.token = token
        self.id = id
        self.publicKey = publicKey
    }

    /// Makes an HMAC key, or an RSA key where that fails.
    package static func create(on token: Token, pivSlot: UInt8?, managementKey: @escaping () throws -> Secret) throws
        -> UnlockKey
    {
        try requireLogin(on: token)
        let uses = TokenKeyUses(signs: true, decrypts: false, agrees: false)
        var request = KeyPairRequest(
            type: .rsa2048, label: ReservedKey.unlockLabel, uses: uses, managementKey: managementKey)
        request.isIndestructible = true
        request.pivSlot = pivSlot
        do {
            if !token.info.profile.usesPIVSlots {
                let id = try token.newKeyID(for: request, prefix: ReservedKey.unlockLabel + "-")
                if let key = try createHMACKey(on: token, id: id) { return key }
            }
            let made = try token.generate(
                request, id: token.newKeyID(for: request, prefix: ReservedKey.unlockLabel + "-"))
            return try UnlockKey(token: token, id: made.id, publicKey: made.publicKey).vetted()
        } catch let error as KeychainError
            where error.code == .unsupported || error.code == .readOnly || error.isRefusal
        {
            throw error.concerning("the token cannot make an unlock key")
                .recoded(
                    as: error.code,
                    nextStep: "name an HMAC or RSA key that it has with --unlock-key, or add --use-passphrase")
        }
    }

    /// Takes an HMAC or RSA key that is on the token already.
    package static func existing(on token: Token, matching uri: TokenURI) throws -> UnlockKey {
        try requireLogin(on: token)
        let secretIDs = try token.withSession { session, _ in
            let template = Template().with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_ID, uri.values[.id]).with(
                CKA_LABEL, uri.values[.object])
            return try session.findPrivate(template).map { try session.bytes(CKA_ID, of: $0) ?? [] }
        }
        guard secretIDs.count <= 1 else {
            throw KeychainError(
                .ambiguous, "\(secretIDs.count) secret keys match the unlock key's URI",
                nextStep: "add the id of the one that you mean")
        }
        if let id = secretIDs.first, uri[text: .type] != "private" {
            return try UnlockKey(token: token, id: id, publicKey: nil).vetted()
        }
        let (info, publicKey) = try token.onlyKey(matching: uri)
        guard publicKey.type.family == .rsa, publicKey.type.bits >= 2048 else { throw unfit("is \(publicKey.type)") }
        guard info.presence == .none else { throw unfit("needs a PIN or a touch at each use") }
        return try UnlockKey(token: token, id: info.id, publicKey: publicKey).vetted()
    }

    /// The same message always gives the same bytes. `message` is no DigestInfo, so no other protocol would sign it.
    package func signature(of message: Bytes) throws -> Secret {
        var signature: Bytes
        if let publicKey {
            do {
                signature = try TokenKey(token: token, id: id, publicKey: publicKey, presence: .none).sign(
                    message, with: .rsaPKCS1)
            } catch let error as KeychainError where error.code == .itemNotFound {
                throw KeychainError.wrongToken(token.info)
            }
        } else {
            signature = try token.withSession { session, _ in
                try session.sign(message, with: handle(on: session), .plain(CKM_SHA256_HMAC))
            }
        }
        defer { signature.wipe() }
        return Secret(signature)
    }

    /// Whether the token shows the public key before login, so that another token can be told apart without the PIN.
    package func isVisibleWithoutLogin() throws -> Bool {
        try token.withSession { session, _ in
            try session.objects(CKO_PUBLIC_KEY, withID: id).contains { try session.flag(CKA_PRIVATE, of: $0) == false }
        }
    }

    private func handle(on session: TokenSession) throws -> CK_OBJECT_HANDLE {
        guard let handle = try session.objects(publicKey == nil ? CKO_SECRET_KEY : CKO_PRIVATE_KEY, withID: id).first
        else {
            throw KeychainError.wrongToken(token.info)
        }
        return handle
    }

    private static func createHMACKey(on token: Token, id: Bytes) throws -> UnlockKey? {
        let plain = Template().with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_TOKEN, true).with(CKA_PRIVATE, true)
            .with(CKA_SENSITIVE, true).with(CKA_EXTRACTABLE, false).with(CKA_SIGN, true).with(CKA_VALUE_LEN, number: 32)
            .with(CKA_ID, id).with(CKA_LABEL, Bytes(ReservedKey.unlockLabel.utf8))
        let narrowed = [CKA_ENCRYPT, CKA_DECRYPT, CKA_WRAP, CKA_UNWRAP, CKA_DERIVE].reduce(plain) { $0.with($1, false) }
        let variants = [
            narrowed.with(CKA_DESTROYABLE, token.info.profile.takesDestroyable ? false : nil), narrowed, plain,
        ]
        for template in [CKK_GENERIC_SECRET, CKK_SHA256_HMAC].flatMap({ type in
            variants.map { $0.with(CKA_KEY_TYPE, number: type) }
        }) {
            do {
                _ = try token.withSession(.once) { session, _ in
                    try session.generateKey(CKM_GENERIC_SECRET_KEY_GEN, template)
                }
                return try UnlockKey(token: token, id: id, publicKey: nil).vetted()
            } catch let error as KeychainError where error.isRefusal || error.code == .notPermitted {
                guard error.isAboutTemplate else { return nil }
            }
        }
        return nil
    }

    /// Reads the protections back, and signs twice, since a signature that varies could never unlock again.
    private func vetted() throws -> UnlockKey {
        try token.withSession { session, _ in
            let object = try handle(on: session)
            guard try session.flag(CKA_SENSITIVE, of: object) != false,
                try session.flag(CKA_EXTRACTABLE, of: object) != true
            else {
                throw Self.unfit("can be read off the token")
            }
            let skipsPIN =
                try token.info.profile.usesPIVSlots
                && (session.bytes(PIV.pinPolicyAttribute, of: object)?.first ?? (id == [4] ? 1 : 2)) == 1
            guard try session.flag(CKA_PRIVATE, of: object) != false, !skipsPIN else {
                throw Self.unfit("signs without the PIN")
            }
        }
        let message = try Bytes("keyhold trial ".utf8) + Randomness.bytes(count: 32)
        let first = try signature(of: message)
        guard first.count >= 32, try first == signature(of: message) else {
            throw Self.unfit("does not sign the same way twice")
        }
        return self
    }

    private static func requireLogin(on token: Token) throws {
        guard token.info.needsLogin else { throw unfit("would sign without a PIN on this token") }
    }

    private static func unfit(_ fault: String) -> KeychainError {
        KeychainError(
            .notPermitted, "the unlock key \(fault)",
            nextStep:
                "use a private, non-extractable HMAC-SHA-256 or RSA key of 2048 bits or more, or add --use-passphrase"
        )
    }
}
