internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// A private key as the token describes it.
package struct TokenKeyInfo: Sendable {
    package let id: Bytes
    package let label: Bytes
    /// `nil` when the token shows no public half, or one of a type that Keyhold does not handle.
    package let publicKey: KeyMaterial?
    package let isSensitive: Bool
    package let isExtractable: Bool
    package let presence: TokenPresence
    /// What the attributes and the list of mechanisms claim, untried.
    package let abilities: TokenKeyAbilities
    let isPrivate: Bool

    /// Whether Keyhold keeps the key for its own use.
    package var isReserved: Bool { ReservedKey.isMarked(id: id, label: label) }

    package func uri(on token: TokenInfo) -> TokenURI { Self.uri(id: id, on: token) }

    package static func uri(id: Bytes, on token: TokenInfo) -> TokenURI {
        var uri = token.uri
        uri.values[.id] = id
        uri[text: .type] = "private"
        return uri
    }
}

/// What the token asks of a person each time a key is used.
package enum TokenPresence: UInt8, Sendable {
    case none = 0
    case pin = 1
    case touch = 2
    case pinAndTouch = 3

    package var needsPIN: Bool { rawValue & Self.pin.rawValue != 0 }
    package var needsTouch: Bool { rawValue & Self.touch.rawValue != 0 }
    package var needsPerson: Bool { rawValue != 0 }
}

/// The marker of keys that Keyhold makes for itself. It is in the ID and the label, since tokens may drop either.
package enum ReservedKey {
    package static let unlockLabel: String = "keyhold-unlock"
    package static let presenceLabel: String = "keyhold-presence"

    static func isMarked(id: Bytes, label: Bytes) -> Bool {
        [unlockLabel, presenceLabel].contains { id.starts(with: $0.utf8) || label.elementsEqual($0.utf8) }
    }
}

extension KeyType {
    /// The DER of the curve's object identifier, which is what `CKA_EC_PARAMS` holds.
    var curveParameters: Bytes {
        self == .p256
            ? [6, 8, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 3, 1, 7] : [6, 5, 0x2B, 0x81, 4, 0, self == .p384 ? 0x22 : 0x23]
    }
}

extension TokenSession {
    func objects(_ objectClass: CK_OBJECT_CLASS, withID id: Bytes) throws -> [CK_OBJECT_HANDLE] {
        let template = Template().with(CKA_CLASS, number: objectClass).with(CKA_ID, id)
        return try objectClass == CKO_PRIVATE_KEY || objectClass == CKO_SECRET_KEY
            ? findPrivate(template) : find(template)
    }

    func publicKeys(withID id: Bytes) throws -> [KeyMaterial] {
        try objects(CKO_PUBLIC_KEY, withID: id).compactMap(publicKey)
    }

    /// The public key in an object's own attributes, which private keys have on some tokens only.
    func publicKey(of object: CK_OBJECT_HANDLE) throws -> KeyMaterial? {
        switch try number(CKA_KEY_TYPE, of: object) {
        case CKK_RSA:
            guard let modulus = try bytes(CKA_MODULUS, of: object),
                let exponent = try bytes(CKA_PUBLIC_EXPONENT, of: object)
            else { return nil }
            return try? KeyMaterial.rsaPublicKey(modulus: modulus, exponent: exponent)
        case CKK_EC:
            let parameters = try bytes(CKA_EC_PARAMS, of: object)
            guard let curve = KeyType.curves.first(where: { $0.curveParameters == parameters }),
                let point = try bytes(CKA_EC_POINT, of: object)
            else { return nil }
            // Modules give the point bare, in DER, or in broken DER, but it always comes last.
            return try? KeyMaterial.publicKey(Bytes(point.suffix(1 + 2 * curve.byteCount)), family: .ellipticCurve)
        default:
            return nil
        }
    }

    func describe(privateKey object: CK_OBJECT_HANDLE, halves: PublicHalves, mechanisms: [CK_MECHANISM_TYPE]) throws
        -> TokenKeyInfo
    {
        let id = try bytes(CKA_ID, of: object) ?? []
        let label = try bytes(CKA_LABEL, of: object) ?? []
        let publicKey = try publicKey(of: object) ?? halves.key(id: id, label: label)
        let uses = TokenKeyUses(
            signs: try flag(CKA_SIGN, of: object) ?? true, decrypts: try flag(CKA_DECRYPT, of: object) ?? false,
            agrees: try flag(CKA_DERIVE, of: object) ?? false)
        return TokenKeyInfo(
            id: id, label: label, publicKey: publicKey, isSensitive: try flag(CKA_SENSITIVE, of: object) ?? true,
            isExtractable: try flag(CKA_EXTRACTABLE, of: object) ?? false, presence: try presence(of: object),
            abilities: publicKey.map { TokenKeyAbilities(claimedFor: $0.type, uses: uses, mechanisms: mechanisms) }
                ?? [],
            isPrivate: try flag(CKA_PRIVATE, of: object) ?? true)
    }

