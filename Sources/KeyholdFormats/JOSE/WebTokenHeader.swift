import FoundationEssentials

/// What a token's header has besides `alg`, which the key decides.
///
///     let header = WebTokenHeader(keyID: "ABC123DEFG")
public struct WebTokenHeader: Sendable {
    /// The caller's own members, in order. One that is `null` is left out of the token.
    private var members: [(name: String, value: JSON)] = []

    /// A header whose `kid` is `keyID`, or else the key's RFC 7638 thumbprint, and whose `typ` is `type`, or else `JWT`.
    public init(keyID: String? = nil, type: String? = nil) {
        if let type { members.append(("typ", JSON(type))) }
        if let keyID { members.append(("kid", JSON(keyID))) }
    }

    /// A header with the members of a JSON object, such as `x5c` or `jwk`. `null` leaves `kid` or `typ` out.
    ///
    /// - Throws: `invalidInput` for `alg` or `b64`, and for a `kid` or `typ` that is not a string.
    public init(json: some ContiguousBytes) throws {
        let bytes = Bytes(copying: json)
        try WebToken.requireWithinLimit(bytes.count)
        for member in try JSONReader.members(in: SavedText.utf8(from: bytes)) { try set(member.name, to: member.value) }
    }

    /// Sets any member, such as `x5t` to a string or `x5c` to a list.
    ///
    /// - Throws: `invalidInput` for `alg` or `b64`, and for a `kid` or `typ` that is not a string.
    public mutating func set(_ value: some Encodable, for name: String) throws {
        try set(name, to: JSONReader.object(in: Bytes(WebToken.encode(["value": value])))["value"])
    }

    /// Leaves a member out, even `kid` or `typ`.
    public mutating func remove(_ name: String) { replace(name, with: .null) }

    func json(for key: PublicKey, using algorithm: WebTokenAlgorithm) throws -> JSON {
        let usual = [
            ("alg", JSON(algorithm.description)), ("typ", JSON("JWT")), ("kid", JSON(try key.webKeyThumbprint)),
        ]
        let all =
            usual.filter { name, _ in !members.contains { $0.name == name } } + members.map { ($0.name, $0.value) }
        return .object(all.filter { if case .null = $0.1 { false } else { true } })
    }

    private mutating func set(_ name: String, to value: JSON) throws {
        guard !["alg", "b64"].contains(name) else {
            throw KeychainError(
                .invalidInput, "the header's \(name.quoted) says how the token is signed, and cannot be set",
                nextStep: "leave it out, and name the algorithm apart")
        }
        switch (name, value) {
        case (_, .null), (_, .text): break
        case ("kid", _), ("typ", _):
            throw KeychainError(
                .invalidInput, "the header's \(name.quoted) is not a string", nextStep: "put it in quotes")
        default: break
        }
        replace(name, with: value)
    }

    private mutating func replace(_ name: String, with value: JSON) {
        guard name != "alg" else { return }
        members = members.filter { $0.name != name } + [(name, value)]
    }
}
