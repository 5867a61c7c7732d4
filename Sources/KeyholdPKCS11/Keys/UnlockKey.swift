internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// The token key whose deterministic signature unlocks a store. Keyhold never destroys one that a store has used.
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

    /// Of the key pairs, only RSA keys sign the same way every time on every token.
    package static func fits(_ type: KeyType) -> Bool { type.family == .rsa && type.bits >= 2048 }

    /// Makes an HMAC key, or an RSA key where that fails.
    package static func create(on token: Token, pivSlot: UInt8?, managementKey: @escaping () throws -> Secret) throws
        -> UnlockKey
    {
        try requireLogin(on: token)
        var request = KeyPairRequest(
            type: .rsa2048, label: ReservedKey.unlock.rawValue, uses: .signing, managementKey: managementKey)
        request.reservation = .unlock
        request.pivSlot = pivSlot
        do {
            let id = try token.uniqueID(for: request)
            if let key = try createHMACKey(on: token, isPermanent: true) { return key }
            let made = try token.create(request, id: id)
            do {
                return try vetted(made, on: token)
            } catch {
                if let publicKey = made.publicKey {
                    _ = try? TokenKey(token: token, id: made.id, publicKey: publicKey, presence: made.presence)
                        .destroy(managementKey: managementKey)
                }
                throw error
            }
        } catch let error as KeychainError
            where (error.code == .readOnly || error.isRefusal) && error.tokenStatus != nil
        {
            throw error.concerning("the token cannot make an unlock key").recoded(
                as: error.code, nextStep: Self.otherWays)
        } catch let error as KeychainError where error.code == .unsupported && !token.info.profile.canGenerateKeys {
            throw error.concerning("the token cannot make an unlock key").recoded(
                as: error.code, nextStep: Self.otherWays)
        }
    }

    /// Takes an HMAC or RSA key that is on the token already, and marks it if the token allows.
    package static func existing(on token: Token, matching uri: TokenURI, managementKey: Secret?) throws -> UnlockKey {
        try requireLogin(on: token)
        let secretIDs = try token.withSession { session, _ in
            let template = Template().with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_ID, uri.values[.id])
                .with(CKA_LABEL, uri.values[.object])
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
        let (info, publicKey) = try token.onlyKey(matching: uri, allowing: .unlock)
        guard fits(publicKey.type) else { throw unfit("is \(publicKey.type)") }
        let key = try vetted(info, on: token)
        if !info.isReserved { try token.provisioner.markAsUnlockKey(info, managementKey: managementKey) }
        return key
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
            signature = try withHandle { session, handle in
                try session.sign(message, with: handle, .plain(CKM_SHA256_HMAC))
            }
        }
        defer { signature.wipe() }
        return Secret(signature)
    }

    /// Whether the token shows the public key before login, so that another token can be told apart without the PIN.
    package func isVisibleWithoutLogin() throws -> Bool {
        try token.publicKeysBeforeLogin().contains { $0.id == id && $0.publicKey == publicKey?.publicBytes }
    }

    private static let otherWays: String =
        "name an HMAC or RSA key that it has with --unlock-key, or add --use-passphrase"

    private func withHandle<Result>(_ body: (TokenSession, CK_OBJECT_HANDLE) throws -> Result) throws -> Result {
        let result = try token.searching { session, connection in
            try handle(on: session, connection).map { try body(session, $0) }
        }
        guard let result else {
            try token.requireEveryKeyVisible()
            throw KeychainError.wrongToken(token.info)
        }
        return result
    }

    private func handle(on session: TokenSession, _ connection: TokenConnection) throws -> CK_OBJECT_HANDLE? {
        let objectClass = publicKey == nil ? CKO_SECRET_KEY : CKO_PRIVATE_KEY
        // Only an ID that Keyhold made is sure to be one object's. Other tools leave it empty unless they are told.
        if id.starts(with: ReservedKey.unlock.rawValue.utf8),
            let listed = try connection.shortlist?.object(objectClass, withID: id, on: session)
        {
            return listed
        }
        let handles = try session.objects(objectClass, withID: id)
        guard handles.count > 1 else { return handles.first }
        // A token lists them in no fixed order, so a key of another kind must not be taken for this one.
        return try handles.first { handle in
            try [CKK_GENERIC_SECRET, CKK_SHA256_HMAC].contains(session.number(CKA_KEY_TYPE, of: handle))
        } ?? handles.first
    }

    /// Makes an HMAC key, tries it, and destroys it again.
    static func canUseHMAC(on token: Token) throws -> Bool {
        try createHMACKey(on: token, isPermanent: false)?.destroyUnused() != nil
    }

    private static func createHMACKey(on token: Token, isPermanent: Bool) throws -> UnlockKey? {
        guard let id = try token.provisioner.createUnlockSecret(isPermanent: isPermanent) else { return nil }
        let key = UnlockKey(token: token, id: id, publicKey: nil)
        do {
            return try key.vetted()
        } catch let error as KeychainError where error.isRefusal || error.code == .notPermitted {
            try? key.destroyUnused()
            return nil
        }
    }

    private func destroyUnused() throws {
        try withHandle { session, handle in try session.module.lock.whileChangingObjects { try session.destroy(handle) }
        }
    }

    private static func vetted(_ pair: TokenKeyInfo, on token: Token) throws -> UnlockKey {
        guard pair.presence == .none else { throw unfit("needs a PIN or a touch at each use") }
        if let flaw = try token.provisioner.flaw(ofUnlockKey: pair) { throw unfit(flaw) }
        return try UnlockKey(token: token, id: pair.id, publicKey: pair.publicKey).vetted()
    }

    /// Reads the protections back, and signs twice, since a signature that varies could never unlock again.
    private func vetted() throws -> UnlockKey {
        try withHandle { session, object in
            guard try session.flag(CKA_SENSITIVE, of: object) != false,
                try session.flag(CKA_EXTRACTABLE, of: object) != true
            else { throw Self.unfit("can be read off the token") }
            guard try session.flag(CKA_PRIVATE, of: object) != false else { throw Self.unfit("signs without the PIN") }
        }
        let message = try Bytes("keyhold trial ".utf8) + Randomness.bytes(count: 32)
        let first = try signature(of: message)
        guard first.count >= 32, try first == signature(of: message) else {
            throw Self.unfit("does not sign the same way twice")
        }
        return self
    }

    private static func requireLogin(on token: Token) throws {
        guard !token.info.needsLogin else { return }
        throw KeychainError(
            .notPermitted, "an unlock key would sign without a PIN on this token, which checks none",
            nextStep: "add --use-passphrase")
    }

    private static func unfit(_ fault: String) -> KeychainError {
        KeychainError(
            .notPermitted, "the unlock key \(fault)",
            nextStep:
                "use a private, non-extractable HMAC-SHA-256 or RSA key of 2048 bits or more, or add --use-passphrase")
    }
}
