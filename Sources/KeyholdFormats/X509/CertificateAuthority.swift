import FoundationEssentials

/// A key and its certificate, with a keychain's record of what they have issued and revoked.
///
/// The record goes with the key. So it outlasts a renewal of the authority's certificate, and the deletion of any
/// certificate. After a rotation, the new key renews and revokes what the older ones issued.
public struct CertificateAuthority: Sendable {
    /// A certificate that has just been signed.
    public struct Issuance: Sendable {
        /// The new certificate.
        public let certificate: X509Certificate
        /// Why it was not recorded: the keychain is read-only, does not hold the key, or grants no right to write.
        /// It can still be renewed and revoked by whoever has the certificate.
        public let recordingFailure: KeychainError?
        /// Whether the issuer's end has made it shorter than was asked for.
        package let isShortened: Bool
    }

    /// The key that signs.
    public let key: PrivateKey
    /// That key's own certificate.
    public let certificate: X509Certificate
    private let keychain: Keychain?
    /// Certificates among which those above the authority may be, besides the keychain's.
    private let others: [CertificateContents]

    /// Makes an authority that keeps its records in `keychain`, beside its key.
    ///
    /// - Throws: `invalidInput` if `certificate` is not that of `key`.
    public init(key: PrivateKey, certificate: X509Certificate, in keychain: Keychain) throws {
        try self.init(key: key, certificate: certificate, others: [], keychain: keychain)
    }

    package init(key: PrivateKey, certificate: X509Certificate, others: [CertificateContents], keychain: Keychain?)
        throws
    {
        try key.requireCertified(by: certificate.contents)
        (self.key, self.certificate, self.others, self.keychain) = (key, certificate, others, keychain)
    }

    // MARK: Issuing

    /// Certifies a request's key, subject and alternative names, and records the certificate.
    ///
    /// - Parameters:
    ///   - request: Check its names first: they are taken on trust.
    ///   - names: Alternative names in place of the request's.
    ///   - options: What the certificate is for.
    /// - Returns: The certificate, and whether it was recorded.
    /// - Throws: `notPermitted` if the authority has expired or is revoked, or may not sign such a certificate, or if
    ///   a certificate of the request's key was revoked as compromised.
    public func issue(
        for request: X509Request, names: [X509AlternativeName]? = nil, options: X509Options = X509Options()
    )
        throws -> Issuance
    {
        let revocations = try keychain.map { try RevocationIndex($0) }
        let chain = try chain(revocations)
        if let revocation = try compromise(ofKey: request.publicKey.hash, in: revocations) {
            throw KeychainError(
                .notPermitted,
                "\(request.subjectName.quoted) is not certified, since a certificate of its key was revoked (\(revocation.reason))",
                nextStep: Self.replaceKey)
        }
        return try record(
            key.issueCertificate(for: request, under: chain, names: names, options: options),
            wanted: Lifetime(for: options))
    }

    /// Certifies a request's key, subject and alternative names, and records the certificate.
    public func issue(
        for request: X509Request, names: [X509AlternativeName]? = nil, options: X509Options = X509Options()
    )
        async throws -> Issuance
    {
        try await lane.run { try issue(for: request, names: names, options: options) }
    }

    /// Signs one of its certificates again, with the same key, subject and extensions, and records the new one.
    ///
    /// - Parameters:
    ///   - old: A certificate that a version of the key signed, which may be a root's own. It stays valid.
    ///   - lifetime: By default as long as that of `old`.
    ///   - revocationListURLs: If there are any, they replace those of `old`.
    /// - Returns: The certificate, and whether it was recorded.
    /// - Throws: `notPermitted` if `old` is revoked, or another certificate of its key was revoked as compromised.
    public func renew(_ old: X509Certificate, lifetime: Duration? = nil, revocationListURLs: [String] = []) throws
        -> Issuance
    {
        _ = try ledger(ofSignerOf: old)
        let revocations = try keychain.map { try RevocationIndex($0) }
        let compromise = try compromise(ofKey: old.contents.publicKeyHash, in: revocations)
        if let revocation = try revocations?.revocation(of: old.contents) ?? compromise {
            let subject = revocation.serialNumber == old.serialNumber ? "it" : "another certificate of its key"
            throw KeychainError(
                .notPermitted,
                "\(old.subjectName.quoted) is not renewed, since \(subject) was revoked (\(revocation.reason))",
                nextStep: compromise != nil || revocation.reason.isCompromise
                    ? Self.replaceKey : "issue a certificate from a request")
        }
        // A root stands by itself, so it can be renewed even after its end.
        let chain = try isOwnRoot(old) ? nil : chain(revocations)
        return try record(
            key.renew(old.contents, under: chain, lifetime: lifetime, urls: revocationListURLs),
            wanted: Lifetime(lifetime, renewing: old.contents))
    }

