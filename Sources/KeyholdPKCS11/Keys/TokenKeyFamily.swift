internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// How PKCS#11 spells the keys of one family, and what a token can be asked to do with them.
protocol TokenKeyFamily: Sendable {
    var signatures: [SignaturePrimitive] { get }
    var paddings: [EncryptionPadding] { get }
    var agrees: Bool { get }

    /// The ways in which modules name this type of key, the most usual first.
    var forms: [TokenKeyForm] { get }

    /// Its numbers, to put it on a token.
    func attributes(ofPublic key: KeyMaterial) throws -> Template
    func attributes(ofPrivate key: KeyMaterial) throws -> Template
}

struct TokenKeyForm {
    let keyType: CK_KEY_TYPE
    let generator: CK_MECHANISM_TYPE
    /// The value of `CKA_EC_PARAMS`, for a key on a curve.
    var curve: Bytes?
    /// What else a token needs to know to make the key.
    var size: Template = Template()
}

extension KeyType {
    var onToken: any TokenKeyFamily {
        get throws {
            switch family {
            case .ellipticCurve: return NISTCurveOnToken(type: self)
            case .rsa: return RSAOnToken(type: self)
            case .ed25519, .x25519: return Curve25519OnToken(signs: family == .ed25519)
            default:
                throw KeychainError(
                    .unsupported, "\(self) keys cannot live on a token",
                    nextStep: "make an exportable key instead (--exportable)")
            }
        }
    }
}

private struct NISTCurveOnToken: TokenKeyFamily {
    let type: KeyType
    var signatures: [SignaturePrimitive] { [.ecdsa] }
    var paddings: [EncryptionPadding] { [] }
    var agrees: Bool { true }

    var forms: [TokenKeyForm] {
        // These are the DER of the curves' object identifiers.
        let curve: Bytes =
            type == .p256
            ? [6, 8, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 3, 1, 7] : [6, 5, 0x2B, 0x81, 4, 0, type == .p384 ? 0x22 : 0x23]
        return [TokenKeyForm(keyType: CKK_EC, generator: CKM_EC_KEY_PAIR_GEN, curve: curve)]
    }

    func attributes(ofPublic key: KeyMaterial) -> Template { Template(point: key.publicBytes) }

    func attributes(ofPrivate key: KeyMaterial) throws -> Template {
        let whole = try key.privateBytes()
        return Template().with(CKA_VALUE, secret: whole.slice(key.publicBytes.count..<whole.count))
    }
}

private struct RSAOnToken: TokenKeyFamily {
    let type: KeyType
    var signatures: [SignaturePrimitive] { [.rsaPKCS1] + HashAlgorithm.all.map { .rsaPSS($0) } + [.rsaRaw] }
    var paddings: [EncryptionPadding] { [.pkcs1, .raw] + HashAlgorithm.all.map { .oaep($0) } }
    var agrees: Bool { false }

    var forms: [TokenKeyForm] {
        let size = Template().with(CKA_MODULUS_BITS, number: CK_ULONG(type.bits)).with(CKA_PUBLIC_EXPONENT, [1, 0, 1])
        return [TokenKeyForm(keyType: CKK_RSA, generator: CKM_RSA_PKCS_KEY_PAIR_GEN, size: size)]
    }

    func attributes(ofPublic key: KeyMaterial) throws -> Template {
        let (modulus, exponent) = try key.rsaPublicNumbers()
        return Template().with(CKA_MODULUS, modulus).with(CKA_PUBLIC_EXPONENT, exponent)
    }

    func attributes(ofPrivate key: KeyMaterial) throws -> Template {
        let names = [CKA_PRIVATE_EXPONENT, CKA_PRIME_1, CKA_PRIME_2, CKA_EXPONENT_1, CKA_EXPONENT_2, CKA_COEFFICIENT]
        return try zip(names, key.rsaPrivateNumbers()).reduce(attributes(ofPublic: key)) { $0.with($1.0, secret: $1.1) }
    }
}

private struct Curve25519OnToken: TokenKeyFamily {
    // PKCS#11 3.0 added these, and p11-kit's header may be older.
    private static let montgomeryKey: CK_KEY_TYPE = 0x41
    private static let edwardsGenerator: CK_MECHANISM_TYPE = 0x1055
    private static let montgomeryGenerator: CK_MECHANISM_TYPE = 0x1056

    let signs: Bool
    var signatures: [SignaturePrimitive] { signs ? [.ed25519] : [] }
    var paddings: [EncryptionPadding] { [] }
    var agrees: Bool { !signs }

    var forms: [TokenKeyForm] {
        // The curve goes by a DER string or by its object identifier, and most modules take only one of them.
        let name = Bytes((signs ? "edwards25519" : "curve25519").utf8)
        let curves: [Bytes] = [[0x13, UInt8(name.count)] + name, [6, 3, 0x2B, 0x65, signs ? 0x70 : 0x6E]]
        let edwards = curves.map { TokenKeyForm(keyType: CKK_EC_EDWARDS, generator: Self.edwardsGenerator, curve: $0) }
        guard !signs else { return edwards }
        // ykcs11 2.7 wants the string with a length that is one too many, and SoftHSM 2.6 files X25519 under Edwards.
        let montgomery = (curves + [[0x13, UInt8(name.count + 1)] + name]).map {
            TokenKeyForm(keyType: Self.montgomeryKey, generator: Self.montgomeryGenerator, curve: $0)
        }
        return montgomery + edwards
    }

    func attributes(ofPublic key: KeyMaterial) -> Template { Template(point: key.publicBytes) }

    func attributes(ofPrivate key: KeyMaterial) throws -> Template {
        Template().with(CKA_VALUE, secret: try key.privateBytes())
    }
}

extension Template {
    /// PKCS#11 wants a point inside a DER octet string.
    fileprivate init(point: Bytes) {
        self = Template().with(CKA_EC_POINT, [4] + (point.count < 0x80 ? [] : [0x81]) + [UInt8(point.count)] + point)
    }
}

extension TokenSession {
    /// The public key in an object's own attributes, which private keys have on some tokens only.
    func publicKey(of object: CK_OBJECT_HANDLE) throws -> KeyMaterial? {
        guard try number(CKA_KEY_TYPE, of: object) != CKK_RSA else {
            guard let modulus = try bytes(CKA_MODULUS, of: object),
                let exponent = try bytes(CKA_PUBLIC_EXPONENT, of: object)
            else { return nil }
            return try? KeyMaterial.rsaPublicKey(modulus: modulus, exponent: exponent)
        }
        guard let curve = try bytes(CKA_EC_PARAMS, of: object),
            let type = try KeyType.generable.first(where: { try $0.onToken.forms.contains { $0.curve == curve } }),
            let point = try bytes(CKA_EC_POINT, of: object)
        else { return nil }
        // Modules give the point bare, in DER, or in broken DER, but it always comes last.
        let length = KeyType.curves.contains(type) ? 1 + 2 * type.byteCount : type.byteCount
        return try? KeyMaterial.publicKey(Bytes(point.suffix(length)), family: type.family)
    }
}
