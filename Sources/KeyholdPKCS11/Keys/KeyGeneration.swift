internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// A key pair to be made on a token.
package struct KeyPairRequest {
    package var type: KeyType
    package var label: String
    package var uses: TokenKeyUses
    package var presence: TokenPresence = .none
    package var pivSlot: UInt8?
    /// The public keys of fillers in PIV slots, which may be overwritten.
    package var reusableKeys: [Bytes] = []
    package var managementKey: () throws -> Secret
    var isIndestructible: Bool = false

    package init(type: KeyType, label: String, uses: TokenKeyUses, managementKey: @escaping () throws -> Secret) {
        self.type = type
        self.label = label
        self.uses = uses
        self.managementKey = managementKey
    }

    /// The templates to try, the fullest first. Tokens that refuse an attribute get one with fewer.
    fileprivate func templates(id: Bytes, profile: DeviceProfile) -> [(publicHalf: Template, privateHalf: Template)] {
        let isRSA = type.family == .rsa
        let named = Template().with(CKA_TOKEN, true).with(CKA_ID, id).with(CKA_LABEL, Bytes(label.utf8))
        let sized =
            isRSA
            ? named.with(CKA_MODULUS_BITS, number: CK_ULONG(type.bits)).with(CKA_PUBLIC_EXPONENT, [1, 0, 1])
            : named.with(CKA_EC_PARAMS, type.curveParameters)
        let publicHalf = sized.with(CKA_VERIFY, true).with(CKA_ENCRYPT, isRSA && uses.decrypts ? true : nil)
        var guarded = named.with(CKA_PRIVATE, true).with(CKA_SENSITIVE, true).with(CKA_SIGN, uses.signs)
        guarded = guarded.with(
            CKA_DECRYPT, isRSA && (uses.decrypts || profile.canForbidDecryption) ? uses.decrypts : nil)
        if profile.usesPIVSlots {
            // Slots differ in their default policies, so both are always stated where the module takes them.
            let stated = guarded.with(PIV.pinPolicyAttribute, [presence.needsPIN ? 3 : 2]).with(
                PIV.touchPolicyAttribute, [presence.needsTouch ? 2 : 1])
            return [(publicHalf, stated)] + (presence == .none && pivSlot != 0x9E ? [(publicHalf, guarded)] : [])
        }
        guarded = guarded.with(CKA_ALWAYS_AUTHENTICATE, presence.needsPIN ? true : nil)
        let sealed = guarded.with(CKA_EXTRACTABLE, false)
        let usable = sealed.with(CKA_DERIVE, !isRSA && uses.agrees ? true : nil)
        let narrowed = usable.with(CKA_UNWRAP, false).with(
            CKA_DESTROYABLE, isIndestructible && profile.takesDestroyable ? false : nil)
        return [narrowed, usable, sealed, guarded].map { (publicHalf, $0) }
    }
}

extension Token {
    /// An ID for a new key: random, and in letters and digits, which every token takes. On a PIV card, a free slot.
    package func newKeyID(for request: KeyPairRequest, prefix: String = "") throws -> Bytes {
        guard request.type.family == .ellipticCurve || request.type.family == .rsa else {
            throw KeychainError(
                .unsupported, "\(request.type) keys cannot live on a token",
                nextStep: "make an exportable key instead (--exportable)")
        }
        guard info.profile.canGenerateKeys else {
            throw KeychainError(
                .unsupported, "this module cannot make keys",
                nextStep: "make the key with the card's own tool, then adopt it")
        }
        if info.profile.usesPIVSlots {
            // A key whose certificate was deleted shows again only in a new first session.
            disconnect()
            return try withSession { session, _ in
                try PIV.freeID(wanted: request.pivSlot, reusable: request.reusableKeys, on: session)
            }
        }
        guard request.pivSlot == nil, !request.presence.needsTouch else {
            throw KeychainError(
                .unsupported, "only a YubiKey has slots and a touch policy", nextStep: "leave those options out")
        }
        return try Bytes(prefix.utf8) + Randomness.bytes(count: 10).hex.utf8
    }

