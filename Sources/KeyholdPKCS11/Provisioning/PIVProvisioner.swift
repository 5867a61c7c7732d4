internal import CPKCS11
import FoundationEssentials
import KeyholdBase
import KeyholdCrypto

/// For PIV cards, whose keys live in numbered slots.
///
/// Writing a slot takes the management key, and replaces what is there without a warning. A module's list of keys can
/// miss one, so the card itself must say that a slot is empty. A card keeps no labels, so a key's mark is the subject
/// of the certificate in its slot.
struct PIVProvisioner: KeyProvisioner {
    private static let touchPolicyAttribute: CK_ATTRIBUTE_TYPE = 0xD955_4201
    private static let pinPolicyAttribute: CK_ATTRIBUTE_TYPE = 0xD955_4202

    let token: Token

    var needsManagementKey: Bool { true }

    /// Whoever comes next may put their own key in a slot, so its number proves nothing.
    func uniqueID(for request: KeyPairRequest) -> Bytes? { nil }

    func createUnlockSecret(isPermanent: Bool) -> Bytes? { nil }

    func create(_ request: KeyPairRequest, id: Bytes?) throws -> TokenKeyInfo {
        let named = try request.pivSlot.map(PIVSlot.init(writable:))
        try requirePolicyCanBeSet(PIVPolicy(request.presence), in: named)
        return try PIVOfficer(token: token, managementKey: request.managementKey).withAccess { officer in
            var chosen: (slot: PIVSlot, filler: KeyMaterial?)?
            var failure = KeychainError.newKeyMissing
            do {
                try officer.withSession { session in
                    // After a lost connection the key may be in its slot, and must not be made again in another.
                    guard chosen == nil else { return }
                    let place = try freeSlot(named, fillers: request.fillers, on: session)
                    chosen = place
                    try write(request, to: place.slot, on: session)
                }
            } catch let error as KeychainError where error.code == .unsupported && chosen != nil {
                throw error.refusing(request)
            } catch let error as KeychainError where chosen != nil {
                failure = error
            }
            guard let chosen else { throw failure }
            let made = try token.key(withID: chosen.slot.id).flatMap { $0.publicKey == chosen.filler ? nil : $0 }
            guard let publicKey = request.imported ?? made?.publicKey else { throw failure }
            guard made?.publicKey != publicKey || made?.reservation != request.reservation else {
                return try made.orThrow(failure)
            }
            // The connection was lost between the key and its certificate.
            let key = TokenKey(token: token, id: chosen.slot.id, publicKey: publicKey, presence: request.presence)
            try overwrite(key, in: chosen.slot, as: officer) { session in
                try certify(publicKey, in: chosen.slot, as: Self.subject(for: request), on: session)
            }.orThrow(failure)
            return try token.key(withID: chosen.slot.id).orThrow(failure)
        }
    }

    func complete(_ keys: [TokenKeyInfo], on session: TokenSession) throws -> [TokenKeyInfo] {
        try keys.map { key in
            guard let slot = PIVSlot(id: key.id) else { return key }
            var key = key
            key.reservation = try slot == .attestation ? .attestation : mark(of: key.publicKey, in: slot, on: session)
            if let policy = try policy(in: slot, on: session) { key.presence = TokenPresence(policy) }
            return key
        }
    }

    func flaw(ofUnlockKey key: TokenKeyInfo) throws -> String? {
        guard let slot = PIVSlot(id: key.id), let type = key.publicKey?.type else { return nil }
        guard key.abilities.canSign else {
            return "may not sign in slot \(slot) through this module, though it may in 9a"
        }
        let (policy, card) = try token.withSession { session, _ in
            (try self.policy(in: slot, on: session), session.token)
        }
        let skipsPIN =
            try policy.map { $0.pin == .never }
            ?? token.module.takingTurns {
                token.module.logCardsOut()
                return try PIVCard.ask(card) { try $0.signsWithoutPIN(in: slot, as: type) }
            } ?? (slot.defaultPolicy.pin == .never)
        return skipsPIN ? "signs without the PIN" : nil
    }

