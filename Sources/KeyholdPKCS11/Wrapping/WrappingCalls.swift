internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

extension Template {
    /// Marks the objects that last only as long as a session, which no list of the token's keys shows.
    static let transientID: Bytes = Bytes("keyhold-transient".utf8)

    /// `CKA_UNWRAP_TEMPLATE`, whose macro Swift does not import.
    fileprivate static let unwrapTemplate: CK_ATTRIBUTE_TYPE = 0x4000_0212

    /// `CKA_ALLOWED_MECHANISMS`, likewise.
    fileprivate static let allowedMechanisms: CK_ATTRIBUTE_TYPE = 0x4000_0600

    static var transient: Template { Template().with(CKA_TOKEN, false).with(CKA_ID, transientID) }

    /// A secret key that is no secret, and lasts as long as a session.
    static var wrappableZeros: Template {
        Template().with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_KEY_TYPE, number: CKK_GENERIC_SECRET)
            .with(CKA_TOKEN, false).with(CKA_EXTRACTABLE, true).with(CKA_VALUE, Bytes(repeating: 0, count: 32))
    }

    /// What a wrapping key demands of every key that it unwraps.
    ///
    /// The class is among it, since a key that came back as a secret one could be read through the keys derived from
    /// it. `CKA_MODIFIABLE` is last, since SoftHSM takes no attribute after it.
    static func unwrappingTerms(demandingPIN demandsPIN: Bool) -> Template {
        Template().with(CKA_CLASS, number: CKO_PRIVATE_KEY).with(CKA_PRIVATE, true).with(CKA_SENSITIVE, true)
            .with(CKA_EXTRACTABLE, false).with(CKA_ALWAYS_AUTHENTICATE, demandsPIN ? true : nil)
            .with(CKA_COPYABLE, false).with(CKA_MODIFIABLE, false)
    }

    /// An unwrapped key, without the terms. Wrapping binds no uses, so it gets all, and the keychain narrows them.
    static func unwrapped(_ type: KeyType) throws -> Template {
        let family = try type.onToken
        return transient.with(CKA_KEY_TYPE, number: family.forms.first?.keyType)
            .with(CKA_SIGN, !family.signatures.isEmpty).with(CKA_DECRYPT, !family.paddings.isEmpty)
            .with(CKA_DERIVE, family.agrees).with(CKA_UNWRAP, false)
    }
}

extension Mechanism {
    /// `CKM_AES_KEY_WRAP_PAD`, which notices a damaged key, as the modes with plain padding do not.
    static let keyWrapType: CK_MECHANISM_TYPE = 0x210A

    static var keyWrap: Mechanism { .plain(keyWrapType) }
}

extension TokenSession {
    /// Room for the largest RSA key that Keyhold makes.
    private static let wrappedKeyCapacity: Int = 8192

    @discardableResult func generateWrappingKey(_ place: Template, demandingPIN demandsPIN: Bool) throws
        -> CK_OBJECT_HANDLE
    {
        let key = place.with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_KEY_TYPE, number: CKK_AES)
            .with(CKA_VALUE_LEN, number: 32).with(CKA_PRIVATE, true).with(CKA_SENSITIVE, true)
            .with(CKA_WRAP, true).with(CKA_UNWRAP, true).with(Template.allowedMechanisms, number: Mechanism.keyWrapType)
        return try Template.unwrappingTerms(demandingPIN: demandsPIN).withAttributes { terms, count in
            let array = UnsafeRawBufferPointer(UnsafeBufferPointer(start: terms, count: Int(count)))
            return try generateKey(
                CKM_AES_KEY_GEN,
                WrappingTrial.forbiddenToWrappingKey.reduce(key.with(Template.unwrapTemplate, Bytes(array))) {
                    $0.with($1, false)
                })
        }
    }

    /// The key can be extracted only between its making and its wrapping, and only by this process.
    func generateWrappedKey(_ type: KeyType, under wrappingKey: CK_OBJECT_HANDLE) throws -> (
        publicKey: KeyMaterial, wrapped: Secret
    ) {
        let halves = try firstAccepted(of: type.onToken.forms) { form in
            try generateHalves(
                form, publicHalf: .transient,
                privateHalf: .transient.with(CKA_PRIVATE, true).with(CKA_SENSITIVE, true).with(CKA_EXTRACTABLE, true))
        }
        defer { for half in [halves.privateKey, halves.publicKey] { try? destroy(half) } }
        guard let publicKey = try publicKey(of: halves.publicKey), publicKey.type == type else {
            throw KeychainError.newKeyMissing
        }
        return (publicKey, try wrap(halves.privateKey, under: wrappingKey))
    }

    func wrap(_ key: CK_OBJECT_HANDLE, under wrappingKey: CK_OBJECT_HANDLE, by mechanism: Mechanism = .keyWrap) throws
        -> Secret
    {
        try withExtendedLifetime(mechanism) { mechanism in
            try Secret(capacity: Self.wrappedKeyCapacity) { output in
                var count = CK_ULONG(Self.wrappedKeyCapacity)
                try call("C_WrapKey") {
                    $0.pointee.C_WrapKey?(handle, mechanism.pointer, wrappingKey, key, output, &count)
                }
                return Int(clamping: count)
            }
        }
    }

    /// `nil` if there is none. A second key under the ID has been planted, and could not be told from the one on trial.
    func wrappingKey(withID id: Bytes) throws -> CK_OBJECT_HANDLE? {
        let handles = try objects(CKO_SECRET_KEY, withID: id)
        guard handles.count > 1 else { return handles.first }
        throw KeychainError(
            .ambiguous, "the token has \(handles.count) secret keys with the ID of its wrapping key",
            nextStep:
                "find out who made the others, and remove them; keep the one that is never extractable, named keyhold-wrapping"
        )
    }

    func unwrap(_ wrapped: Secret, under wrappingKey: CK_OBJECT_HANDLE, as template: Template) throws
        -> CK_OBJECT_HANDLE
    {
        var (input, key) = (Bytes(copying: wrapped), CK_OBJECT_HANDLE())
        try withExtendedLifetime(Mechanism.keyWrap) { mechanism in
            try template.withAttributes { attributes, count in
                try call("C_UnwrapKey") {
                    $0.pointee.C_UnwrapKey?(
                        handle, mechanism.pointer, wrappingKey, &input, CK_ULONG(wrapped.count), attributes, count, &key
                    )
                }
            }
        }
        return key
    }
}
