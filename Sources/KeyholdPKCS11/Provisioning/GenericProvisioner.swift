internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// For tokens that follow PKCS#11: the user makes and destroys keys, under IDs of our choosing.
struct GenericProvisioner: KeyProvisioner {
    let token: Token

    var needsManagementKey: Bool { false }

    func uniqueID(for request: KeyPairRequest) throws -> Bytes? {
        guard request.pivSlot == nil, !request.presence.needsTouch else {
            throw KeychainError(
                .unsupported, "only a YubiKey has slots and a touch policy", nextStep: "leave those options out")
        }
        return try Self.randomID(for: request.reservation)
    }

    func create(_ request: KeyPairRequest, id: Bytes?) throws -> TokenKeyInfo {
        var id = try id ?? Self.randomID(for: request.reservation)
        var failure = KeychainError.newKeyMissing
        do {
            id = try token.withSession(.once) { session, _ in
                let key = try place(request, id: id, on: session)
                guard try session.flag(CKA_EXTRACTABLE, of: key) != true,
                    try session.flag(CKA_SENSITIVE, of: key) != false
                else {
                    try session.destroyPair(privateKey: key)
                    throw KeychainError(
                        .unsupported, "it would let the key be read", nextStep: "check the token's policy")
                }
                // Some tokens choose the ID themselves.
                return try session.bytes(CKA_ID, of: key) ?? id
            }
        } catch let error as KeychainError where error.code == .tokenAbsent {
            failure = error
        } catch let error as KeychainError where error.code == .unsupported {
            throw error.refusing(request)
        } catch let error as KeychainError where error.hasStatus(CKR_USER_NOT_LOGGED_IN) {
            throw error.recoded(
                as: error.code,
                nextStep:
                    "if only an administrator may make keys, give the module that password in its own configuration")
        }
        if token.info.profile.needsFreshLoginAfterGeneration { token.disconnect() }
        guard let made = try token.key(withID: id) else { throw failure }
        return made
    }