    /// A key that Keyhold put there must get the mark, or the keychain that owns it would be free to destroy it.
    func markAsUnlockKey(_ key: TokenKeyInfo, managementKey: Secret?) throws {
        guard let slot = PIVSlot(id: key.id), let publicKey = key.publicKey else { return }
        let isOwned = try token.withSession { session, _ in
            try subjects(of: publicKey, in: slot, on: session).contains(where: Self.ownSubjects.contains)
        }
        let unmarked = KeychainError(
            .missingPIN, "another keychain may destroy this key, and marking it takes the card's management key",
            nextStep: "supply the management key from a file, and use Yubico's module; or choose another key")
        do {
            guard token.info.profile.canGenerateKeys else { throw unmarked }
            try PIVOfficer(token: token) { try managementKey.orThrow(unmarked) }.withAccess { officer in
                try officer.withSession { session in
                    guard try mayReplaceCertificate(in: slot, on: session) else { return }
                    try certify(publicKey, in: slot, as: ReservedKey.unlock.rawValue, on: session)
                }
            }
        } catch let error as KeychainError
            where !isOwned && [.missingPIN, .unsupported, .notPermitted].contains(error.code)
        {
            // No keychain destroys an RSA key that it only adopted, so that one can do without the mark.
        }
    }

    /// A card that wants the PIN for each use takes a login just before it, with nothing in between.
    func authenticateAgreement(with key: TokenKey, on session: TokenSession, _ connection: TokenConnection) throws {
        let isDemanded =
            try key.presence.needsPIN
            || session.objects(CKO_PRIVATE_KEY, withID: key.id).contains {
                try session.flag(CKA_ALWAYS_AUTHENTICATE, of: $0) == true
            }
        guard isDemanded else { return }
        connection.forgetHandle(of: key.publicKey)
        try token.logInAfresh(on: session, with: key.presence.needsPIN ? key.credential : nil)
    }

    func checkDestructible(_ key: TokenKey, isAdopted: Bool, managementKey: () throws -> Secret) throws {
        guard token.info.profile.canGenerateKeys else { throw KeychainError.indestructibleKey }
        if let held = try token.key(withID: key.id), held.publicKey == key.publicKey, held.isReserved {
            throw KeychainError.reservedKey
        }
        // A key that was given to a keychain, or that version 1.0.0 made for one, has no mark.
        guard !(isAdopted && UnlockKey.fits(key.publicKey.type) && key.presence == .none) else {
            throw KeychainError(
                .notPermitted, "this RSA key may unlock another keychain, which the card cannot show",
                nextStep:
                    "delete it without destroying it; if you are sure that no keychain needs it, remove it with the card's own tool"
            )
        }
        if let slot = PIVSlot(id: key.id) { _ = try occupant(of: slot) }
        try withoutActuallyEscaping(managementKey) { managementKey in
            try PIVOfficer(token: token, managementKey: managementKey).withAccess { try $0.withSession { _ in } }
        }
    }

    /// Yubico's module deletes only a slot's certificate, and the key comes back. Generating over it is what kills it.
    func destroy(_ key: TokenKey, managementKey: () throws -> Secret) throws -> KeyMaterial? {
        guard let slot = PIVSlot(id: key.id), slot != .attestation else { throw KeychainError.reservedKey }
        return try withoutActuallyEscaping(managementKey) { managementKey in
            var filler = KeyPairRequest(type: .p256, label: "", uses: .signing, managementKey: managementKey)
            filler.reservation = .filler
            return try PIVOfficer(token: token, managementKey: managementKey).withAccess { officer in
                let made = try overwrite(key, in: slot, as: officer) { try write(filler, to: slot, on: $0) }
                guard made != key.publicKey else {
                    throw KeychainError(
                        .tokenFailed, "the key is still in its PIV slot", nextStep: "delete it with the card's own tool"
                    )
                }
                return made
            }
        }
    }