    private func presence(of object: CK_OBJECT_HANDLE) throws -> TokenPresence {
        let needsPIN = try flag(CKA_ALWAYS_AUTHENTICATE, of: object) ?? false
        let needsTouch =
            try token.profile.usesPIVSlots && (bytes(PIV.touchPolicyAttribute, of: object)?.first ?? 0) >= 2
        return needsTouch ? (needsPIN ? .pinAndTouch : .touch) : (needsPIN ? .pin : .none)
    }
}

/// The public keys and certificates on a token, for pairing with private keys. Each search reads every object on some
/// tokens, so they are read once.
struct PublicHalves {
    private var entries: [Bytes: [(label: Bytes, key: KeyMaterial)]] = [:]

    init(on session: TokenSession, id: Bytes?) throws {
        for objectClass in [CKO_PUBLIC_KEY, CKO_CERTIFICATE] where id == nil || entries.isEmpty {
            // Where a public key and a certificate disagree, the certificate is the one left over from an older key.
            let paired = Set(entries.keys)
            for object in try session.find(Template().with(CKA_CLASS, number: objectClass).with(CKA_ID, id)) {
                let id = try session.bytes(CKA_ID, of: object) ?? []
                let key =
                    objectClass == CKO_PUBLIC_KEY
                    ? try session.publicKey(of: object)
                    : try session.bytes(CKA_VALUE, of: object).flatMap {
                        try? CertificateContents(der: $0)?.publicKey()
                    }
                guard let key, !paired.contains(id) else { continue }
                entries[id, default: []].append((try session.bytes(CKA_LABEL, of: object) ?? [], key))
            }
        }
    }

    /// The one key that shares the ID, or failing that the ID and the label.
    func key(id: Bytes, label: Bytes) -> KeyMaterial? {
        let sameID = entries[id] ?? []
        let choices = [sameID, sameID.filter { $0.label == label }]
        return choices.first { Set($0.map(\.key.publicBytes)).count == 1 }?.first?.key
    }
}

extension Token {
    /// The private keys that `uri` matches, reserved ones included.
    package func keys(matching uri: TokenURI = TokenURI()) throws -> [TokenKeyInfo] {
        try withSession { session, _ in try session.keys(id: uri.values[.id], label: uri.values[.object]) }
    }

    /// The one usable key that `uri` names.
    package func onlyKey(matching uri: TokenURI) throws -> (info: TokenKeyInfo, publicKey: KeyMaterial) {
        let all = try keys(matching: uri)
        let matches = all.filter { !$0.isReserved && !(info.profile.usesPIVSlots && $0.id == PIV.attestationID) }
        guard let key = matches.first else {
            throw all.isEmpty
                ? KeychainError(
                    .itemNotFound, "no private key on the token \(info.label.quoted) matches the URI",
                    nextStep: "run `keyhold token show` to see its keys")
                : KeychainError.reservedKey
        }
        guard matches.count == 1 else {
            let listed = matches.prefix(20).map { key in
                var uri = key.uri(on: info).filtered { $0 == .id }
                uri.values[.object] = key.label
                return uri.description
            }
            throw KeychainError(
                .ambiguous, "\(matches.count) keys match the URI: \(listed.joined(separator: ", "))",
                nextStep: "add the id of the one that you mean")
        }
        guard let publicKey = key.publicKey else {
            throw KeychainError(
                .unsupported, "the token shows no public key or certificate of a supported type for this key",
                nextStep: "write its public key or certificate to the token under the same ID")
        }
        return (key, publicKey)
    }
}

extension TokenSession {
    func keys(id: Bytes?, label: Bytes? = nil) throws -> [TokenKeyInfo] {
        let objects = try findPrivate(
            Template().with(CKA_CLASS, number: CKO_PRIVATE_KEY).with(CKA_ID, id).with(CKA_LABEL, label))
        guard let first = objects.first else { return [] }
        let halves = try PublicHalves(on: self, id: objects.count == 1 ? bytes(CKA_ID, of: first) : id)
        let mechanisms = try mechanisms()
        return try objects.map { try describe(privateKey: $0, halves: halves, mechanisms: mechanisms) }
    }
}

extension KeychainError {
    package static var reservedKey: KeychainError {
        KeychainError(
            .notPermitted, "that key is reserved: it unlocks or guards a keychain, or attests the token",
            nextStep: "use another key")
    }
}
