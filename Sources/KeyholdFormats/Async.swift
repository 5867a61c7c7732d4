import FoundationEssentials

// Each of these runs its blocking twin on one of Keyhold's own threads.
extension PrivateKey {
    /// Makes a request for a certificate of this key.
    public func certificateRequest(subject: String, names: [X509AlternativeName] = [], isAuthority: Bool = false)
        async throws -> X509Request
    {
        try await run { try certificateRequest(subject: subject, names: names, isAuthority: isAuthority) }
    }

    /// Makes a certificate of this key, signed by itself.
    public func selfSignedCertificate(
        subject: String, names: [X509AlternativeName] = [], options: X509Options = X509Options()
    )
        async throws -> X509Certificate
    {
        try await run { try selfSignedCertificate(subject: subject, names: names, options: options) }
    }

    /// Certifies a request's key, subject and alternative names.
    public func issueCertificate(
        for request: X509Request, issuer: X509Certificate, names: [X509AlternativeName]? = nil,
        options: X509Options = X509Options()
    ) async throws -> X509Certificate {
        try await run { try issueCertificate(for: request, issuer: issuer, names: names, options: options) }
    }

    /// Signs a JSON Web Token.
    public func signWebToken(
        claims: some Encodable, lifetime: Duration? = nil, using algorithm: WebTokenAlgorithm? = nil
    )
        async throws -> String
    {
        try await signWebToken(json: Self.encode(claims), lifetime: lifetime, using: algorithm)
    }

    /// Signs a JSON Web Token whose claims are a JSON object already.
    public func signWebToken(
        json: some ContiguousBytes, lifetime: Duration? = nil, using algorithm: WebTokenAlgorithm? = nil
    )
        async throws -> String
    {
        let json = Bytes(copying: json)
        return try await run { try signWebToken(json: json, lifetime: lifetime, using: algorithm) }
    }

    /// Signs `message` as `ssh-keygen -Y sign` does.
    public func sshSignature(for message: some DataProtocol & Sendable, namespace: String) async throws -> String {
        try await run { try sshSignature(for: message, namespace: namespace) }
    }

    /// Signs a file of any size as `ssh-keygen -Y sign` does.
    public func sshSignature(forFileAt path: String, namespace: String) async throws -> String {
        try await run(on: .general) { try sshSignature(forFileAt: path, namespace: namespace) }
    }

    /// Certifies a user's or a host's key, with this key as the authority.
    public func issueSSHCertificate(for key: PublicKey, options: SSHCertificateOptions) async throws -> SSHCertificate {
        try await run { try issueSSHCertificate(for: key, options: options) }
    }
}

extension Keychain {
    /// Every version of the keys with these names, newest first.
    public func webKeySet(named names: [String], rsaAlgorithm: WebTokenAlgorithm? = nil) async throws -> WebKeySet {
        try await reading { try webKeySet(named: names, rsaAlgorithm: rsaAlgorithm) }
    }

    /// Stores each variable of a `.env` file or a flat JSON object as a generic password, all of them or none.
    @discardableResult public func importSecrets(
        from data: some ContiguousBytes, service: String = "", replacing: Bool = false
    )
        async throws -> [String]
    {
        let data = Secret(data)
        return try await changing { try importSecrets(from: data, service: service, replacing: replacing) }
    }
}