    func attestation(of key: TokenKey) throws -> (statement: PIVAttestation, issuer: CertificateContents) {
        guard token.info.profile.canGenerateKeys, let slot = PIVSlot(id: key.id) else {
            throw KeychainError(
                .unsupported, "this module passes on no attestations", nextStep: "use Yubico's module, ykcs11")
        }
        let found = try token.searching { session, _ -> (PIVAttestation, CertificateContents)? in
            guard
                let statement = try certificates(in: slot, on: session).compactMap(PIVAttestation.init)
                    .first(where: { (try? $0.certificate.publicKey()) == key.publicKey }),
                let issuer = try certificates(in: .attestation, on: session).first(
                    where: statement.certificate.isSigned)
            else { return nil }
            return (statement, issuer)
        }
        guard let found else {
            throw KeychainError(
                .unsupported, "the YubiKey does not attest this key, as it never does one that was imported",
                nextStep: "attest a key that was made on a YubiKey with firmware 4.3 or later")
        }
        return found
    }

    // MARK: Choosing a slot

    private func freeSlot(_ named: PIVSlot?, fillers: [Bytes], on session: TokenSession) throws -> (
        slot: PIVSlot, filler: KeyMaterial?
    ) {
        for slot in named.map({ [$0] }) ?? PIVSlot.retired {
            do {
                let listed = try session.publicKeys(withID: slot.id).first
                if try isFree(slot, listedAs: listed, fillers: fillers, on: session) { return (slot, listed) }
            } catch let error as KeychainError where error.code == .tokenFailed && named == nil {
                continue
            }
        }
        throw named.map {
            KeychainError(
                .duplicateItem, "PIV slot \($0) holds a key or a certificate",
                nextStep: "choose another slot, or adopt that key")
        }
            ?? KeychainError(
                .tokenFailed, "no retired PIV slot is empty",
                nextStep: "name an empty slot, or delete a key that you no longer need")
    }

    private func isFree(_ slot: PIVSlot, listedAs listed: KeyMaterial?, fillers: [Bytes], on session: TokenSession)
        throws -> Bool
    {
        if let listed {
            guard try fillers.contains(listed.publicBytes) || mark(of: listed, in: slot, on: session) == .filler else {
                return false
            }
            return try confirm(on: session) { try $0.key(in: slot)?.publicKey == listed }
        }
        return try [CKO_PRIVATE_KEY, CKO_CERTIFICATE].allSatisfy { try session.objects($0, withID: slot.id).isEmpty }
            && confirm(on: session) { try !$0.hasCertificate(in: slot) && $0.key(in: slot) == nil }
    }

    /// Has the card bear out what the module's list says. Only a token that imitates a card has none to ask.
    private func confirm(on session: TokenSession, _ question: (PIVCard) throws -> Bool) throws -> Bool {
        guard session.token.profile.isPIVCard else { return true }
        return try PIVCard.ask(session.token, question).orThrow(Self.cardOutOfReach)
    }

    private static let cardOutOfReach: KeychainError = KeychainError(
        .notPermitted, "the card is in none of this machine's readers, so it cannot be asked what its slots hold",
        nextStep: "make and delete its keys on the machine that it is plugged into")

    /// What the card says is in the slot. It throws if there is a key that cannot be told from any other.
    private func occupant(of slot: PIVSlot) throws -> PIVCard.Key? {
        guard token.info.profile.isPIVCard else {
            return try token.key(withID: slot.id).map { PIVCard.Key(publicKey: $0.publicKey) }
        }
        let found = try token.searching { session, _ -> PIVCard.Key?? in
            let key = try PIVCard.ask(session.token) { try $0.key(in: slot) }.orThrow(Self.cardOutOfReach)
            let isHidden =
                try key != nil && key?.publicKey == nil && session.objects(CKO_PRIVATE_KEY, withID: slot.id).isEmpty
            return isHidden ? .none : .some(key)
        }
        return try found.orThrow(
            KeychainError(
                .notPermitted, "PIV slot \(slot) holds a key with no certificate, which the module cannot try",
                nextStep: "write that key's certificate to the slot with the card's own tool, and try again"))
    }