    func createUnlockSecret(isPermanent: Bool) throws -> Bytes? {
        // A NetHSM makes such a key gladly, and then cannot sign with it.
        guard try token.withSession(.harmless, { session, _ in try session.mechanisms() }).contains(CKM_SHA256_HMAC)
        else {
            return nil
        }
        let id = try Self.randomID(for: .unlock)
        let plain = Template().with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_TOKEN, true).with(CKA_PRIVATE, true)
            .with(CKA_SENSITIVE, true).with(CKA_EXTRACTABLE, false).with(CKA_SIGN, true).with(CKA_ID, id)
            .with(CKA_LABEL, Bytes(ReservedKey.unlock.rawValue.utf8))
        let narrowed = [CKA_ENCRYPT, CKA_DECRYPT, CKA_WRAP, CKA_UNWRAP, CKA_DERIVE].reduce(plain) { $0.with($1, false) }
        let strictness = [
            narrowed.with(CKA_DESTROYABLE, isPermanent && token.info.profile.takesDestroyable ? false : nil), narrowed,
            plain,
        ]
        // A YubiHSM knows the length from the key's type, and refuses to be told it.
        let kinds = [(CKK_GENERIC_SECRET, true), (CKK_SHA256_HMAC, true), (CKK_SHA256_HMAC, false)]
        let templates = kinds.flatMap { type, statesLength in
            strictness.map { $0.with(CKA_KEY_TYPE, number: type).with(CKA_VALUE_LEN, number: statesLength ? 32 : nil) }
        }
        do {
            try token.withSession(.once) { session, _ in
                try session.firstAccepted(of: templates) { try session.generateKey(CKM_GENERIC_SECRET_KEY_GEN, $0) }
            }
            return id
        } catch let error as KeychainError where error.isRefusal {
            return nil
        }
    }

    func complete(_ keys: [TokenKeyInfo], on session: TokenSession) throws -> [TokenKeyInfo] {
        // Only an RSA key can have been given to a keychain as its unlock key.
        let marked = try keys.contains { $0.publicKey?.type.family == .rsa } ? markedPublicKeys(on: session) : []
        return keys.map { key in
            var key = key
            // Keys that Keyhold made have the mark in both their ID and their label, since tokens may drop either.
            key.reservation = [.unlock, .presence].first {
                key.id.starts(with: $0.rawValue.utf8) || key.label.elementsEqual($0.rawValue.utf8)
            }
            if let publicKey = key.publicKey, marked.contains(publicKey.publicBytes) { key.reservation = .unlock }
            return key
        }
    }

    func flaw(ofUnlockKey key: TokenKeyInfo) -> String? { nil }

    /// A key's own attributes are never changed, since on SoftHSM a kill at that moment loses it. So the mark is a data
    /// object beside it.
    func markAsUnlockKey(_ key: TokenKeyInfo, managementKey: Secret?) throws {
        let mark = Self.mark.with(CKA_TOKEN, true).with(CKA_VALUE, key.publicKey?.publicBytes)
        do {
            try token.withSession(.once) { session, _ in try session.create(mark) }
        } catch let error as KeychainError where error.isRefusal || error.code == .readOnly {
            // A token that cannot be written is the very reason to name an existing key.
        }
    }

    /// A token guards only signatures with a PIN, so one comes first.
    func authenticateAgreement(with key: TokenKey, on session: TokenSession, _ connection: TokenConnection) throws {
        guard key.presence.needsPIN else { return }
        for handle in try session.objects(CKO_PRIVATE_KEY, withID: key.id)
        where try key.signsCorrectly(as: handle, on: session) {
            return
        }
        throw key.missing
    }

    func checkDestructible(_ key: TokenKey, isAdopted: Bool, managementKey: () throws -> Secret) throws {
        try token.withSession { session, _ in
            guard
                try !session.keys(id: key.id, completedBy: self).contains(where: {
                    $0.isReserved && $0.publicKey == key.publicKey
                })
            else { throw KeychainError.reservedKey }
            let handles = try session.objects(CKO_PRIVATE_KEY, withID: key.id)
            if handles.isEmpty { try token.requireEveryKeyVisible() }
            for handle in handles where try session.flag(CKA_DESTROYABLE, of: handle) == false {
                throw KeychainError.indestructibleKey
            }
        }
    }

    func destroy(_ key: TokenKey, managementKey: () throws -> Secret) throws -> KeyMaterial? {
        var hasRestarted = false
        let wasFound: Void? = try token.searching { session, connection in
            connection.forgetHandle(of: key.publicKey)
            let (privateHalves, publicHalves) = try halves(of: key, on: session)
            guard !privateHalves.isEmpty || !publicHalves.isEmpty else { return nil }
            let needsRestart = connection.profile.needsRestartToDestroy
            // The restart comes while the session is held, so that no other call meets the module in between.
            defer { if needsRestart { try? session.module.restart(after: session.token.generation) } }
            do {
                try session.destroy(privateHalves: privateHalves, publicHalves: publicHalves)
            } catch let error as KeychainError
                where error.hasStatus(CKR_FUNCTION_FAILED) && needsRestart && !hasRestarted
            {
                hasRestarted = true
                throw error.recoded(as: .tokenAbsent)
            }
            return ()
        }
        guard wasFound != nil,
            try token.withSession(.harmless, { session, _ in try !halves(of: key, on: session).privateKeys.isEmpty })
        else { return nil }
        throw KeychainError(
            .tokenFailed, "the token said that it destroyed the key, and still has it",
            nextStep: "remove it with the vendor's tool")
    }

    func attestation(of key: TokenKey) throws -> (statement: PIVAttestation, issuer: CertificateContents) {
        throw KeychainError(
            .unsupported, "only a YubiKey attests its keys", nextStep: "use the vendor's tool, if it has one for this")
    }

    private static var mark: Template {
        Template().with(CKA_CLASS, number: CKO_DATA).with(CKA_LABEL, Bytes(ReservedKey.unlock.rawValue.utf8))
    }

    private func markedPublicKeys(on session: TokenSession) throws -> [Bytes] {
        do {
            return try session.find(Self.mark).compactMap { try session.bytes(CKA_VALUE, of: $0) }
        } catch let error as KeychainError where error.code == .unsupported {
            return []
        }
    }

    /// It is in letters and digits, which every token takes.
    private static func randomID(for reservation: ReservedKey?) throws -> Bytes {
        try Bytes((reservation.map { "\($0.rawValue)-" } ?? "").utf8) + Randomness.bytes(count: 10).hex.utf8
    }

    /// Generates or imports the pair, and gives the handle of its private half.
    private func place(_ request: KeyPairRequest, id: Bytes, on session: TokenSession) throws -> CK_OBJECT_HANDLE {
        let family = try request.type.onToken
        let named = Template().with(CKA_TOKEN, true).with(CKA_ID, id).with(CKA_LABEL, Bytes(request.label.utf8))
        let encrypts = !family.paddings.isEmpty && request.uses.decrypts
        let publicHalf = named.with(CKA_VERIFY, true).with(CKA_ENCRYPT, encrypts ? true : nil)
        let variants = try family.forms.flatMap { form in
            try privateHalves(for: request, named: named).map { (form, $0) }
        }
        return try session.firstAccepted(of: variants) { form, privateHalf in
            guard let key = request.imported else {
                return try session.generateKeyPair(form, publicHalf: publicHalf, privateHalf: privateHalf)
            }
            let handle = try session.create(
                privateHalf.adding(form, as: CKO_PRIVATE_KEY).adding(family.attributes(ofPrivate: key)))
            do {
                // Some tokens make the public half by themselves.
                if try session.publicKeys(withID: id).isEmpty {
                    try session.create(
                        publicHalf.adding(form, as: CKO_PUBLIC_KEY).adding(family.attributes(ofPublic: key)))
                }
            } catch {
                try session.destroyPair(privateKey: handle)
                throw error
            }
            return handle
        }
    }

    /// The templates to try, the fullest first. Tokens that refuse an attribute get one with fewer.
    private func privateHalves(for request: KeyPairRequest, named: Template) throws -> [Template] {
        let (family, uses, profile) = (try request.type.onToken, request.uses, token.info.profile)
        let statesDecryption = !family.paddings.isEmpty && (uses.decrypts || profile.canForbidDecryption)
        let guarded = named.with(CKA_PRIVATE, true).with(CKA_SENSITIVE, true).with(CKA_SIGN, uses.signs)
            .with(CKA_DECRYPT, statesDecryption ? uses.decrypts : nil)
            .with(CKA_ALWAYS_AUTHENTICATE, request.presence.needsPIN ? true : nil)
        let sealed = guarded.with(CKA_EXTRACTABLE, false)
        let usable = sealed.with(CKA_DERIVE, family.agrees && uses.agrees ? true : nil)
        let narrowed = usable.with(CKA_UNWRAP, false)
            .with(CKA_DESTROYABLE, request.reservation == .unlock && profile.takesDestroyable ? false : nil)
        return [narrowed, usable, sealed, guarded]
    }

    private func halves(of key: TokenKey, on session: TokenSession) throws -> (
        privateKeys: [CK_OBJECT_HANDLE], publicKeys: [CK_OBJECT_HANDLE]
    ) {
        let candidates = try session.objects(CKO_PRIVATE_KEY, withID: key.id)
        let privateKeys = try candidates.filter { try isHandle($0, of: key, among: candidates.count, on: session) }
        let publicKeys = try session.objects(CKO_PUBLIC_KEY, withID: key.id).filter {
            try session.publicKey(of: $0) == key.publicKey
        }
        guard !privateKeys.isEmpty || candidates.isEmpty || publicKeys.isEmpty else {
            throw KeychainError(
                .ambiguous, "the token holds a private key under this key's ID that cannot be matched to it",
                nextStep: "remove the right one with the vendor's tool")
        }
        return (privateKeys, publicKeys)
    }

    private func isHandle(_ handle: CK_OBJECT_HANDLE, of key: TokenKey, among count: Int, on session: TokenSession)
        throws -> Bool
    {
        if let own = try session.publicKey(of: handle) { return own == key.publicKey }
        if key.presence == .none, key.canBeChallenged, try session.flag(CKA_SIGN, of: handle) == true {
            do {
                return try key.signsCorrectly(as: handle, on: session)
            } catch let error as KeychainError where error.isRefusal {
                // A key that cannot sign is matched as one that may not.
            }
        }
        return try count == 1 && key.matchesByAttributes(handle, on: session)
    }
}

extension TokenSession {
    fileprivate func destroyPair(privateKey: CK_OBJECT_HANDLE) throws {
        let publicHalves = try bytes(CKA_ID, of: privateKey).map { try objects(CKO_PUBLIC_KEY, withID: $0) }
        try destroy(privateHalves: [privateKey], publicHalves: publicHalves ?? [])
    }

    /// The private half goes first, so that an interruption leaves the public half to match it by.
    fileprivate func destroy(privateHalves: [CK_OBJECT_HANDLE], publicHalves: [CK_OBJECT_HANDLE]) throws {
        try module.lock.whileChangingObjects {
            for object in privateHalves + publicHalves {
                do {
                    try destroy(object)
                } catch let error as KeychainError where error.isAboutHandle && !privateHalves.contains(object) {
                    // Network HSMs keep a pair as one thing, which went with its private half.
                }
            }
        }
    }
}

extension KeychainError {
    static var indestructibleKey: KeychainError {
        KeychainError(
            .notPermitted, "the token does not let this key be destroyed", nextStep: "remove it with the vendor's tool")
    }
}
