internal import COpenSSL
import KeyholdBase

/// What Ed25519 and X25519 share: one size, and halves that are each 32 plain bytes.
protocol Curve25519Family: WebKeyFamily {
    /// The `crv` of RFC 8037.
    var webCurve: String { get }
}

extension Curve25519Family {
    var generable: [KeyType] { [KeyType(family: name, bits: 256)] }
    func name(of type: KeyType) -> String { name.description }
    func type(of handle: OpaquePointer) -> KeyType { generable[0] }
    func configure(generator context: OpaquePointer, for type: KeyType) -> Bool { true }

    func publicBytes(of handle: OpaquePointer, type: KeyType) throws -> Bytes {
        var (bytes, count) = (Bytes(repeating: 0, count: 32), 32)
        try OpenSSL.require(EVP_PKEY_get_raw_public_key(handle, &bytes, &count), to: "read a public key")
        return bytes
    }

    func privateBytes(of key: KeyMaterial) throws -> Secret {
        var count = 32
        return try OpenSSL.secret(count: 32, to: "read a private key") {
            EVP_PKEY_get_raw_private_key(key.handle, $0, &count)
        }
    }

    func publicKey(_ bytes: Bytes) throws -> KeyMaterial {
        try key(from: Secret(bytes)) { EVP_PKEY_new_raw_public_key_ex(nil, name.description, nil, $0, 32) }
    }

    func privateKey(_ bytes: Secret) throws -> KeyMaterial {
        try key(from: bytes) { EVP_PKEY_new_raw_private_key_ex(nil, name.description, nil, $0, 32) }
    }

    func webMembers(of key: KeyMaterial) -> [String: String] {
        ["kty": "OKP", "crv": webCurve, "x": key.publicBytes.base64URL]
    }

    func webSecrets(of key: KeyMaterial) throws -> [(String, Secret)] { [("d", try key.privateBytes())] }

    func publicKey(web json: JSON) throws -> KeyMaterial? {
        json["kty"].string == "OKP" && json["crv"].string == webCurve ? try publicKey(WebKey.bytes("x", in: json)) : nil
    }

    func privateKey(of key: KeyMaterial, web secret: (String) throws -> Secret) throws -> KeyMaterial {
        try key.completed(scalar: secret("d"))
    }

    private func key(from bytes: Secret, make: (UnsafePointer<UInt8>) -> OpaquePointer?) throws -> KeyMaterial {
        guard bytes.count == 32 else { throw malformed("an \(name) key", count: bytes.count, expected: "32 bytes") }
        _ = OpenSSL.isStarted
        return try KeyMaterial(owning: OpenSSL.require(bytes.withPointer(make), to: "make a key"))
    }
}