    /// Whether this very key is in the slot. The slot's certificate may be left over from an earlier key.
    private func holds(_ key: TokenKey, in slot: PIVSlot) throws -> Bool {
        guard let occupant = try occupant(of: slot) else { return false }
        if let publicKey = occupant.publicKey { return publicKey == key.publicKey }
        do {
            try KeyTrial(key).proveKeyIsThere()
            return true
        } catch let error as KeychainError where error.code == .itemNotFound {
            return false
        }
    }

    // MARK: Writing a slot

    private static let importedSubject: String = "keyhold-imported"
    private static let generatedSubject: String = "keyhold-generated"
    private static let ownSubjects: [String] = [importedSubject, generatedSubject]

    private static func subject(for request: KeyPairRequest) -> String {
        request.reservation?.rawValue ?? (request.imported == nil ? generatedSubject : importedSubject)
    }

    /// Runs `write` only if the slot holds `key`. That is asked again after a lost connection, since the card may have
    /// been in other hands meanwhile.
    private func overwrite<Result>(
        _ key: TokenKey, in slot: PIVSlot, as officer: PIVOfficer.Access, _ write: (TokenSession) throws -> Result
    ) throws -> Result? {
        try token.reconnecting(while: { true }) { try holds(key, in: slot) ? officer.withSession(.once, write) : nil }
    }

    /// Only ours may be, and the placeholder that Yubico's module writes. The module leaves out one that it cannot read.
    private func mayReplaceCertificate(in slot: PIVSlot, on session: TokenSession) throws -> Bool {
        let subjects = try certificates(in: slot, on: session).filter { PIVAttestation($0) == nil }.map(\.summary)
        guard !subjects.isEmpty else { return try confirm(on: session) { try !$0.hasCertificate(in: slot) } }
        return subjects.allSatisfy((Self.ownSubjects + ["YubiKey PIV Slot \(slot)"]).contains)
    }

    private func requirePolicyCanBeSet(_ policy: PIVPolicy, in slot: PIVSlot?) throws {
        guard !token.info.profile.takesPIVPolicies else { return }
        let given = (slot ?? PIVSlot.retired[0]).defaultPolicy
        // A key that asks for the PIN more often than it must is given it each time.
        guard policy.touch != .never || given.pin == .never || (policy.pin == .always && given.pin != .always) else {
            return
        }
        throw token.info.moduleTooOld(
            to: "set a key's touch or PIN policy",
            otherwise:
                "make the key with yubico-piv-tool and adopt it; or put a new key, never a rotated one, in slot 9c, which always demands the PIN"
        )
    }

    /// Puts a key and a certificate for it in the slot, and gives its public key.
    @discardableResult private func write(_ request: KeyPairRequest, to slot: PIVSlot, on session: TokenSession) throws
        -> KeyMaterial
    {
        let family = try request.type.onToken
        let named = Template().with(CKA_TOKEN, true).with(CKA_ID, slot.id)
        var privateHalf = named.with(CKA_SENSITIVE, true)
        if token.info.profile.takesPIVPolicies {
            // Slots differ in their defaults, so both policies are always stated.
            let policy = PIVPolicy(request.presence)
            privateHalf = privateHalf.with(Self.pinPolicyAttribute, [policy.pin.rawValue])
                .with(Self.touchPolicyAttribute, [policy.touch.rawValue])
        }
        try session.firstAccepted(of: family.forms) { form in
            guard let key = request.imported else {
                _ = try session.generateKeyPair(form, publicHalf: named, privateHalf: privateHalf)
                return
            }
            // A card keeps only the primes of an RSA key and what follows from them, and the module refuses the rest.
            let numbers = try family.attributes(ofPrivate: key).removing(CKA_MODULUS, CKA_PRIVATE_EXPONENT)
            try session.create(privateHalf.adding(form, as: CKO_PRIVATE_KEY).adding(numbers))
        }
        let publicKey = try (request.imported ?? session.publicKeys(withID: slot.id).first).orThrow(.newKeyMissing)
        // Old firmware and OpenSC show an imported key only through its certificate. One that could serve as an unlock
        // key must show that a keychain owns it.
        if request.reservation != nil || request.imported != nil || UnlockKey.fits(request.type) {
            try certify(publicKey, in: slot, as: Self.subject(for: request), on: session)
        }
        return publicKey
    }

