internal import COpenSSL
import KeyholdBase

/// P-256, P-384 and P-521. The bare forms are those of X9.63: `04‖X‖Y`, followed by the scalar for a private key.
struct NISTCurveFamily: KeyFamily {
    private static let groups: [String: KeyType] = ["prime256v1": .p256, "secp384r1": .p384, "secp521r1": .p521]
    static let pointOffCurve: KeychainError = KeychainError(
        .invalidInput, "the key's public point is not on its curve",
        nextStep: "the key is damaged or forged, so get it again from its source")

    let name: KeyType.Family = .ellipticCurve
    var generable: [KeyType] { KeyType.curves }

    func name(of type: KeyType) -> String { "p\(type.bits)" }
    func defaultAlgorithms(for type: KeyType) -> [KeyAlgorithm] { [.ecdsa(hash(for: type)), .ecies(.sha256), .ecdh] }

    func type(of handle: OpaquePointer) throws -> KeyType {
        var (name, length) = ([CChar](repeating: 0, count: 80), 0)
        EVP_PKEY_get_group_name(handle, &name, name.count, &length)
        let group = length == 0 ? "custom-curve" : String(decoding: name.prefix(length).map(UInt8.init), as: UTF8.self)
        guard let curve = Self.groups[group] else { throw KeyMaterial.unsupported(group) }
        return curve
    }

    func configure(generator context: OpaquePointer, for type: KeyType) -> Bool {
        EVP_PKEY_CTX_set_group_name(context, "P-\(type.bits)") > 0
    }

    func publicBytes(of handle: OpaquePointer, type: KeyType) throws -> Bytes {
        try [4]
            + [OSSL_PKEY_PARAM_EC_PUB_X, OSSL_PKEY_PARAM_EC_PUB_Y].flatMap {
                Bytes(copying: try KeyMaterial.number($0, of: handle, width: type.byteCount))
            }
    }

    func privateBytes(of key: KeyMaterial) throws -> Secret {
        Secret(joining: [Secret(key.publicBytes), try key.number(OSSL_PKEY_PARAM_PRIV_KEY)])
    }

    /// The point may be compressed, and must be on its curve.
    func publicKey(_ bytes: Bytes) throws -> KeyMaterial {
        guard let curve = curve(ofLength: bytes.count, numbers: bytes.first == 4 ? 2 : 1), (2...4).contains(bytes[0])
        else {
            throw malformed(
                "an X9.63 public key", count: bytes.count, expected: "65, 97 or 133 bytes that start with 04")
        }
        return try key(on: curve, point: Secret(bytes), scalar: nil)
    }

    func privateKey(_ bytes: Secret) throws -> KeyMaterial {
        guard let curve = curve(ofLength: bytes.count, numbers: 3), bytes.withPointer({ $0.pointee }) == 4 else {
            throw malformed(
                "an X9.63 private key", count: bytes.count, expected: "97, 145 or 199 bytes that start with 04")
        }
        let split = bytes.count - curve.byteCount
        return try key(on: curve, point: bytes.slice(0..<split), scalar: bytes.slice(split..<bytes.count))
    }

    private func hash(for type: KeyType) -> HashAlgorithm {
        type == .p384 ? .sha384 : type == .p521 ? .sha512 : .sha256
    }

    private func curve(ofLength length: Int, numbers: Int) -> KeyType? {
        generable.first { 1 + numbers * $0.byteCount == length }
    }

    private func key(on curve: KeyType, point: Secret, scalar: Secret?) throws -> KeyMaterial {
        var parameters = Parameters(
            texts: [OSSL_PKEY_PARAM_GROUP_NAME: "P-\(curve.bits)"], octets: [OSSL_PKEY_PARAM_PUB_KEY: point])
        parameters.numbers[OSSL_PKEY_PARAM_PRIV_KEY] = scalar
        guard let handle = try KeyMaterial.assemble(name, from: parameters) else { throw Self.pointOffCurve }
        return try KeyMaterial(owning: handle)
    }
}

extension NISTCurveFamily: SigningFamily {
    func sign(_ input: Bytes, with primitive: SignaturePrimitive, by key: KeyMaterial) throws -> Bytes {
        try OpenSSL.require(ECDSASignature.raw(fromDER: key.sign(digest: input), curve: key.type), to: "sign")
    }

    func isValid(_ signature: Bytes, for input: Bytes, with: SignaturePrimitive, by key: KeyMaterial) throws -> Bool {
        try signature.count == 2 * key.type.byteCount
            && key.isValid(ECDSASignature.der(fromRaw: signature), forDigest: input)
    }

    func x509Algorithm(for type: KeyType) -> (nid: Int32, parameter: Int32) {
        (OBJ_sn2nid("ecdsa-with-\(hash(for: type))"), V_ASN1_UNDEF)
    }
}

// RFC 5656 §3.1.
extension NISTCurveFamily: SSHKeyFamily {
    func sshName(of type: KeyType) -> String { "ecdsa-sha2-nistp\(type.bits)" }
    func sshFields(of key: KeyMaterial) -> Bytes {
        Bytes.sshString("nistp\(key.type.bits)") + Bytes.sshString(key.publicBytes)
    }

    func publicKey(sshName: String, fields: inout ByteReader) throws -> KeyMaterial? {
        guard sshName.hasPrefix("ecdsa-sha2-") else { return nil }
        _ = try fields.sshString()
        return try publicKey(fields.sshString())
    }

    func privateKey(of key: KeyMaterial, sshFields fields: inout ByteReader) throws -> KeyMaterial {
        let (_, _, scalar) = try (fields.sshString(), fields.sshString(), fields.sshSecretNumber())
        return try key.completed(scalar: scalar.leftPadded(to: key.type.byteCount), after: key.publicBytes)
    }

    func sshPrivateFields(of key: KeyMaterial) throws -> [Secret] {
        [Secret(sshFields(of: key)), try key.number(OSSL_PKEY_PARAM_PRIV_KEY).sshNumber]
    }

    func sshSignature(for type: KeyType, rsaHash: HashAlgorithm, by sign: Signer) throws -> (String, Bytes) {
        let (raw, width) = (try sign(.ecdsa(hash(for: type), encoding: .raw)), type.byteCount)
        return (sshName(of: type), Bytes.sshNumber(raw.prefix(width)) + Bytes.sshNumber(raw.suffix(width)))
    }
}

// RFC 7518 §6.2.
extension NISTCurveFamily: WebKeyFamily {
    func webMembers(of key: KeyMaterial) -> [String: String] {
        let (point, width) = (key.publicBytes.dropFirst(), key.type.byteCount)
        let (x, y) = (point.prefix(width).base64URL, point.suffix(width).base64URL)
        return ["kty": "EC", "crv": "P-\(key.type.bits)", "x": x, "y": y]
    }

    func webSecrets(of key: KeyMaterial) throws -> [(String, Secret)] {
        [("d", try key.number(OSSL_PKEY_PARAM_PRIV_KEY))]
    }

    func publicKey(web json: JSON) throws -> KeyMaterial? {
        guard json["kty"].string == "EC", let curve = generable.first(where: { json["crv"].string == "P-\($0.bits)" })
        else { return nil }
        return try publicKey([4] + ["x", "y"].flatMap { try WebKey.bytes($0, in: json, width: curve.byteCount) })
    }

    func privateKey(of key: KeyMaterial, web secret: (String) throws -> Secret) throws -> KeyMaterial {
        try key.completed(scalar: secret("d").leftPadded(to: key.type.byteCount), after: key.publicBytes)
    }
}
