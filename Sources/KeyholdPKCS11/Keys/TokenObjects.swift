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
    package internal(set) var presence: TokenPresence
    /// What the attributes and the list of mechanisms claim, untried.
    package let abilities: TokenKeyAbilities
    /// What Keyhold or the token's maker keeps the key for, if anything.
    package internal(set) var reservation: ReservedKey?

    package var isReserved: Bool { reservation != nil }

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

    package init(needsPIN: Bool, needsTouch: Bool) {
        self = needsTouch ? (needsPIN ? .pinAndTouch : .touch) : (needsPIN ? .pin : .none)
    }

    package var needsPIN: Bool { rawValue & Self.pin.rawValue != 0 }
    package var needsTouch: Bool { rawValue & Self.touch.rawValue != 0 }
    package var needsPerson: Bool { rawValue != 0 }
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

    func keys(id: Bytes?, label: Bytes? = nil, completedBy provisioner: some KeyProvisioner) throws -> [TokenKeyInfo] {
        let objects = try findPrivate(
            Template().with(CKA_CLASS, number: CKO_PRIVATE_KEY).with(CKA_ID, id).with(CKA_LABEL, label))
        guard let first = objects.first else { return [] }
        let halves = try PublicHalves(
            on: self, id: objects.count == 1 ? unlessDestroyed { try bytes(CKA_ID, of: first) } : id)
        let mechanisms = try mechanisms()
        return try provisioner.complete(
            objects.compactMap { object in
                try unlessDestroyed { try describe(privateKey: object, halves: halves, mechanisms: mechanisms) }
            }.filter { $0.id != Template.transientID }, on: self)
    }

    /// `nil` if another process has destroyed the object that `read` asks about since it was found.
    func unlessDestroyed<Result>(_ read: () throws -> Result?) throws -> Result? {
        do {
            return try read()
        } catch let error as KeychainError where error.isAboutHandle {
            // A logout ends handles too, and must not pass for the loss of a key.
            guard try !token.needsLogin || isLoggedIn() else {
                throw KeychainError(status: CKR_USER_NOT_LOGGED_IN, from: "C_GetAttributeValue")
            }
            return nil
        }
    }

    /// `nil` if the token shows nothing until it has been given a PIN.
    func keysBeforeLogin(id: Bytes? = nil) throws -> [KnownKey]? {
        guard token.profile.showsKeysBeforeLogin else { return nil }
        do {
            return try find(Template().with(CKA_CLASS, number: CKO_PUBLIC_KEY).with(CKA_ID, id)).compactMap { object in
                try publicKey(of: object).map {
                    KnownKey(id: try bytes(CKA_ID, of: object) ?? [], publicKey: $0.publicBytes)
                }
            }
        } catch let error as KeychainError where error.hasStatus(CKR_USER_NOT_LOGGED_IN) {
            return nil
        }
    }

    func mayHold(oneOf keys: [KnownKey]) throws -> Bool {
        try keys.contains { try keysBeforeLogin(id: $0.id)?.contains($0) ?? true }
    }

    /// SoftHSM writes a new key's attributes first and its numbers last, and crashes on the use of one without them.
    private func isHalfMade(_ privateKey: CK_OBJECT_HANDLE) throws -> Bool {
        try token.model.hasPrefix("SoftHSM")
            && [CKA_EC_PARAMS, CKA_MODULUS].allSatisfy { try bytes($0, of: privateKey)?.isEmpty != false }
    }

    private func describe(privateKey object: CK_OBJECT_HANDLE, halves: PublicHalves, mechanisms: [CK_MECHANISM_TYPE])
        throws -> TokenKeyInfo
    {
        let id = try bytes(CKA_ID, of: object) ?? []
        let label = try bytes(CKA_LABEL, of: object) ?? []
        let publicKey = try isHalfMade(object) ? nil : publicKey(of: object) ?? halves.key(id: id, label: label)
        let uses = TokenKeyUses(
            signs: try flag(CKA_SIGN, of: object) ?? true, decrypts: try flag(CKA_DECRYPT, of: object) ?? false,
            agrees: try flag(CKA_DERIVE, of: object) ?? false)
        return TokenKeyInfo(
            id: id, label: label, publicKey: publicKey, isSensitive: try flag(CKA_SENSITIVE, of: object) ?? true,
            isExtractable: try flag(CKA_EXTRACTABLE, of: object) ?? false,
            presence: try flag(CKA_ALWAYS_AUTHENTICATE, of: object) == true ? .pin : .none,
            abilities: try publicKey.map {
                try TokenKeyAbilities(claimedFor: $0.type, uses: uses, mechanisms: mechanisms)
            } ?? [])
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
                let half = try session.unlessDestroyed { () -> (id: Bytes, label: Bytes, key: KeyMaterial)? in
                    let key =
                        objectClass == CKO_PUBLIC_KEY
                        ? try session.publicKey(of: object)
                        : try session.bytes(CKA_VALUE, of: object).flatMap {
                            try? CertificateContents(der: $0)?.publicKey()
                        }
                    return try key.map {
                        (
                            try session.bytes(CKA_ID, of: object) ?? [], try session.bytes(CKA_LABEL, of: object) ?? [],
                            $0
                        )
                    }
                }
                guard let half, !paired.contains(half.id) else { continue }
                entries[half.id, default: []].append((half.label, half.key))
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
    /// Whether making and destroying keys may ask a person for the management key.
    package var needsManagementKey: Bool { provisioner.needsManagementKey }

    /// An ID that only the requested key can ever have, so that it can be found after a crash; or `nil` on a token that
    /// has no such IDs.
    package func uniqueID(for request: KeyPairRequest) throws -> Bytes? { try provisioner.uniqueID(for: request) }

    /// Makes or imports a key pair. The token may choose another ID than `id`, so the one to keep is the result's.
    package func create(_ request: KeyPairRequest, id: Bytes?) throws -> TokenKeyInfo {
        guard info.profile.canGenerateKeys else {
            throw KeychainError(
                .unsupported, "this module cannot make keys, or take them",
                nextStep: "put the key there with the vendor's own tool, then adopt it")
        }
        return try provisioner.create(request, id: id)
    }

    /// The private keys that `uri` matches, reserved ones included.
    package func keys(matching uri: TokenURI = TokenURI()) throws -> [TokenKeyInfo] {
        try searching { session, _ in
            let keys = try session.keys(id: uri.values[.id], label: uri.values[.object], completedBy: provisioner)
            return keys.isEmpty ? nil : keys
        } ?? []
    }

    /// The key with this ID, if there is exactly one and its public half can be read.
    package func key(withID id: Bytes) throws -> TokenKeyInfo? {
        let keys = try keys(matching: TokenKeyInfo.uri(id: id, on: info))
        return keys.count == 1 && keys[0].publicKey != nil ? keys[0] : nil
    }

    /// Throws if the token may hold keys that this user cannot see. No key is called gone before this has passed.
    package func requireEveryKeyVisible() throws { try module.lock.requireReadableFiles(ofToken: info.serial) }

    /// Makes a search that only a token which is there and logged in can answer.
    package func checkLogin() throws {
        try withSession { session, _ in try session.objects(CKO_PRIVATE_KEY, withID: Randomness.bytes(count: 16)) }
    }

    /// How many public keys have no private key under their ID.
    package func lonePublicKeyCount() throws -> Int {
        try withSession { session, _ in
            func ids(of objectClass: CK_OBJECT_CLASS) throws -> [Bytes] {
                try session.findPrivate(Template().with(CKA_CLASS, number: objectClass)).compactMap { object in
                    try session.unlessDestroyed { try session.bytes(CKA_ID, of: object) ?? [] }
                }
            }
            let paired = Set(try ids(of: CKO_PRIVATE_KEY))
            return try ids(of: CKO_PUBLIC_KEY).count { !paired.contains($0) }
        }
    }

    /// The one usable key that `uri` names.
    package func onlyKey(matching uri: TokenURI, allowing allowed: ReservedKey? = nil) throws -> (
        info: TokenKeyInfo, publicKey: KeyMaterial
    ) {
        let all = try keys(matching: uri)
        let unreserved = all.filter { !$0.isReserved }
        let matches = unreserved.isEmpty ? all.filter { $0.reservation == allowed } : unreserved
        guard let key = matches.first else {
            try requireEveryKeyVisible()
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
