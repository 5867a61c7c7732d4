import KeyholdPKCS11
import KeyholdStore

/// What the settings remember of the key or the passphrase that opens the store every day.
struct UnlockMethod {
    enum Kind: String {
        case hmac, rsa, passphrase
    }

    let kind: Kind
    var keyID: Bytes?
    var publicKey: Bytes?
    /// Whether the token shows `publicKey` before login.
    var isVisible: Bool?
    /// Tells a wrong HMAC key from a damaged slot.
    var checkValue: Bytes?
}

extension UnlockMethod {
    init(_ key: UnlockKey) throws {
        guard let publicKey = key.publicKey else {
            self.init(kind: .hmac, keyID: key.id, checkValue: try Self.checkValue(of: key))
            return
        }
        self.init(
            kind: .rsa, keyID: key.id, publicKey: publicKey.publicBytes,
            isVisible: try key.isVisibleWithoutLogin())
    }

    func key(on token: Token) throws -> UnlockKey {
        UnlockKey(
            token: token, id: keyID ?? [],
            publicKey: try publicKey.map { try .publicKey($0, family: .rsa) })
    }

    func secret(on token: Token, options: Keychain.Options) throws -> SlotSecret {
        kind == .passphrase
            ? .passphrase(try options.passphrase.secret(for: .keychainPassphrase)) : try key(on: token).slotSecret
    }

    /// Has the unlock key sign, and throws unless it is the one that the settings name. An RSA key checks its own signatures.
    func requireKnownKey(on token: Token) throws {
        guard try Self.checkValue(of: key(on: token)) == checkValue || kind == .rsa else {
            throw KeychainError.wrongToken(token.info)
        }
    }

    /// Why the keychain's own unlock slot did not open.
    func failure(on token: Token) throws -> KeychainError {
        if kind == .passphrase {
            return KeychainError(
                .authenticationFailed, "the passphrase does not open the keychain", nextStep: "check the passphrase")
        }
        try requireKnownKey(on: token)
        return KeychainError.damagedStore("its unlock slot has been changed").recoded(
            as: .storeDamaged, nextStep: KeychainError.adviceToRenewSlot)
    }

    private static func checkValue(of key: UnlockKey) throws -> Bytes {
        try HashAlgorithm.sha256.digest(of: key.signature(of: Bytes("keyhold check".utf8)))
    }
}

extension UnlockKey {
    var slotSecret: SlotSecret { .token(unlockKeyID: id, sign: signature) }
}
