import FoundationEssentials

/// The public keys that tokens are checked against: a JWKS. Using it needs no token, no keychain and no PIN.
public struct WebKeySet: Sendable {
    private struct Entry: Sendable {
        let key: PublicKey
        let algorithms: [WebTokenAlgorithm]
        /// The `kid` that its publisher gave it.
        var id: String?
    }

    private let entries: [Entry]

    /// A set of these keys. An RSA key serves both RS256 and PS256, unless `rsaAlgorithm` ties it to one.
    public init(_ keys: [PublicKey], rsaAlgorithm: WebTokenAlgorithm? = nil) throws {
        var seen: Set<PublicKey> = []
        entries = try keys.filter { seen.insert($0).inserted }.map { key in
            let fitting = try WebTokenAlgorithm.all(for: key)
            guard let rsaAlgorithm, fitting.contains(.rs256) else { return Entry(key: key, algorithms: fitting) }
            guard fitting.contains(rsaAlgorithm) else {
                throw KeychainError(.unsupported, "\(rsaAlgorithm) is not for RSA keys", nextStep: "use RS256 or PS256")
            }
            return Entry(key: key, algorithms: [rsaAlgorithm])
        }
    }

    /// Reads a JWKS or one JWK. Keys for other uses, types or algorithms are passed over, as RFC 7517 §5 asks.
    ///
    /// - Throws: If that leaves no key.
    public init(importing data: some ContiguousBytes) throws {
        try KeyFile.requireWithinLimit(Secret(data))
        let results = try WebKey.all(in: SavedText.utf8(from: Bytes(copying: data))).map { json in
            Result { try Self.entry(json) }
        }
        entries = results.compactMap { try? $0.get() }
        guard entries.isEmpty else { return }
        _ = try results.first?.get()
        throw KeychainError(.invalidInput, "the key set is empty", nextStep: "get it again from the tokens' issuer")
    }

    /// The keys, in their order.
    public var keys: [PublicKey] { entries.map(\.key) }

    /// The set as JSON, to publish. It holds nothing private.
    public var jsonRepresentation: String {
        get throws { try json().serialized }
    }

    /// Checks a token's signature, its `exp` and `nbf` where it has them, its issuer and its audience.
    ///
    /// The key decides the algorithm. Keys and URLs in the token's own header are ignored.
    ///
    /// - Parameters:
    ///   - token: The compact form.
    ///   - issuer: What `iss` must be, or `nil` for anything.
    ///   - audience: What `aud` must include. With `nil`, a token that names an audience is rejected.
    ///   - leeway: How far the signer's clock may differ from this one.
    ///   - now: The time to check against.
    /// - Returns: The token's claims and its signer.
    /// - Throws: `verificationFailed`, with the reason, for every token that is not acceptable.
    public func verify(
        _ token: String, issuer: String? = nil, audience: String? = nil, leeway: Duration = .zero, at now: Date = Date()
    ) throws -> WebToken {
        guard token.utf8.count <= KeyFile.sizeLimit else {
            throw WebToken.rejection("it is larger than the limit of \(describeSize(KeyFile.sizeLimit))")
        }
        let (payload, key, algorithm) = try verifySignature(of: Bytes(token.utf8))
        guard let claims = try? JSONReader.object(in: payload) else {
            throw WebToken.rejection("its claims are not a JSON object with distinct names")
        }
        let verified = WebToken(publicKey: key, algorithm: algorithm, json: claims)
        try verified.check(issuer: issuer, audience: audience, leeway: leeway, at: now)
        return verified
    }

    /// Checks a compact JWS, whatever its payload.
    package func verifySignature(of token: Bytes) throws -> (payload: Bytes, PublicKey, WebTokenAlgorithm) {
        let parts = token.split(separator: UInt8(ascii: "."), maxSplits: 3, omittingEmptySubsequences: false)
        let decoded = parts.compactMap { Bytes(base64URL: $0) }
        guard parts.count == 3, decoded.count == 3, let header = try? JSONReader.object(in: decoded[0]) else {
            throw WebToken.rejection(
                "it is not a header, claims and a signature in base64url",
                nextStep: "check that it is whole, with nothing added")
        }
        guard header.member("crit") == nil else { throw WebToken.rejection("it depends on a header extension") }
        // A key with no published ID may be known to its signer by any.
        let candidates = entries.filter { header.member("kid") == nil || $0.id.map(header["kid"].isExactly) ?? true }
        guard !candidates.isEmpty else {
            throw WebToken.rejection(
                "no key has the ID \(header["kid"].display.quoted)", nextStep: "get the issuer's current keys")
        }
        var reason = "its algorithm \(header["alg"].display.quoted) is not the key's"
        for entry in candidates {
            guard let algorithm = entry.algorithms.first(where: { header["alg"].isExactly($0.description) }) else {
                continue
            }
            if (try? entry.key.verify(decoded[2], for: token[..<parts[1].endIndex], using: algorithm.signature)) != nil
            {
                return (decoded[1], entry.key, algorithm)
            }
            reason = "its signature does not match"
        }
        throw WebToken.rejection(reason)
    }

    package func json() throws -> JSON {
        let keys = try entries.map { entry in
            let algorithm = entry.algorithms.count == 1 ? [("alg", JSON(entry.algorithms[0].description))] : []
            return try WebKey.json(of: entry.key.material, id: entry.id, adding: [("use", JSON("sig"))] + algorithm)
        }
        return ["keys": .list(keys)]
    }

    private static func entry(_ json: JSON) throws -> Entry {
        let key = try PublicKey(WebKey.publicKey(json))
        let algorithms = try WebTokenAlgorithm.all(for: key).filter {
            json.member("alg")?.isExactly($0.description) ?? true
        }
        guard !algorithms.isEmpty, json.member("use")?.isExactly("sig") ?? true,
            json["key_ops"].items?.contains(where: { $0.isExactly("verify") }) ?? true
        else {
            throw KeychainError(
                .unsupported, "the key is not for signatures, or is for an algorithm that is not supported",
                nextStep: "use \(WebTokenAlgorithm.all.map(\.description).joined(separator: ", "))")
        }
        return Entry(key: key, algorithms: algorithms, id: json["kid"].string)
    }
}

extension Keychain {
    /// Every version of the keys with these names, newest first, so that a rotation breaks no token.
    ///
    /// - Throws: `itemNotFound` if a name has no key.
    public func webKeySet(named names: [String], rsaAlgorithm: WebTokenAlgorithm? = nil) throws -> WebKeySet {
        let keys = try names.flatMap { name in
            let versions = try all(.privateKeys.named(name).includingRetired())
            guard versions.isEmpty else { return versions.reversed().map(\.publicKey) }
            throw KeychainError(.itemNotFound, "there is no key named \(name.quoted)", nextStep: "check the name")
        }
        return try WebKeySet(keys, rsaAlgorithm: rsaAlgorithm)
    }

    /// Every version of the keys with these names, newest first.
    public func webKeySet(named names: [String], rsaAlgorithm: WebTokenAlgorithm? = nil) async throws -> WebKeySet {
        try await lane(for: .reading).run { try webKeySet(named: names, rsaAlgorithm: rsaAlgorithm) }
    }
}