    /// Signs one of its certificates again, and records the new one.
    public func renew(_ old: X509Certificate, lifetime: Duration? = nil, revocationListURLs: [String] = []) async throws
        -> Issuance
    {
        try await lane.run { try renew(old, lifetime: lifetime, revocationListURLs: revocationListURLs) }
    }

    /// What every version of the key has issued, oldest first.
    public func issuedCertificates() throws -> [IssuedCertificate] { try issuedCertificates(serial: nil) }

    /// What every version of the key has issued, oldest first.
    public func issuedCertificates() async throws -> [IssuedCertificate] {
        try await lane.run { try issuedCertificates() }
    }

    package func issuedCertificates(serial: Bytes?) throws -> [IssuedCertificate] {
        let hashes = try versions().map(\.hash)
        return try keychain?.issuedCertificates(serial: serial).filter { hashes.contains($0.entry.keyHash) } ?? []
    }

    package func hasSigned(_ other: X509Certificate) throws -> Bool { try signer(of: other, among: versions()) != nil }

    // MARK: Revoking

    /// Revokes a certificate that a version of the key signed, recorded or not. Verifiers learn of it from the next list.
    ///
    /// It cannot be undone. Doing it again changes nothing, except that a compromise replaces a lesser reason.
    ///
    /// - Throws: `invalidInput` if the certificate is another authority's, or this one's own root.
    @discardableResult public func revoke(_ issued: X509Certificate, reason: X509Revocation.Reason = .unspecified)
        throws
        -> X509Revocation
    {
        guard !isOwnRoot(issued) else {
            throw KeychainError(
                .invalidInput, "\(issued.subjectName.quoted) is the authority's own root, which no list can revoke",
                nextStep: "remove it from the programs that trust it")
        }
        guard let ledger = try ledger(ofSignerOf: issued) else { throw Self.keyIsElsewhere }
        return try ledger.revoke(
            issued.contents.serialNumber, publicKeyHash: issued.contents.publicKeyHash, reason: reason)
    }

    /// Revokes a certificate that a version of the key signed.
    @discardableResult public func revoke(_ issued: X509Certificate, reason: X509Revocation.Reason = .unspecified)
        async throws -> X509Revocation
    {
        try await lane.run { try revoke(issued, reason: reason) }
    }

    /// Revokes the certificate whose serial number's DER integer has these contents, even if none is recorded.
    @discardableResult public func revoke(serialNumber: Data, reason: X509Revocation.Reason = .unspecified) throws
        -> X509Revocation
    {
        guard SerialNumber.isValid(Bytes(serialNumber)) else {
            throw KeychainError(
                .invalidInput, "the serial number is not the contents of a DER integer of up to 64 bytes",
                nextStep: "give it as a certificate's serialNumber has it")
        }
        if let issued = try issuedCertificates(serial: Bytes(serialNumber)).last {
            return try revoke(issued.certificate, reason: reason)
        }
        return try ownLedger().revoke(Bytes(serialNumber), publicKeyHash: nil, reason: reason)
    }

    /// Revokes the certificate with this serial number, even if none is recorded.
    @discardableResult public func revoke(serialNumber: Data, reason: X509Revocation.Reason = .unspecified) async throws
        -> X509Revocation
    {
        try await lane.run { try revoke(serialNumber: serialNumber, reason: reason) }
    }

    /// Signs a list of every revocation, with a higher number than any list before it.
    ///
    /// - Parameters:
    ///   - lifetime: How long verifiers accept it. By default 30 days.
    ///   - previous: A list that this key signed. Its revocations are recorded if the keychain lacks them, as it may
    ///     after a backup is restored.
    /// - Returns: The list.
    /// - Throws: `readOnly` or `notPermitted` if the keychain cannot be written, since the number is kept there.
    public func revocationList(lifetime: Duration? = nil, after previous: X509RevocationList? = nil) throws
        -> X509RevocationList
    {
        try revocationList(lifetime: lifetime, merging: previous.map { [$0] } ?? [])
    }

    package func revocationList(lifetime: Duration?, merging previous: [X509RevocationList]) throws
        -> X509RevocationList
    {
        let validity = try Lifetime(lifetime ?? .seconds(30 * 86_400))
        guard certificate.isAuthority, certificate.contents.signsLists else {
            throw try IssuerChain(certificate.contents).refusal(
                "may not sign revocation lists", nextStep: "use a certificate that was made as an authority's (--ca)")
        }
        guard previous.allSatisfy({ $0.isSigned(by: key.publicKey) }) else {
            throw KeychainError(
                .verificationFailed, "the previous list was not signed by this authority's key",
                nextStep: "give one that was, or name the version of the key that signed it")
        }
        let (number, revocations) = try ownLedger().nextList(after: previous)
        // The list starts early as certificates do, but not before something that it reports.
        let start = max(validity.lenientStart, min(revocations.map(\.date).max() ?? .distantPast, Date(), validity.end))
        return try X509RevocationList(
            RevocationListContents(
                revocations.map(\.listEntry), number: number, validity: start...validity.end,
                issuer: certificate.contents, signedBy: key.certificateSigner))
    }

