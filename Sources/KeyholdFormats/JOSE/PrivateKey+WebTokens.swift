import FoundationEssentials

extension PrivateKey {
    /// Signs a JSON Web Token, whose `kid` is the key's RFC 7638 thumbprint.
    ///
    /// - Parameters:
    ///   - claims: Anything that encodes as an object. Its dates become whole seconds since 1970.
    ///   - lifetime: Sets `iat` to now and `exp` this much later, in place of any in `claims`.
    ///   - algorithm: Only an RSA key has a choice.
    /// - Returns: The token in its compact form.
    /// - Throws: `invalidInput` if a registered claim is of the wrong type.
    public func signWebToken(
        claims: some Encodable, lifetime: Duration? = nil, using algorithm: WebTokenAlgorithm? = nil
    ) throws -> String {
        try signWebToken(json: WebToken.encode(claims), lifetime: lifetime, using: algorithm)
    }

    /// Signs a JSON Web Token.
    public func signWebToken(
        claims: some Encodable, lifetime: Duration? = nil, using algorithm: WebTokenAlgorithm? = nil
    ) async throws -> String {
        try await signWebToken(json: WebToken.encode(claims), lifetime: lifetime, using: algorithm)
    }

    /// Signs a JSON Web Token whose claims are a JSON object already. Their order and their digits are kept.
    public func signWebToken(
        json: some ContiguousBytes, lifetime: Duration? = nil, using algorithm: WebTokenAlgorithm? = nil
    ) throws -> String {
        try signWebToken(json: json, header: WebTokenHeader(), lifetime: lifetime, using: algorithm)
    }

    /// Signs a JSON Web Token whose claims are a JSON object already.
    public func signWebToken(
        json: some ContiguousBytes, lifetime: Duration? = nil, using algorithm: WebTokenAlgorithm? = nil
    ) async throws -> String {
        try await signWebToken(json: json, header: WebTokenHeader(), lifetime: lifetime, using: algorithm)
    }

    /// Signs a JSON Web Token with a `kid`, a `typ` or other header members of your own.
    public func signWebToken(
        claims: some Encodable, header: WebTokenHeader, lifetime: Duration? = nil,
        using algorithm: WebTokenAlgorithm? = nil
    ) throws -> String {
        try signWebToken(json: WebToken.encode(claims), header: header, lifetime: lifetime, using: algorithm)
    }

    /// Signs a JSON Web Token with a header of your own.
    public func signWebToken(
        claims: some Encodable, header: WebTokenHeader, lifetime: Duration? = nil,
        using algorithm: WebTokenAlgorithm? = nil
    ) async throws -> String {
        try await signWebToken(json: WebToken.encode(claims), header: header, lifetime: lifetime, using: algorithm)
    }

    /// Signs a JSON Web Token with a header of your own, whose claims are a JSON object already.
    public func signWebToken(
        json: some ContiguousBytes, header: WebTokenHeader, lifetime: Duration? = nil,
        using algorithm: WebTokenAlgorithm? = nil
    ) throws -> String {
        let fitting = try WebTokenAlgorithm.all(for: publicKey)
        let algorithm = algorithm ?? fitting[0]
        guard fitting.contains(algorithm) else {
            throw KeychainError(
                .unsupported, "\(publicKey.material.type) keys cannot sign with \(algorithm)",
                nextStep: "use \(fitting[0])")
        }
        var members = try WebToken.members(inClaimsFile: Bytes(copying: json))
        if let lifetime = try lifetime.map(Lifetime.init) {
            members.removeAll { ["iat", "exp"].contains($0.name) }
            members.append(("iat", .number(Int(lifetime.start.timeIntervalSince1970))))
            members.append(("exp", .number(Int(lifetime.end.timeIntervalSince1970))))
        }
        let header = try header.json(for: publicKey, using: algorithm)
        let signed = [header, .object(members)].map(\.serialized.utf8.base64URL).joined(separator: ".")
        let token = try "\(signed).\(sign(Bytes(signed.utf8), using: algorithm.signature).base64URL)"
        try WebToken.requireWithinLimit(token.utf8.count)
        return token
    }

    /// Signs a JSON Web Token with a header of your own, whose claims are a JSON object already.
    public func signWebToken(
        json: some ContiguousBytes, header: WebTokenHeader, lifetime: Duration? = nil,
        using algorithm: WebTokenAlgorithm? = nil
    ) async throws -> String {
        let json = Bytes(copying: json)
        return try await lane.run { try signWebToken(json: json, header: header, lifetime: lifetime, using: algorithm) }
    }
}

extension PublicKey {
    /// The RFC 7638 thumbprint with SHA-256, which is the `kid` of this key's tokens.
    public var webKeyThumbprint: String {
        get throws { try WebKey.thumbprint(of: material) }
    }
}