    /// The certificate only carries a public key and a name, so a key that is thrown away signs it.
    private func certify(_ publicKey: KeyMaterial, in slot: PIVSlot, as name: String, on session: TokenSession) throws {
        let subject = try SubjectName.der(from: "CN=\(name)")
        let signer = try KeyMaterial.generate(.p256)
        let algorithm = try KeyAlgorithm.preferred(for: .sign, with: .p256)
        let certificate = try CertificateDraft(subject: subject, key: publicKey, names: [], isAuthority: false)
            .certificate(
                issuer: nil, validity: Date()...Date(),
                signedBy: (
                    .p256, { Bytes(try SignatureRequest($0, algorithm: algorithm, key: signer).signature(by: signer)) }
                ))
        try session.create(
            Template().with(CKA_CLASS, number: CKO_CERTIFICATE).with(CKA_CERTIFICATE_TYPE, number: CKC_X_509)
                .with(CKA_TOKEN, true).with(CKA_ID, slot.id).with(CKA_SUBJECT, subject).with(CKA_VALUE, certificate.der)
        )
    }

    // MARK: Reading a slot

    /// Yubico's module lists a slot's attestation beside its certificate.
    private func certificates(in slot: PIVSlot, on session: TokenSession) throws -> [CertificateContents] {
        try session.objects(CKO_CERTIFICATE, withID: slot.id).compactMap {
            try session.bytes(CKA_VALUE, of: $0).flatMap(CertificateContents.init(der:))
        }
    }

    private func subjects(of publicKey: KeyMaterial?, in slot: PIVSlot, on session: TokenSession) throws -> [String] {
        try certificates(in: slot, on: session).filter { (try? $0.publicKey()) == publicKey }.map(\.summary)
    }

    private func mark(of publicKey: KeyMaterial?, in slot: PIVSlot, on session: TokenSession) throws -> ReservedKey? {
        try subjects(of: publicKey, in: slot, on: session).compactMap(ReservedKey.init).first
    }

    /// Before ykcs11 2.3, and in OpenSC, a key's attributes only repeat its slot's defaults. So the card is asked first.
    private func policy(in slot: PIVSlot, on session: TokenSession) throws -> PIVPolicy? {
        if let policy = try PIVCard.ask(session.token, { try $0.describeKey(in: slot) })??.policy { return policy }
        if let statement = try certificates(in: slot, on: session).compactMap(PIVAttestation.init).first {
            return statement.policy
        }
        guard token.info.profile.takesPIVPolicies, let key = try session.objects(CKO_PRIVATE_KEY, withID: slot.id).first
        else { return nil }
        return try PIVPolicy(
            [Self.pinPolicyAttribute, Self.touchPolicyAttribute].flatMap { try session.bytes($0, of: key) ?? [] })
    }
}

extension PIVPolicy {
    fileprivate init(_ presence: TokenPresence) {
        self.init(pin: presence.needsPIN ? .always : .once, touch: presence.needsTouch ? .always : .never)
    }
}

extension TokenPresence {
    fileprivate init(_ policy: PIVPolicy) {
        self.init(needsPIN: policy.pin == .always || policy.pin == .matchAlways, needsTouch: policy.touch != .never)
    }
}

extension Optional {
    fileprivate func orThrow(_ error: KeychainError) throws -> Wrapped {
        guard let self else { throw error }
        return self
    }
}
