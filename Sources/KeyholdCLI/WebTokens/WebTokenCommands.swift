import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let tokenAlgorithm: Option = Option(
        "algorithm", "ALG", choices: WebTokenAlgorithm.all.map { $0.description.lowercased() },
        help: "The algorithm, which only an RSA key leaves open")
    fileprivate static let keyID: Option = Option(
        "kid", "ID", help: "The key's ID in the header (default: its thumbprint)")
    fileprivate static let keyIDs: Option = Option(
        "kid", "ID", help: "The ID to publish for each NAME in turn, which then means one version"
    ).repeating
    fileprivate static let tokenType: Option = Option("typ", "TYPE", help: "The type in the header (default: JWT)")
    fileprivate static let header: Option = Option(
        "header", "FILE", help: "A JSON object of further header members; null leaves kid or typ out")
    fileprivate static let keySet: Option = Option(
        "jwks", "FILE", help: "A JWKS or JWK file, in place of --key; needs no keychain")
    fileprivate static let tokenIssuer: Option = Option("issuer", "ISS", help: "The issuer that the token must name")
    fileprivate static let audience: Option = Option(
        "audience", "AUD", help: "The audience that it must name; needed if it names any")
    fileprivate static let leeway: Option = Option("leeway", "TIME", help: "How far clocks may differ, such as 30s")
}

extension Command {
    static let jwtSign: Command = Command(
        name: "jwt sign", summary: "Sign a JSON object of claims as a token", operands: ["[CLAIMS-FILE]"],
        options: [.key, .validFor, .tokenAlgorithm, .keyID, .tokenType, .header, .output], needs: [[.key]],
        example: #"echo '{"sub":"ada"}' | keyhold jwt sign --key api --valid-for 15m"#
    ) { invocation in
        let destination = try Destination(
            invocation[.output], for: invocation, sparing: [invocation.operand(0), invocation[.header]])
        guard (invocation.operand(0) ?? "-") != "-" || invocation[.header] != "-" else {
            throw invocation.usageError("only one input can be standard input")
        }
        let lifetime = try invocation.duration(.validFor)
        var header =
            try invocation[.header].map { try Input.parse($0) { try WebTokenHeader(json: $0) } } ?? WebTokenHeader()
        if let type = invocation[.tokenType] { try header.set(type, for: "typ") }
        if let id = invocation[.keyID] { try header.set(id, for: "kid") }
        let claims = try Input.parse(invocation.operand(0)) {
            JSON.object(try WebToken.members(inClaimsFile: Bytes(copying: $0)))
        }
        let token = try KeyResolver(invocation).key(invocation.required(.key)).signWebToken(
            json: Bytes(claims.serialized.utf8), header: header, lifetime: lifetime, using: invocation.webTokenAlgorithm
        )
        // Whoever holds a token can use it, so its file is private.
        try destination.deliver(Bytes((token + (invocation.has(.json) ? "" : "\n")).utf8), isSecret: true)
        if lifetime == nil, claims.member("exp") == nil, !invocation.has(.json) {
            Report.note("the token never expires; --valid-for limits it")
        }
    }

    static let jwtVerify: Command = Command(
        name: "jwt verify", summary: "Check a token, and print its claims", operands: ["[FILE]"],
        options: [.key, .keySet, .publicKey, .tokenIssuer, .audience, .leeway, .tokenAlgorithm],
        needs: [[.key, .keySet, .publicKey]],
        example: "keyhold jwt verify --jwks jwks.json --issuer https://id.example --audience api token.jwt"
    ) { invocation in
        guard (invocation.operand(0) ?? "-") != "-" || (invocation[.keySet] ?? invocation[.publicKey]) != "-" else {
            throw invocation.usageError("only one input can be standard input")
        }
        let leeway = try invocation.duration(.leeway) ?? .zero
        let words = try Input.parse(invocation.operand(0)) {
            try String(decoding: SavedText.utf8(from: Bytes(copying: $0)), as: UTF8.self).split(
                whereSeparator: \.isWhitespace)
        }
        let keys =
            try invocation[.keySet].map { try Input.parse($0) { try WebKeySet(importing: $0) } }
            ?? WebKeySet(KeyResolver.publicKeys(of: invocation, everyVersion: true).fitForWebTokens)
        // People copy a token with its HTTP scheme, and mail wraps it.
        let token = try keys.judge(
            words.drop { $0.lowercased() == "bearer" }.joined(), issuer: invocation[.tokenIssuer],
            audience: invocation[.audience], leeway: leeway)
        if let wanted = invocation.webTokenAlgorithm, token.algorithm.signature != wanted.signature {
            throw WebTokenRejection.unsupported.error(
                "its algorithm is \(token.algorithm), not \(wanted)",
                nextStep: "check its signer's settings")
        }
        let report: JSON = [
            "valid": .bool(true), "algorithm": JSON(token.algorithm.description),
            "thumbprint": JSON(try token.publicKey.webKeyThumbprint), "claims": token.json,
            "kid": JSON(token.keyID), "typ": JSON(token.type),
        ]
        try Report.print((invocation.has(.json) ? report : token.json).serialized + "\n")
    }

    static let jwtKeySet: Command = Command(
        name: "jwt jwks", summary: "Print the JWKS of every version of some keys", operands: ["NAME..."],
        options: [.tokenAlgorithm, .keyIDs, .output], example: "keyhold jwt jwks api -o jwks.json"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation)
        let resolver = try KeyResolver(invocation)
        let (names, ids) = (invocation.operands, invocation.all(.keyIDs))
        guard ids.isEmpty || (ids.count == names.count && Set(ids).count == ids.count) else {
            throw invocation.usageError("each NAME needs a --kid of its own")
        }
        let keys =
            try ids.isEmpty
            ? WebKeySet(
                names.flatMap { try resolver.keys($0, everyVersion: true).map(\.publicKey).fitForWebTokens },
                rsaAlgorithm: invocation.webTokenAlgorithm)
            : WebKeySet(
                keysByID: Dictionary(zip(ids, names.map { try resolver.key($0).publicKey })) { $1 },
                rsaAlgorithm: invocation.webTokenAlgorithm)
        let json = Bytes(try (keys.jsonRepresentation + "\n").utf8)
        if destination.path == nil { try destination.write(json) } else { try destination.deliver(json) }
    }
}
