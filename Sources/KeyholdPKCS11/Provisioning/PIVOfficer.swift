internal import CPKCS11
import KeyholdBase

/// The right to write a YubiKey's slots, which Yubico's module grants as the security officer's login.
struct PIVOfficer {
    /// A management key that the card has accepted, for as long as no other Keyhold process can use the card.
    struct Access {
        fileprivate let token: Token
        fileprivate let secret: Secret

        /// The card is logged out of both roles afterwards.
        func withSession<Result>(_ repetition: Token.Repetition = .harmless, _ body: (TokenSession) throws -> Result)
            throws -> Result
        {
            try token.asSecurityOfficer(pin: secret, repetition, body)
        }
    }

    let token: Token
    let managementKey: () throws -> Secret

    /// Nobody is asked for the key while the card is held, nor at all if the card keeps it behind its PIN.
    func withAccess<Result>(_ body: (Access) throws -> Result) throws -> Result {
        let answers = try token.withSession { session, _ in
            try PIVCard.ask(session.token) {
                (keepsKey: try $0.keepsManagementKey(), isAES: try $0.hasAESManagementKey())
            }
        }
        guard answers?.isAES != true || token.info.profile.takesAESManagementKey else {
            throw token.info.moduleTooOld(
                to: "use this YubiKey's management key, which is an AES key",
                otherwise: "change it to a 3DES key with `ykman piv access change-management-key --algorithm tdes`")
        }
        if answers?.keepsKey == true, let pin = try token.acceptedCredential()?.pin {
            // The officer's login spends a try too, and blames a changed PIN and a changed key alike. So the PIN is first
            // checked in the guarded way.
            try token.withSession { session, _ in try token.logInAfresh(on: session) }
            do {
                return try token.module.takingTurns { try body(Access(token: token, secret: pin)) }
            } catch let error as KeychainError where error.hasStatus(CKR_PIN_INCORRECT, CKR_USER_PIN_NOT_INITIALIZED) {
                // A tool that knows nothing of the kept key has changed the real one.
            }
        }
        let key = try managementKey()
        // The module would check a short key as the user's PIN, which costs a try.
        guard [32, 48, 64].contains(key.count),
            key.withUnsafeBytes({ $0.allSatisfy { Character(Unicode.Scalar($0)).isHexDigit } })
        else {
            throw KeychainError(
                .incorrectPIN, "a management key is 32, 48 or 64 hex digits",
                nextStep: "supply the YubiKey's management key, not its PIN")
        }
        return try token.module.takingTurns { try body(Access(token: token, secret: key)) }
    }
}

extension TokenInfo {
    func moduleTooOld(to action: String, otherwise alternative: String) -> KeychainError {
        KeychainError(
            .unsupported, "ykcs11 \(libraryRelease) is too old to \(action)",
            nextStep:
                "install ykcs11 2.3 or later as \(source.path.quoted), or elsewhere if you then recover the keychain through it; or \(alternative)"
        )
    }
}
