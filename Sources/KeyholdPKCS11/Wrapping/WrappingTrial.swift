internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// Tries each way in which the PIN alone could read a wrapped key. Some tokens store the attributes that forbid them,
/// and enforce none.
struct WrappingTrial {
    static let forbiddenToWrappingKey: [CK_ATTRIBUTE_TYPE] = [
        CKA_EXTRACTABLE, CKA_ENCRYPT, CKA_DECRYPT, CKA_SIGN, CKA_VERIFY, CKA_DERIVE, CKA_COPYABLE, CKA_MODIFIABLE,
    ]

    let session: TokenSession
    let demandsPIN: Bool

    private var terms: Template { .unwrappingTerms(demandingPIN: demandsPIN) }

    /// Why the token must not be trusted with wrapped keys, or `nil` if it passes.
    func flawOfToken() throws -> String? {
        guard let key = try unlessRefused({ try session.generateWrappingKey(.transient, demandingPIN: demandsPIN) })
        else { return "it makes no wrapping key that cannot be changed or copied" }
        defer { try? session.destroy(key) }
        if try canChange(key, to: Template().with(CKA_DECRYPT, true)) {
            return "it lets a wrapping key be changed into one that decrypts"
        }
        if try unlessRefused({ try session.wrap(key, under: key) }) != nil { return "it lets a wrapping key leave it" }
        if try unlessRefused({ try session.startDecrypting(with: key, .plain(CKM_AES_ECB)) }) != nil {
            // Only a last step ends the operation, and frees the session.
            _ = try? session.finishDecrypting(Bytes(repeating: 0, count: 16))
            return "it decrypts with a key that may only unwrap"
        }
        return try flaw(of: key)
    }

    /// Why this key must not be trusted to wrap others, or `nil` if it passes. The key itself is never written to.
    func flaw(of wrappingKey: CK_OBJECT_HANDLE) throws -> String? {
        let demanded = [CKA_LOCAL, CKA_SENSITIVE, CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE]
        guard try demanded.allSatisfy({ try session.flag($0, of: wrappingKey) == true }),
            try Self.forbiddenToWrappingKey.allSatisfy({ try session.flag($0, of: wrappingKey) == false })
        else { return "it does not keep a wrapping key to wrapping alone" }
        let plain = try Template.unwrapped(.p256)
        guard let wrapped = try unlessRefused({ try session.generateWrappedKey(.p256, under: wrappingKey).wrapped }),
            let key = try unlessRefused({ try session.unwrap(wrapped, under: wrappingKey, as: plain.adding(terms)) })
        else { return "it does not wrap and unwrap private keys with AES" }
        defer { try? session.destroy(key) }
        if try !meetsTerms(key) || loosenings.contains(where: { try canChange(key, to: $0.attribute) }) {
            return "it lets an unwrapped key shed its guards"
        }
        if try wrapsWithPlainPadding(wrappingKey) {
            return "it lets a wrapping key work in a mode that gives its contents away"
        }
        let asSecret = Template.transient.with(CKA_CLASS, number: CKO_SECRET_KEY)
            .with(CKA_KEY_TYPE, number: CKK_GENERIC_SECRET).adding(terms.removing(CKA_CLASS, CKA_ALWAYS_AUTHENTICATE))
        let laxer = loosenings.flatMap { type, attribute in
            [plain.adding(attribute).adding(terms.removing(type)), plain.adding(terms.removing(type))]
        }
        for template in laxer + [asSecret] {
            guard let key = try unlessRefused({ try session.unwrap(wrapped, under: wrappingKey, as: template) }) else {
                continue
            }
            defer { try? session.destroy(key) }
            // A token may impose the terms where it could have refused.
            if try !meetsTerms(key) { return "it ignores the unwrap template, so the PIN alone could read them" }
        }
        return nil
    }

    private var loosenings: [(type: CK_ATTRIBUTE_TYPE, attribute: Template)] {
        ([(CKA_SENSITIVE, false), (CKA_EXTRACTABLE, true)] + (demandsPIN ? [(CKA_ALWAYS_AUTHENTICATE, false)] : []))
            .map { ($0, Template().with($0, $1)) }
    }

    /// A token that unwraps in CBC mode tells good padding from bad, and that reveals any AES block, byte by byte.
    private func wrapsWithPlainPadding(_ wrappingKey: CK_OBJECT_HANDLE) throws -> Bool {
        let sample = try session.create(.wrappableZeros)
        defer { try? session.destroy(sample) }
        let zeroIV: (UInt64, UInt64) = (0, 0)
        return try unlessRefused {
            try session.wrap(sample, under: wrappingKey, by: Mechanism(CKM_AES_CBC_PAD, zeroIV))
        } != nil
    }

    private func meetsTerms(_ key: CK_OBJECT_HANDLE) throws -> Bool {
        try session.number(CKA_CLASS, of: key) == CKO_PRIVATE_KEY && session.flag(CKA_SENSITIVE, of: key) == true
            && session.flag(CKA_EXTRACTABLE, of: key) == false
            && (!demandsPIN || session.flag(CKA_ALWAYS_AUTHENTICATE, of: key) == true)
            && (try? session.secret(CKA_VALUE, of: key))?.isEmpty != false
    }

    /// Whether the object, or a copy of it, can be given these attributes.
    private func canChange(_ object: CK_OBJECT_HANDLE, to attributes: Template) throws -> Bool {
        try attributes.withAttributes { attributes, count in
            var copy = CK_OBJECT_HANDLE()
            let copied: Void? = try unlessRefused {
                try session.call("C_CopyObject") {
                    $0.pointee.C_CopyObject?(session.handle, object, attributes, count, &copy)
                }
            }
            guard copied == nil else {
                try? session.destroy(copy)
                return true
            }
            return try unlessRefused {
                try session.call("C_SetAttributeValue") {
                    $0.pointee.C_SetAttributeValue?(session.handle, object, attributes, count)
                }
            } != nil
        }
    }

    /// A lost login or a full token must not pass for a refusal.
    private func unlessRefused<Result>(_ attempt: () throws -> Result) throws -> Result? {
        do {
            return try attempt()
        } catch let error as KeychainError where error.isRefusal && !error.isAboutRoom {
            guard try !session.token.needsLogin || session.isLoggedIn() else {
                throw KeychainError(status: CKR_USER_NOT_LOGGED_IN, from: "C_UnwrapKey")
            }
            return nil
        }
    }
}
