import FoundationEssentials

/// The public keys that tokens are checked against: a JWKS. Using it needs no token, no keychain and no PIN.
public struct WebKeySet: Sendable {
    private struct Entry: Sendable {
        let key: PublicKey
        let algorithms: [WebTokenAlgorithm]
        /// The `kid` that its publisher gave it.
        let id: String?

        /// `nil` if the key is to be tied to an algorithm that it cannot serve.
        init?(_ key: PublicKey, tiedTo tie: WebTokenAlgorithm? = nil, id: String? = nil) throws {
            let fitting = try WebTokenAlgorithm.all(for: key)
            guard tie.map(fitting.contains) ?? true else { return nil }
            (self.key, self.id) = (key, id)
            algorithms =
                tie.map { tie in [tie] + fitting.filter { $0 != tie && $0.signature == tie.signature } } ?? fitting
        }
    }

    private let entries: [Entry]
    /// The keys that were passed over and why, so that a token of theirs is not taken for a forgery.
    private let unread: [(id: String?, error: KeychainError)]

    /// A set of these keys. An RSA key serves every RSA algorithm, unless `rsaAlgorithm` ties it to one.
    public init(_ keys: [PublicKey], rsaAlgorithm: WebTokenAlgorithm? = nil) throws {
        var seen: Set<PublicKey> = []
        try self.init(
            identified: keys.filter { seen.insert($0).inserted }.map { (nil, $0) }, rsaAlgorithm: rsaAlgorithm)
    }

    /// A set of keys under IDs of your own, for tokens that are signed with those as their ``WebTokenHeader``'s `kid`.
    public init(keysByID: [String: PublicKey], rsaAlgorithm: WebTokenAlgorithm? = nil) throws {
        try self.init(identified: keysByID.sorted { $0.key < $1.key }.map { ($0, $1) }, rsaAlgorithm: rsaAlgorithm)
    }

    private init(identified keys: [(id: String?, key: PublicKey)], rsaAlgorithm: WebTokenAlgorithm?) throws {
        unread = []
        entries = try keys.map { id, key in
            let isTied = key.material.type.family == .rsa || (rsaAlgorithm == .ed25519 && key.material.type == .ed25519)
            if let entry = try Entry(key, tiedTo: isTied ? rsaAlgorithm : nil, id: id) { return entry }
            throw KeychainError(
                .unsupported, "\(rsaAlgorithm?.description ?? "") is not for RSA keys",
                nextStep: "use one such as RS256 or PS256")
        }
    }