    /// Makes a key pair. It is never tried twice: after a lost connection, the token is asked whether it was made.
    ///
    /// Some tokens rewrite `id`, so the ID to keep is the result's.
    package func generate(_ request: KeyPairRequest, id: Bytes) throws -> TokenKeyInfo {
        var failure: KeychainError?
        var givenID = id
        do {
            if info.profile.usesPIVSlots {
                try asSecurityOfficer(pin: PIV.managementKey(request.managementKey)) { session in
                    guard try PIV.isFree(id, reusable: request.reusableKeys, on: session) else {
                        throw KeychainError(
                            .duplicateItem, "another program has just taken the PIV slot", nextStep: "try again")
                    }
                    try session.generate(request, id: id)
                }
            } else {
                givenID = try withSession(.once) { session, _ in
                    try session.vet(newPair: session.generate(request, id: id)) ?? id
                }
            }
        } catch let error as KeychainError where error.code == .tokenAbsent {
            failure = error
        } catch let error as KeychainError where error.code == .unsupported {
            throw error.concerning("the token cannot make this \(request.type) key")
                .recoded(as: .unsupported, nextStep: "choose another type, or make an exportable key (--exportable)")
        }
        if info.profile.needsFreshLoginAfterGeneration { disconnect() }
        let made = try key(withID: givenID).flatMap { key in
            request.reusableKeys.contains { $0 == key.publicKey?.publicBytes } ? nil : key
        }
        guard let made else {
            throw failure
                ?? KeychainError(
                    .tokenFailed, "the token does not show the key that it made",
                    nextStep: "check it with `keyhold token show`")
        }
        return made
    }

    /// The key with this ID, if there is exactly one and its public half can be read.
    package func key(withID id: Bytes) throws -> TokenKeyInfo? {
        let keys = try withSession { session, _ in try session.keys(id: id) }
        return keys.count == 1 && keys[0].publicKey != nil ? keys[0] : nil
    }
}

extension TokenSession {
    /// Destroys a new pair that the token would let out. Returns the ID that the token gave it.
    fileprivate func vet(newPair pair: KeyPairHandles) throws -> Bytes? {
        guard
            try flag(CKA_EXTRACTABLE, of: pair.privateKey) == true || flag(CKA_SENSITIVE, of: pair.privateKey) == false
        else { return try bytes(CKA_ID, of: pair.privateKey) }
        try module.lock.whileChangingObjects {
            try destroy(pair.privateKey)
            try destroy(pair.publicKey)
        }
        throw KeychainError(.unsupported, "it would let the key be read", nextStep: "check the token's policy")
    }

    @discardableResult func generate(_ request: KeyPairRequest, id: Bytes) throws -> KeyPairHandles {
        let mechanism = request.type.family == .rsa ? CKM_RSA_PKCS_KEY_PAIR_GEN : CKM_EC_KEY_PAIR_GEN
        var refusal = KeychainError(status: CKR_TEMPLATE_INCONSISTENT, from: "C_GenerateKeyPair")
        for (publicHalf, privateHalf) in request.templates(id: id, profile: token.profile) {
            do {
                return try generateKeyPair(mechanism, publicHalf: publicHalf, privateHalf: privateHalf)
            } catch let error as KeychainError where error.isAboutTemplate {
                refusal = error
            }
        }
        throw refusal
    }
}

extension KeychainError {
    /// Only these answers show that nothing was made, so that another template cannot make a second key.
    var isAboutTemplate: Bool {
        hasStatus(
            CKR_ATTRIBUTE_TYPE_INVALID, CKR_ATTRIBUTE_VALUE_INVALID, CKR_ATTRIBUTE_READ_ONLY, CKR_TEMPLATE_INCONSISTENT)
    }
}