    /// Signs a list of every revocation, with a higher number than any list before it.
    public func revocationList(lifetime: Duration? = nil, after previous: X509RevocationList? = nil) async throws
        -> X509RevocationList
    {
        try await lane.run { try revocationList(lifetime: lifetime, after: previous) }
    }

    package func versionThatSigned(_ list: X509RevocationList) throws -> PrivateKey? {
        try versions().first { list.isSigned(by: $0.publicKey) }
    }

    /// The key's other versions whose certificates have been revoked. OpenSSL wants a list that each has signed itself.
    package func otherVersionsWithRevocations() throws -> [PrivateKey] {
        let others = try versions().filter { $0.hash != key.hash }
        guard let keychain, !others.isEmpty else { return [] }
        let hashes = Set(try keychain.all(.entries(.revocation)).map(\.keyHash))
        return others.filter { hashes.contains($0.hash) }
    }

    // MARK: The key's records

    /// A person may be asked for the signature, and then something is written.
    private var lane: Lane { keychain?.lane(for: .slowChange) ?? key.lane }

    private static let replaceKey: String = "make a new key, and have a certificate issued from a request of that key"

    private static var keyIsElsewhere: KeychainError {
        KeychainError(
            .itemNotFound, "an authority's records are kept with its key, and the key is not one of a keychain",
            nextStep: "adopt or import the key, and use it by its name")
    }

    private func isOwnRoot(_ other: X509Certificate) -> Bool {
        other.contents.publicKeyHash == key.hash && other.contents.isSigned(by: other.contents)
    }

    private func versions() throws -> [PrivateKey] { try keychain?.versions(of: key) ?? [] }

    private func compromise(ofKey hash: Bytes, in revocations: RevocationIndex?) throws -> X509Revocation? {
        try revocations?.compromise(ofKey: hash, for: versions(), certificate: certificate.contents)
    }

    private func ledger(of version: PrivateKey, issuer: Bytes) -> AuthorityLedger? {
        keychain.map {
            AuthorityLedger(keychain: $0, issuer: issuer, keyHash: version.hash, group: version.accessGroup)
        }
    }

    private func ownLedger() throws -> AuthorityLedger {
        guard let own = try versions().first, let ledger = ledger(of: own, issuer: certificate.contents.subject) else {
            throw Self.keyIsElsewhere
        }
        return ledger
    }

    private func signer(of issued: X509Certificate, among versions: [PrivateKey]) -> PrivateKey? {
        (versions + [key]).first { issued.contents.isSigned(byKey: $0.publicKey.material) }
    }

    /// `nil` if the key is not the keychain's. The signature is checked, since a record alone proves nothing.
    private func ledger(ofSignerOf issued: X509Certificate) throws -> AuthorityLedger? {
        let versions = try versions()
        guard let signer = signer(of: issued, among: versions) else {
            throw KeychainError(
                .invalidInput,
                "the certificate of \(issued.subjectName.quoted) was not signed by this authority's key; its issuer is \(issued.issuerName.quoted)",
                nextStep: "give the key and the certificate of the authority that issued it")
        }
        return versions.isEmpty ? nil : ledger(of: signer, issuer: issued.contents.issuer)
    }

    private func chain(_ revocations: RevocationIndex?) throws -> IssuerChain {
        let now = Date()
        let chain = try IssuerChain(certificate.contents) { subject in
            // One that has expired here may well have been renewed elsewhere.
            let stored = try keychain?.all(.certificates.subject(Data(subject))) ?? []
            return others + stored.map(\.contents).filter { $0.notAfter > now }
        }
        let (own, compromise) = try (
            revocations?.revocation(of: certificate.contents), compromise(ofKey: key.hash, in: revocations)
        )
        guard let revocation = compromise ?? own else { return chain }
        let isOwn = revocation.serialNumber == certificate.serialNumber
        throw chain.refusal(
            "has been revoked (\(revocation.reason))\(isOwn ? "" : " in another certificate of its key")",
            nextStep: revocation.reason.isCompromise
                ? Self.replaceKey : "have the authority above it issue a new certificate")
    }

    /// A failure that may pass, such as a full disk, throws, and the certificate is never seen.
    private func record(_ issued: X509Certificate, wanted: Lifetime) throws -> Issuance {
        let isShortened = issued.contents.notAfter.timeIntervalSince(issued.contents.notBefore) < wanted.span
        do {
            try ownLedger().record(issued)
            return Issuance(certificate: issued, recordingFailure: nil, isShortened: isShortened)
        } catch let error as KeychainError where [.readOnly, .notPermitted, .itemNotFound].contains(error.code) {
            return Issuance(certificate: issued, recordingFailure: error, isShortened: isShortened)
        }
    }
}