    /// Reads a JWKS or one JWK. Keys for other uses, types or algorithms are passed over, as RFC 7517 §5 asks.
    ///
    /// - Throws: If that leaves no key.
    public init(importing data: some ContiguousBytes) throws {
        try KeyFile.requireWithinLimit(Secret(data))
        var entries: [Entry] = []
        var unread: [(id: String?, error: KeychainError)] = []
        for json in try WebKey.all(in: SavedText.utf8(from: Bytes(copying: data))) {
            do {
                entries.append(try Self.entry(json))
            } catch let error as KeychainError {
                unread.append((json["kid"].string, error))
            }
        }
        (self.entries, self.unread) = (entries, unread)
        guard entries.isEmpty else { return }
        throw unread.first?.error
            ?? KeychainError(.invalidInput, "the key set is empty", nextStep: "get it again from the tokens' issuer")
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
    /// - Throws: `verificationFailed` for every token that is not acceptable. The error's `webTokenRejection` says why.
    public func verify(
        _ token: String, issuer: String? = nil, audience: String? = nil, leeway: Duration = .zero, at now: Date = Date()
    ) throws -> WebToken {
        do {
            return try judge(token, issuer: issuer, audience: audience, leeway: leeway, at: now)
        } catch let error as KeychainError where error.code == .unsupported {
            // The token's sender chooses its algorithm, and must not be able to choose a server's error.
            throw WebTokenRejection.unsupported.marking(error.recoded(as: .verificationFailed))
        }
    }

    /// The same, except that it throws `unsupported` for a token that may be sound but cannot be checked here.
    package func judge(_ token: String, issuer: String?, audience: String?, leeway: Duration, at now: Date = Date())
        throws -> WebToken
    {
        guard token.utf8.count <= KeyFile.sizeLimit else {
            throw WebTokenRejection.malformed.error(
                "it is larger than the limit of \(describeSize(KeyFile.sizeLimit))",
                nextStep: "check that it is the right input")
        }
        let (payload, key, algorithm, header) = try verifySignature(of: Bytes(token.utf8))
        guard let claims = try? JSONReader.object(in: payload) else {
            throw WebTokenRejection.malformed.error("its claims are not a JSON object with distinct names")
        }
        let verified = WebToken(publicKey: key, algorithm: algorithm, header: header, json: claims)
        try verified.check(issuer: issuer, audience: audience, leeway: leeway, at: now)
        return verified
    }

    /// Checks a compact JWS, whatever its payload.
    package func verifySignature(of token: Bytes) throws -> (payload: Bytes, PublicKey, WebTokenAlgorithm, header: JSON)
    {
        let parts = token.split(separator: UInt8(ascii: "."), maxSplits: 3, omittingEmptySubsequences: false)
        let decoded = parts.compactMap { Bytes(base64URL: $0) }
        let header = decoded.first.flatMap { try? JSONReader.object(in: $0) }
        if parts.count > 3, header?.member("enc") != nil { throw Self.uncheckable("it is encrypted (JWE)") }
        guard parts.count == 3, decoded.count == 3, let header else {
            throw WebTokenRejection.malformed.error(
                "it is not a header, claims and a signature in base64url",
                nextStep: "check that it is whole, with nothing added")
        }
        guard header.member("crit") == nil else {
            throw WebTokenRejection.unsupported.error(
                "it depends on a header extension", nextStep: "check it with a program that knows the extension")
        }
        let algorithm = try Self.algorithm(in: header)
        // A key with no published ID may be known to its signer by any.
        func fits(_ id: String?) -> Bool { header.given("kid") == nil || id.map(header["kid"].isExactly) ?? true }
        let named = entries.filter { fits($0.id) }
        let candidates = named.filter { $0.algorithms.contains(algorithm) }
        for entry in candidates {
            do {
                try entry.key.verify(decoded[2], for: token[..<parts[1].endIndex], using: algorithm.signature)
                return (decoded[1], entry.key, algorithm, header)
            } catch let error as KeychainError where error.mark == .otherPadding {
                throw WebTokenRejection.badSignature.error(
                    error.reason, nextStep: "have its signer pad as RFC 7518 asks for \(algorithm)")
            } catch let error as KeychainError where error.code == .verificationFailed {
                continue
            }
        }
        if let passedOver = unread.first(where: { fits($0.id) }) {
            guard !candidates.isEmpty else {
                throw Self.uncheckable("its key is passed over: \(passedOver.error.reason)")
            }
            throw WebTokenRejection.badSignature.error(
                "its signature does not match any key that could be read, and one could not: \(passedOver.error.reason)",
                nextStep: "if that is its signer's key, check it with another program")
        }
        guard !named.isEmpty else {
            throw WebTokenRejection.unknownKey.error(
                "no key has the ID \(header["kid"].display.quoted)", nextStep: "get the issuer's current keys")
        }
        // A key with no published ID was tried in any case, but is known to be the one named only by its thumbprint.
        let isKnown = try header.given("kid") == nil || named.contains { try fits($0.id ?? $0.key.webKeyThumbprint) }
        let reason =
            candidates.isEmpty
            ? "its algorithm \(algorithm.description.quoted) is not the key's" : "its signature does not match"
        guard !isKnown else { throw WebTokenRejection.badSignature.error(reason) }
        throw WebTokenRejection.unknownKey.error(
            "\(reason), and no key has its ID", nextStep: "do not trust it unless the issuer's current keys verify it")
    }

    package func json() throws -> JSON {
        let keys = try entries.map { entry in
            let isTied = Set(entry.algorithms.map(\.signature)).count == 1
            let algorithm = isTied ? [("alg", JSON(entry.algorithms[0].description))] : []
            return try WebKey.json(of: entry.key.material, id: entry.id, adding: [("use", JSON("sig"))] + algorithm)
        }
        return ["keys": .list(keys)]
    }

    private static func algorithm(in header: JSON) throws -> WebTokenAlgorithm {
        if let algorithm = WebTokenAlgorithm.all.first(where: { header["alg"].isExactly($0.description) }) {
            return algorithm
        }
        guard let name = header["alg"].string, name.lowercased() != "none" else {
            throw WebTokenRejection.unsupported.error("its algorithm \(header["alg"].display.quoted) is no signature")
        }
        guard !["HS256", "HS384", "HS512"].contains(name) else {
            throw WebTokenRejection.unsupported.error(
                "its algorithm \(name.quoted) takes a shared secret, not a public key",
                nextStep: "if its issuer does sign so, check it with a program that has that secret")
        }
        throw uncheckable("its algorithm \(name.quoted) is not supported")
    }

    private static func uncheckable(_ reason: String) -> KeychainError {
        WebTokenRejection.unsupported.marking(
            KeychainError(
                .unsupported, "the token cannot be checked: \(reason)",
                nextStep: "check it with another program before you use it"))
    }

    private static func entry(_ json: JSON) throws -> Entry {
        let key = try PublicKey(WebKey.publicKey(json))
        let tie = WebTokenAlgorithm.all.first { json["alg"].isExactly($0.description) }
        guard tie != nil || json.given("alg") == nil, json.given("use")?.isExactly("sig") ?? true,
            json["key_ops"].items?.contains(where: { $0.isExactly("verify") }) ?? true,
            let entry = try Entry(key, tiedTo: tie, id: json["kid"].string)
        else {
            throw KeychainError(
                .unsupported, "the key is not for signatures, or is for an algorithm that is not supported",
                nextStep: "use \(WebTokenAlgorithm.all.map(\.description).joined(separator: ", "))")
        }
        return entry
    }
}

extension JSON {
    /// A member that is neither absent nor `null`, which some libraries write for what they leave out.
    fileprivate func given(_ name: String) -> JSON? { if case .null = self[name] { nil } else { self[name] } }
}

extension Keychain {
    /// Every version of the keys with these names, newest first, so that a rotation breaks no token.
    ///
    /// - Throws: `itemNotFound` if a name has no key.
    public func webKeySet(named names: [String], rsaAlgorithm: WebTokenAlgorithm? = nil) throws -> WebKeySet {
        let keys = try names.flatMap { name in
            let versions = try all(.privateKeys.named(name).includingRetired())
            guard versions.isEmpty else { return versions.reversed().map(\.publicKey).fitForWebTokens }
            throw KeychainError(.itemNotFound, "there is no key named \(name.quoted)", nextStep: "check the name")
        }
        return try WebKeySet(keys, rsaAlgorithm: rsaAlgorithm)
    }

    /// Every version of the keys with these names, newest first.
    public func webKeySet(named names: [String], rsaAlgorithm: WebTokenAlgorithm? = nil) async throws -> WebKeySet {
        try await lane(for: .reading).run { try webKeySet(named: names, rsaAlgorithm: rsaAlgorithm) }
    }
}
