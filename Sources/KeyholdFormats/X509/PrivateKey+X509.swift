import FoundationEssentials

extension PrivateKey {
    /// Makes a request for a certificate of this key.
    ///
    /// - Parameters:
    ///   - subject: `CN=example.com,O=Example` as in RFC 4514, or `/O=Example/CN=example.com` as OpenSSL takes it.
    ///   - names: The names that TLS clients check.
    ///   - isAuthority: Whether to ask for the right to sign other certificates.
    /// - Returns: The signed request.
    /// - Throws: `invalidInput` if the subject is malformed.
    public func certificateRequest(subject: String, names: [X509AlternativeName] = [], isAuthority: Bool = false) throws
        -> X509Request
    {
        let draft = try CertificateDraft(
            subject: SubjectName.der(from: subject), key: publicKey.material, names: names.map(\.name),
            isAuthority: isAuthority)
        return try X509Request(draft.request(signedBy: certificateSigner))
    }

    /// Makes a request for a certificate of this key.
    public func certificateRequest(subject: String, names: [X509AlternativeName] = [], isAuthority: Bool = false)
        async throws -> X509Request
    {
        try await lane.run { try certificateRequest(subject: subject, names: names, isAuthority: isAuthority) }
    }

    /// Makes a certificate of this key, signed by itself: a root, if `options` make it an authority.
    public func selfSignedCertificate(
        subject: String, names: [X509AlternativeName] = [], options: X509Options = X509Options()
    ) throws -> X509Certificate {
        try certify(
            publicKey.material, subject: SubjectName.der(from: subject), names: names, chain: nil, options: options)
    }

    /// Makes a certificate of this key, signed by itself.
    public func selfSignedCertificate(
        subject: String, names: [X509AlternativeName] = [], options: X509Options = X509Options()
    ) async throws -> X509Certificate {
        try await lane.run { try selfSignedCertificate(subject: subject, names: names, options: options) }
    }

    /// Certifies a request's key, subject and alternative names. Nothing else that it asks for is granted.
    ///
    /// It records nothing. ``CertificateAuthority`` does, and also renews and revokes.
    ///
    /// - Parameters:
    ///   - request: Check its names first: they are taken on trust.
    ///   - issuer: This key's own certificate, which must be an authority's.
    ///   - names: Alternative names in place of the request's.
    ///   - options: What the certificate is for.
    /// - Returns: A certificate with a random serial number.
    /// - Throws: `notPermitted` if `issuer` has expired, or may not sign such a certificate or for these names.
    public func issueCertificate(
        for request: X509Request, issuer: X509Certificate, names: [X509AlternativeName]? = nil,
        options: X509Options = X509Options()
    ) throws -> X509Certificate {
        try issueCertificate(for: request, under: IssuerChain(issuer.contents), names: names, options: options)
    }

    func issueCertificate(
        for request: X509Request, under chain: IssuerChain, names: [X509AlternativeName]?, options: X509Options
    )
        throws -> X509Certificate
    {
        try requireCertified(by: chain.issuer)
        guard names != nil || !request.contents.names.contains(nil) else {
            throw KeychainError(
                .unsupported, "the request has a name that is not a valid DNS name, IP address, e-mail address or URI",
                nextStep: "give the names that the certificate is to have (--san)")
        }
        try request.publicKey.requireCurrentStrength()
        return try certify(
            request.contents.key, subject: request.contents.subject, names: names ?? request.alternativeNames,
            chain: chain, options: options)
    }

    /// Certifies a request's key, subject and alternative names.
    public func issueCertificate(
        for request: X509Request, issuer: X509Certificate, names: [X509AlternativeName]? = nil,
        options: X509Options = X509Options()
    ) async throws -> X509Certificate {
        try await lane.run { try issueCertificate(for: request, issuer: issuer, names: names, options: options) }
    }

