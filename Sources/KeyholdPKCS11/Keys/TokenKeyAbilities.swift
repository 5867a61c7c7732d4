internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// The broad uses that a key is made for.
package struct TokenKeyUses: Sendable {
    let signs: Bool
    let decrypts: Bool
    let agrees: Bool

    package init(signs: Bool, decrypts: Bool, agrees: Bool) {
        self.signs = signs
        self.decrypts = decrypts
        self.agrees = agrees
    }
}

/// The primitives that a token performs with one key. The bits are part of the store's format.
package struct TokenKeyAbilities: OptionSet, Sendable {
    package let rawValue: UInt32

    package init(rawValue: UInt32) { self.rawValue = rawValue }

    package static let agreement: TokenKeyAbilities = TokenKeyAbilities(rawValue: 1 << 1)

    package init(_ primitive: SignaturePrimitive) {
        rawValue =
            switch primitive {
            case .ecdsa: 1 << 0
            case .rsaPKCS1: 1 << 2
            case .rsaRaw: 1 << 3
            case .rsaPSS(let hash): 1 << (8 + (HashAlgorithm.all.firstIndex(of: hash) ?? 7))
            case .ed25519: 0
            }
    }

    package init(_ padding: EncryptionPadding) {
        rawValue =
            switch padding {
            case .pkcs1: 1 << 4
            case .raw: 1 << 5
            case .oaep(let hash): 1 << (16 + (HashAlgorithm.all.firstIndex(of: hash) ?? 7))
            }
    }

    static func signatures(for type: KeyType) -> [SignaturePrimitive] {
        type.family == .rsa ? [.rsaPKCS1, .rsaRaw] + HashAlgorithm.all.map { .rsaPSS($0) } : [.ecdsa]
    }

    static func paddings(for type: KeyType) -> [EncryptionPadding] {
        type.family == .rsa ? [.pkcs1, .raw] + HashAlgorithm.all.map { .oaep($0) } : []
    }

    init(claimedFor type: KeyType, uses: TokenKeyUses, mechanisms: [CK_MECHANISM_TYPE]) {
        self = []
        let hasRaw = mechanisms.contains(CKM_RSA_X_509)
        for primitive in Self.signatures(for: type) where uses.signs {
            if primitive == .rsaRaw
                ? hasRaw : (primitive == .rsaPKCS1 || primitive == .ecdsa || mechanisms.contains(CKM_RSA_PKCS_PSS))
            {
                insert(Self(primitive))
            }
        }
        for padding in Self.paddings(for: type) where uses.decrypts {
            if padding == .pkcs1 || hasRaw || (padding != .raw && mechanisms.contains(CKM_RSA_PKCS_OAEP)) {
                insert(Self(padding))
            }
        }
        if uses.agrees, type.family == .ellipticCurve, mechanisms.contains(CKM_ECDH1_DERIVE) { insert(.agreement) }
    }

    package func allows(_ algorithm: KeyAlgorithm) -> Bool {
        let needed: TokenKeyAbilities =
            switch algorithm.scheme {
            case .ecdsa: Self(.ecdsa)
            case .rsaRawSignature: Self(.rsaRaw)
            case .rsaPKCS1Signature: Self(.rsaPKCS1)
            case .rsaPSS(let hash, _): Self(.rsaPSS(hash))
            case .rsaEncryption(let padding): Self(padding)
            case .rsaOAEPWithAESGCM(let hash): Self(.oaep(hash))
            case .ecies, .ecdh: .agreement
            case .ed25519, .x25519: []
            }
        return !isDisjoint(with: needed)
    }

    package var canSign: Bool { !isDisjoint(with: [Self(.ecdsa), Self(.rsaPKCS1)]) }

    package var canDecrypt: Bool { Self.paddings(for: .rsa2048).contains { contains(Self($0)) } }
}
