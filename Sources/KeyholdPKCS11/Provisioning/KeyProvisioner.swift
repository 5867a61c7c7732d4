internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// A key pair to be made on a token, or put there.
package struct KeyPairRequest {
    package var type: KeyType
    package var label: String
    package var uses: TokenKeyUses
    package var presence: TokenPresence = .none
    /// The private key, if the token is not to make one.
    package var imported: KeyMaterial?
    /// Set for a key that Keyhold keeps for itself.
    package var reservation: ReservedKey?
    /// The PIV slot that the user named.
    package var pivSlot: UInt8?
    /// The public keys that ``TokenKey/destroy(managementKey:)`` has left behind, and that may be overwritten.
    package var fillers: [Bytes] = []
    package var managementKey: () throws -> Secret

    package init(type: KeyType, label: String, uses: TokenKeyUses, managementKey: @escaping () throws -> Secret) {
        self.type = type
        self.label = label
        self.uses = uses
        self.managementKey = managementKey
    }
}

/// What Keyhold keeps a key for. Such a key carries the name as a mark, so that every keychain leaves it alone.
package enum ReservedKey: String, CaseIterable, Sendable {
    case unlock = "keyhold-unlock"
    case presence = "keyhold-presence"
    /// It was generated over a deleted key, on a token that has no other way to delete.
    case filler = "keyhold-filler"
    /// The maker's key, with which the token vouches for the others.
    case attestation = "keyhold-attestation"
}

/// Everything about keys that differs from one kind of token to another: where they go, how they are made, marked and
/// destroyed, and what guards them.
protocol KeyProvisioner: Sendable {
    /// Whether making and destroying keys may ask a person for the management key.
    var needsManagementKey: Bool { get }

    /// An ID that only the requested key can ever have, or `nil` if the token has no such IDs.
    func uniqueID(for request: KeyPairRequest) throws -> Bytes?

    /// Makes or imports a key. It is never tried twice: after a lost connection, the token is asked whether it is there.
    func create(_ request: KeyPairRequest, id: Bytes?) throws -> TokenKeyInfo

    /// Makes a key for HMAC-SHA-256, and gives its ID, or `nil` if the token cannot.
    func createUnlockSecret(isPermanent: Bool) throws -> Bytes?

    /// Adds what the keys' own attributes do not tell: their marks, and their true guards.
    func complete(_ keys: [TokenKeyInfo], on session: TokenSession) throws -> [TokenKeyInfo]

    /// Why a key cannot guard a store although its attributes say that it could, if there is a reason.
    func flaw(ofUnlockKey key: TokenKeyInfo) throws -> String?

    /// Marks a key that was there already as an unlock key, as far as the token lets it be.
    func markAsUnlockKey(_ key: TokenKeyInfo, managementKey: Secret?) throws

    /// Has the token check the PIN for a key agreement, for which PKCS#11 has no step. It comes just before it.
    func authenticateAgreement(with key: TokenKey, on session: TokenSession, _ connection: TokenConnection) throws

    /// Fails now for whatever would make destroying the key fail, while nothing has been changed yet.
    func checkDestructible(_ key: TokenKey, isAdopted: Bool, managementKey: () throws -> Secret) throws

    /// Destroys the key, once it has been matched to its public key. A key that is gone already is no error.
    ///
    /// - Returns: The public key of the filler that took its place, if one did.
    func destroy(_ key: TokenKey, managementKey: () throws -> Secret) throws -> KeyMaterial?

    /// The token's statement that it made the key, and the certificate of the key that signed it.
    func attestation(of key: TokenKey) throws -> (statement: PIVAttestation, issuer: CertificateContents)
}

extension TokenSession {
    /// Tries each of `variants` until the token takes one. Only a refusal that shows that nothing was made leads on to
    /// the next, so that no second key can be made.
    func firstAccepted<Variant, Result>(of variants: [Variant], _ attempt: (Variant) throws -> Result) throws -> Result
    {
        var refusal: KeychainError?
        for variant in variants {
            do {
                return try attempt(variant)
            } catch let error as KeychainError where error.isAboutTemplate {
                refusal = error
            }
        }
        throw refusal ?? KeychainError(status: CKR_TEMPLATE_INCONSISTENT, from: "C_GenerateKeyPair")
    }
}

extension KeychainError {
    var isAboutTemplate: Bool {
        hasStatus(
            CKR_ATTRIBUTE_TYPE_INVALID, CKR_ATTRIBUTE_VALUE_INVALID, CKR_ATTRIBUTE_READ_ONLY, CKR_TEMPLATE_INCONSISTENT,
            CKR_MECHANISM_INVALID, CKR_CURVE_NOT_SUPPORTED, CKR_DOMAIN_PARAMS_INVALID)
    }

    /// The same refusal, as the answer to a request for a key.
    func refusing(_ request: KeyPairRequest) -> KeychainError {
        let isImport = request.imported != nil
        return concerning("the token cannot \(isImport ? "take" : "make") this \(request.type) key").recoded(
            as: .unsupported,
            nextStep: isImport
                ? "import it into the store instead, if it may be exportable there"
                : "choose another type, or make an exportable key (--exportable)")
    }

    static var newKeyMissing: KeychainError {
        KeychainError(
            .tokenFailed, "the token does not show the key that it made", nextStep: "check it with `keyhold token show`"
        )
    }

    package static var reservedKey: KeychainError {
        KeychainError(
            .notPermitted, "that key is reserved: it unlocks or guards a keychain, or attests the token",
            nextStep: "use another key")
    }
}
