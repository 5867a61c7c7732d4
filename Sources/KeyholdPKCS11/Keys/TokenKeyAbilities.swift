internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// The broad uses that a key is made for.
package struct TokenKeyUses: Sendable {
    package let signs: Bool
    package let decrypts: Bool
    let agrees: Bool

    package init(signs: Bool, decrypts: Bool, agrees: Bool) {
        self.signs = signs
        self.decrypts = decrypts
        self.agrees = agrees
    }

    package static let all: TokenKeyUses = TokenKeyUses(signs: true, decrypts: true, agrees: true)
    static let signing: TokenKeyUses = TokenKeyUses(signs: true, decrypts: false, agrees: false)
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
            case .rsaPSS(let hash): Self.bit(for: hash) << 8
            case .ed25519: 1 << 6
            }
    }

    package init(_ padding: EncryptionPadding) {
        rawValue =
            switch padding {
            case .pkcs1: 1 << 4
            case .raw: 1 << 5
            case .oaep(let hash): Self.bit(for: hash) << 16
            }
    }

    /// A hash that is added must get a bit here, or no token key is said to take it.
    private static func bit(for hash: HashAlgorithm) -> UInt32 {
        switch hash {
        case .sha1: 1 << 0
        case .sha224: 1 << 1
        case .sha256: 1 << 2
        case .sha384: 1 << 3
        case .sha512: 1 << 4
        default: 0
        }
    }

    init(claimedFor type: KeyType, uses: TokenKeyUses, mechanisms: [CK_MECHANISM_TYPE]) throws {
        self = []
        let family = try type.onToken
        let hasRaw = mechanisms.contains(CKM_RSA_X_509)
        for primitive in family.signatures where uses.signs {
            switch primitive {
            case .rsaRaw where !hasRaw: continue
            case .rsaPSS where !mechanisms.contains(CKM_RSA_PKCS_PSS): continue
            default: insert(Self(primitive))
            }
        }
        for padding in family.paddings where uses.decrypts {
            if padding == .pkcs1 || hasRaw || (padding != .raw && mechanisms.contains(CKM_RSA_PKCS_OAEP)) {
                insert(Self(padding))
            }
        }
        if uses.agrees, family.agrees, mechanisms.contains(CKM_ECDH1_DERIVE) { insert(.agreement) }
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
            case .ecies, .ecdh, .x25519: .agreement
            case .age: Self(EncryptionPadding.raw).union(.agreement)
            case .ed25519: Self(.ed25519)
            }
        return !isDisjoint(with: needed)
    }

    package var canSign: Bool {
        ([.ecdsa, .ed25519, .rsaPKCS1] + HashAlgorithm.all.map(SignaturePrimitive.rsaPSS)).contains {
            contains(Self($0))
        }
    }

    package var canDecrypt: Bool {
        ([.pkcs1, .raw] + HashAlgorithm.all.map(EncryptionPadding.oaep)).contains { contains(Self($0)) }
    }
}
