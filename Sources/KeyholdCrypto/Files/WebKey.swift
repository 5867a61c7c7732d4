import FoundationEssentials
import KeyholdBase

/// Keys as JOSE writes them: RFC 7517, RFC 7518 §6 and RFC 8037.
package enum WebKey {
    private static let curves: [String: KeyType] = [
        "P-256": .p256, "P-384": .p384, "P-521": .p521, "Ed25519": .ed25519, "X25519": .x25519,
    ]

    /// The public key with its thumbprint as `kid`, and then `extra`.
    package static func json(of key: KeyMaterial, id: String? = nil, adding extra: [(String, JSON)] = []) throws -> JSON
    {
        let identifier: [(String, JSON)] = [("kid", .text(try id ?? thumbprint(of: key)))]
        let all: [(String, JSON)] = try members(of: key) + identifier + extra
        return .object(all)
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
        guard let kind = json["kty"].string else { throw lacks("kty") }
        if kind == "RSA" { return try .rsaPublicKey(modulus: bytes("n", in: json), exponent: bytes("e", in: json)) }
        guard let type = json["crv"].string.flatMap({ curves[$0] }),
            kind == (type.family == .ellipticCurve ? "EC" : "OKP")
        else {
            throw KeychainError(
                .unsupported,
                "a JSON web key of kty \(kind.quoted) and crv \(json["crv"].display.quoted) is not supported",
                nextStep: "use RSA, EC with P-256, P-384 or P-521, or OKP with Ed25519 or X25519")
        }
        guard type.family == .ellipticCurve else { return try .publicKey(bytes("x", in: json), family: type.family) }
        // Some libraries drop a coordinate's leading zeros.
        let coordinates = try ["x", "y"].flatMap { name -> Bytes in
            guard let padded = try bytes(name, in: json).leftPadded(to: type.byteCount) else { throw lacks(name) }
            return padded
        }
        return try .publicKey([4] + coordinates, family: .ellipticCurve)
    }

    /// `nil` if it is only a public key.
    static func privateKey(_ json: JSON) throws -> KeyMaterial? {
        guard json.member("d") != nil else { return nil }
        func secret(_ name: String) throws -> Secret {
            var number = try bytes(name, in: json)
            defer { number.wipe() }
            return Secret(number)
        }
        let key = try publicKey(json)
        guard key.type.family == .rsa else { return try key.completed(scalar: secret("d")) }
        return try key.completed(privateExponent: secret("d"), primes: (secret("p"), secret("q")))
    }

    /// Those that the thumbprint covers, in its order.
    private static func members(of key: KeyMaterial) throws -> [(String, JSON)] {
        guard let curve = curves.first(where: { $0.value == key.type })?.key else {
            let (modulus, exponent) = try key.rsaPublicNumbers()
            return [("e", JSON(exponent.base64URL)), ("kty", JSON("RSA")), ("n", JSON(modulus.base64URL))]
        }
        guard key.type.family == .ellipticCurve else {
            return [("crv", JSON(curve)), ("kty", JSON("OKP")), ("x", JSON(key.publicBytes.base64URL))]
        }
        let (point, width) = (key.publicBytes.dropFirst(), key.type.byteCount)
        return [
            ("crv", JSON(curve)), ("kty", JSON("EC")), ("x", JSON(point.prefix(width).base64URL)),
            ("y", JSON(point.suffix(width).base64URL)),
        ]
    }

    private static func bytes(_ name: String, in json: JSON) throws -> Bytes {
        // Padding is against the rules, but harmless in a key, and some publishers add it.
        guard let text = json[name].string, let bytes = Bytes(base64URL: text.utf8.filter { $0 != UInt8(ascii: "=") }),
            !bytes.isEmpty
        else { throw lacks(name) }
        return bytes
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