    /// Signs `old` again. With no `chain`, it is signed by itself.
    func renew(_ old: CertificateContents, under chain: IssuerChain?, lifetime: Duration?, urls: [String]) throws
        -> X509Certificate
    {
        guard old.version >= 3 || chain != nil else {
            throw KeychainError(
                .unsupported, "a root from before X.509 version 3 does not say what it is for",
                nextStep: "make a self-signed certificate with the same key and subject")
        }
        try X509Certificate(old).publicKey.requireCurrentStrength()
        var draft = try CertificateDraft(renewing: old)
        draft.distributionPoints = try X509Options.checked(urls: urls)
        let span = try Lifetime(lifetime, renewing: old)
        try chain?.requireAbleToIssue(authority: old.isAuthority, at: span.start)
        return try sign(draft, under: chain, for: span)
    }

    func requireCertified(by certificate: CertificateContents) throws {
        guard try certificate.publicKey() != publicKey.material else { return }
        throw KeychainError(
            .invalidInput, "the certificate of \(certificate.subjectName.quoted) is not that of the signing key",
            nextStep: "give the authority's own certificate and key")
    }

    var certificateSigner: CertificateDraft.Signer { (publicKey.material.type, { Bytes(try sign($0)) }) }

    private func certify(
        _ key: KeyMaterial, subject: Bytes, names: [X509AlternativeName], chain: IssuerChain?,
        options: X509Options
    ) throws -> X509Certificate {
        let lifetime = try Lifetime(for: options)
        guard options.pathLength.map({ options.isAuthority && (0...255).contains($0) }) ?? true else {
            throw KeychainError(
                .invalidInput, "a path length is from 0 to 255, and only for an authority",
                nextStep: "correct it or leave it out")
        }
        var draft = try CertificateDraft(
            subject: subject, key: key, names: names.map(\.name), isAuthority: options.isAuthority)
        try chain?.requireAbleToIssue(authority: options.isAuthority, at: lifetime.start)
        draft.purposes = try options.usages(for: names, under: chain)
        draft.pathLength = [options.pathLength, chain?.pathLength.map { $0 - 1 }].compactMap { $0 }.min()
        draft.distributionPoints = try X509Options.checked(urls: options.revocationListURLs)
        return try sign(draft, under: chain, for: lifetime)
    }

    private func sign(_ draft: CertificateDraft, under chain: IssuerChain?, for lifetime: Lifetime) throws
        -> X509Certificate
    {
        try publicKey.requireCurrentStrength()
        let validity = lifetime.lenientStart...min(lifetime.end, chain?.issuer.notAfter ?? lifetime.end)
        let certificate = try draft.certificate(issuer: chain?.issuer, validity: validity, signedBy: certificateSigner)
        try chain?.requireAccepting(certificate)
        return X509Certificate(certificate)
    }
}

extension Lifetime {
    init(for options: X509Options) throws {
        try self.init(options.lifetime ?? .seconds((options.isAuthority ? 3650 : 365) * 86_400))
    }

    init(_ duration: Duration?, renewing old: CertificateContents) throws {
        if let duration {
            try self.init(duration)
        } else {
            self.init(asLongAs: old.notBefore, until: old.notAfter)
        }
    }
}

extension X509Options {
    /// The purposes that were asked for, or else those of the usual ones that the issuer allows.
    fileprivate func usages(for names: [X509AlternativeName], under chain: IssuerChain?) throws -> [String] {
        // With no host among its names, a TLS client would take the requester's own common name for one.
        var usual: Set<Purpose> = [.client]
        if names.contains(where: \.isHost) { usual.insert(.server) }
        if names.contains(where: { $0.name.kind == .email }) { usual.insert(.email) }
        let wanted = Purpose.all.filter((purposes ?? (isAuthority ? [] : usual)).contains)
        let allowed = wanted.filter { chain?.allows(purpose: $0.usage) ?? true }
        if let chain, let barred = wanted.first(where: { !allowed.contains($0) }), purposes != nil || allowed.isEmpty {
            throw chain.refusal(
                "may not sign for the purpose \(barred)",
                nextStep: "choose one that its extended key usage has (--purpose), or use another authority")
        }
        return allowed.map(\.usage)
    }
}
