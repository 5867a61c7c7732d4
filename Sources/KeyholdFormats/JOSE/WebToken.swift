import FoundationEssentials

/// A JSON Web Token that ``WebKeySet/verify(_:issuer:audience:leeway:at:)`` has accepted.
public struct WebToken: Sendable {
    /// The key that signed it.
    public let publicKey: PublicKey
    /// The algorithm that it was signed with.
    public let algorithm: WebTokenAlgorithm
    package let header: JSON
    package let json: JSON

    /// The header's `kid`.
    public var keyID: String? { header["kid"].string }

    /// The header's `typ`. Check it where tokens of several kinds share a key, as with OAuth's `at+jwt`.
    public var type: String? { header["typ"].string }

    /// The header as a JSON object.
    public var headerJSON: Data { Data(header.serialized.utf8) }

    /// The claims as a JSON object.
    public var claimsJSON: Data { Data(json.serialized.utf8) }

    /// The claims as a type of your own. Its dates are read as seconds since 1970.
    public func claims<Claims: Decodable>(as type: Claims.Type) throws -> Claims {
        let decoder = JSONDecoder()
        decoder.dateDecodingStrategy = .secondsSince1970
        do {
            return try decoder.decode(type, from: claimsJSON)
        } catch {
            let member = (error as? DecodingError)?.faultyMember.map { ": \($0)" } ?? ""
            throw KeychainError(
                .invalidInput, "the token's claims do not fit \(type)\(member)",
                nextStep: "compare the type with claimsJSON")
        }
    }
}

// The rules for claims (RFC 7519 §4.1).
extension WebToken {
    static func requireWithinLimit(_ size: Int) throws {
        guard size > KeyFile.sizeLimit else { return }
        throw KeychainError(
            .invalidInput, "the token is larger than the limit of \(describeSize(KeyFile.sizeLimit))",
            nextStep: "put less in its claims")
    }

    package static func members(inClaimsFile file: Bytes) throws -> [(name: String, value: JSON)] {
        try requireWithinLimit(file.count)
        return try JSONReader.members(in: SavedText.utf8(from: file)).map { name, value, line in
            guard let expected = unmetType(of: name, value) else { return (name, value) }
            throw KeychainError(
                .invalidInput, "line \(line): the claim \(name.quoted) is not \(expected)",
                nextStep: "correct it, since verifiers would refuse the token")
        }
    }

    func check(issuer: String?, audience: String?, leeway: Duration, at now: Date) throws {
        for name in ["exp", "nbf", "iss", "aud"] {
            guard let expected = json.member(name).flatMap({ Self.unmetType(of: name, $0) }) else { continue }
            throw WebTokenRejection.malformed.error("its claim \(name.quoted) is not \(expected)")
        }
        let (now, leeway) = (now.timeIntervalSince1970, leeway / .seconds(1))
        if let end = json["exp"].seconds, !(now - leeway < end) {
            throw WebTokenRejection.expired.error("it has expired", nextStep: "get a new token")
        }
        if let start = json["nbf"].seconds, !(now + leeway >= start) {
            throw WebTokenRejection.notYetValid.error("it is not valid yet", nextStep: "wait, or check the clock")
        }
        if let issuer, !json["iss"].isExactly(issuer) {
            throw WebTokenRejection.wrongIssuer.error("its issuer is not \(issuer.quoted)")
        }
        if let audience, !(json["aud"].items ?? [json["aud"]]).contains(where: { $0.isExactly(audience) }) {
            throw WebTokenRejection.wrongAudience.error("its audience is not \(audience.quoted)")
        }
        // §4.1.3: a token that was meant for another service must not pass just because this one gave no name.
        if audience == nil, json.member("aud") != nil {
            throw WebTokenRejection.wrongAudience.error(
                "it is for the audience \(json["aud"].display.quoted), and none is expected",
                nextStep: "name the audience that you are (--audience)")
        }
    }

    static func encode(_ claims: some Encodable) throws -> Data {
        let encoder = JSONEncoder()
        encoder.outputFormatting = .sortedKeys
        encoder.dateEncodingStrategy = .custom { try $0.timeIntervalSince1970.rounded(.down).encode(to: $1) }
        guard let json = try? encoder.encode(claims) else {
            throw KeychainError(
                .invalidInput, "the claims or the header cannot be written as JSON",
                nextStep: "check their encoding, and for infinite numbers")
        }
        return json
    }

    private static func unmetType(of name: String, _ value: JSON) -> String? {
        switch name {
        case "exp", "nbf", "iat": value.seconds == nil ? "a number of seconds since 1970" : nil
        case "iss": value.string == nil ? "a string" : nil
        case "aud": (value.items ?? [value]).contains { $0.string == nil } ? "a string or a list of strings" : nil
        default: nil
        }
    }
}

extension JSON {
    fileprivate var seconds: Double? {
        switch self {
        case .number(let value): Double(value)
        case .numeral(let digits): Double(digits).flatMap { $0.isFinite ? $0 : nil }
        default: nil
        }
    }

    /// Swift's own comparison takes different spellings of one character as equal.
    func isExactly(_ text: String) -> Bool { string?.utf8.elementsEqual(text.utf8) ?? false }
}
