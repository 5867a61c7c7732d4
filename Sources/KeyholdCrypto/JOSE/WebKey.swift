import FoundationEssentials
import KeyholdBase

/// How JOSE spells the keys of one family.
protocol WebKeyFamily: KeyFamily {
    /// The members that the thumbprint covers.
    func webMembers(of key: KeyMaterial) throws -> [String: String]
    /// The members that only a private key has.
    func webSecrets(of key: KeyMaterial) throws -> [(String, Secret)]
    /// `nil` if the key is another family's.
    func publicKey(web json: JSON) throws -> KeyMaterial?
    func privateKey(of key: KeyMaterial, web secret: (_ member: String) throws -> Secret) throws -> KeyMaterial
}

/// Keys as JOSE writes them (RFC 7517).
package enum WebKey {
    /// The public key with its thumbprint as `kid`, and then `extra`.
    package static func json(of key: KeyMaterial, id: String? = nil, adding extra: [(String, JSON)] = []) throws -> JSON
    {
        let identifier: [(String, JSON)] = [("kid", .text(try id ?? thumbprint(of: key)))]
        let all: [(String, JSON)] = try members(of: key) + identifier + extra
        return .object(all)
    }

    static func privateJSON(of key: KeyMaterial) throws -> JSON {
        try json(
            of: key,
            adding: family(of: key).webSecrets(of: key).map { ($0, .text($1.withUnsafeBytes { $0.base64URL })) })
    }

    /// RFC 7638.
    package static func thumbprint(of key: KeyMaterial) throws -> String {
        try HashAlgorithm.sha256.digest(of: Bytes(JSON.object(members(of: key)).serialized.utf8)).base64URL
    }

    /// The keys of a set, or the one key, as they are written.
    package static func all(in utf8: Bytes) throws -> [JSON] {
        let document = try JSONReader.object(in: utf8)
        return document["keys"].items ?? [document]
    }

    package static func publicKey(_ json: JSON) throws -> KeyMaterial {
        guard let kind = json["kty"].string else {
            throw KeychainError(
                .invalidInput, "the JSON has no \"kty\", so it is not a JSON web key", nextStep: "give a JWK or a JWKS")
        }
        for case let family as any WebKeyFamily in keyFamilies {
            if let key = try family.publicKey(web: json) { return key }
        }
        throw KeychainError(
            .unsupported, "a JSON web key of kty \(kind.quoted) and crv \(json["crv"].display.quoted) is not supported",
            nextStep: "use RSA, EC with P-256, P-384 or P-521, or OKP with Ed25519 or X25519")
    }

    /// Some libraries write `null` for each member that a key lacks.
    static func isPrivate(_ json: JSON) -> Bool { if case .null = json["d"] { false } else { true } }

    static func privateKey(_ json: JSON) throws -> KeyMaterial {
        guard json["kty"].string != "RSA" || (json["p"].string != nil && json["oth"].items == nil) else {
            throw KeychainError(
                .unsupported, "the RSA web key does not give exactly two primes", nextStep: "export it again as PKCS#8")
        }
        let key = try publicKey(json)
        return try family(of: key).privateKey(of: key) { name in
            var number = try bytes(name, in: json)
            defer { number.wipe() }
            return Secret(number)
        }
    }

    /// Sorted, as the thumbprint needs them.
    private static func members(of key: KeyMaterial) throws -> [(String, JSON)] {
        try family(of: key).webMembers(of: key).sorted { $0.key < $1.key }.map { ($0.key, JSON($0.value)) }
    }

    private static func family(of key: KeyMaterial) throws -> any WebKeyFamily {
        if let family = key.family as? any WebKeyFamily { return family }
        throw KeychainError(.unsupported, "JOSE has no \(key.type) keys", nextStep: "use pem or der")
    }

    /// A `width` restores the leading zeros that some libraries drop from a coordinate.
    static func bytes(_ name: String, in json: JSON, width: Int? = nil) throws -> Bytes {
        // Padding is against the rules, but harmless in a key, and some publishers add it.
        guard let text = json[name].string, let bytes = Bytes(base64URL: text.utf8.filter { $0 != UInt8(ascii: "=") }),
            !bytes.isEmpty, let padded = width.map(bytes.leftPadded(to:)) ?? .some(bytes)
        else { throw lacks(name) }
        return padded
    }

    private static func lacks(_ name: String) -> KeychainError {
        KeychainError(
            .invalidInput, "the JSON web key's \(name.quoted) is missing or malformed",
            nextStep: "give a whole JWK or JWKS")
    }
}

extension Sequence<UInt8> {
    package var base64URL: String {
        let digits = Data(self).base64EncodedData().prefix { $0 != UInt8(ascii: "=") }
        return String(decoding: digits.map { $0 == 0x2B ? 0x2D : $0 == 0x2F ? 0x5F : $0 }, as: UTF8.self)
    }
}

extension [UInt8] {
    /// Takes only the one right spelling, so that a token cannot be changed and stay valid.
    package init?(base64URL digits: some Collection<UInt8>) {
        let standard = digits.map { $0 == 0x2D ? 0x2B : $0 == 0x5F ? 0x2F : $0 }
        let padding = Bytes(repeating: UInt8(ascii: "="), count: -digits.count & 3)
        guard let data = Data(base64Encoded: Data(standard + padding)), data.base64URL.utf8.elementsEqual(digits) else {
            return nil
        }
        self.init(data)
    }
}
