internal import COpenSSL
import KeyholdBase

/// Ed25519 (RFC 8032), which only signs, and takes the whole message.
struct Ed25519Family: Curve25519Family, SigningFamily {
    let name: KeyType.Family = .ed25519
    let webCurve: String = "Ed25519"

    func defaultAlgorithms(for type: KeyType) -> [KeyAlgorithm] { [.ed25519] }
    func x509Algorithm(for type: KeyType) -> (nid: Int32, parameter: Int32) { (NID_ED25519, V_ASN1_UNDEF) }

    func sign(_ input: Bytes, with primitive: SignaturePrimitive, by key: KeyMaterial) throws -> Bytes {
        try withContext { context in
            try OpenSSL.require(EVP_DigestSignInit(context, nil, nil, nil, key.handle), to: "use Ed25519")
            var (signature, count) = (Bytes(repeating: 0, count: 64), 64)
            try OpenSSL.require(EVP_DigestSign(context, &signature, &count, input, input.count), to: "sign")
            return signature
        }
    }

    func isValid(_ signature: Bytes, for input: Bytes, with: SignaturePrimitive, by key: KeyMaterial) throws -> Bool {
        try withContext { context in
            try OpenSSL.require(EVP_DigestVerifyInit(context, nil, nil, nil, key.handle), to: "use Ed25519")
            return signature.count == 64 && EVP_DigestVerify(context, signature, 64, input, input.count) == 1
        }
    }

    private func withContext<Result>(_ body: (OpaquePointer) throws -> Result) throws -> Result {
        try OpenSSL.using(EVP_MD_CTX_new(), free: EVP_MD_CTX_free, to: "use Ed25519", body)
    }
}

// RFC 8709.
extension Ed25519Family: SSHKeyFamily {
    func sshName(of type: KeyType) -> String { "ssh-ed25519" }
    func sshFields(of key: KeyMaterial) -> Bytes { Bytes.sshString(key.publicBytes) }

    func publicKey(sshName: String, fields: inout ByteReader) throws -> KeyMaterial? {
        sshName == "ssh-ed25519" ? try publicKey(fields.sshString()) : nil
    }

    func privateKey(of key: KeyMaterial, sshFields fields: inout ByteReader) throws -> KeyMaterial {
        let (_, seedAndPublicKey) = try (fields.sshString(), fields.sshSecretNumber())
        return try key.completed(scalar: seedAndPublicKey.leftPadded(to: 64).slice(0..<32))
    }

    func sshPrivateFields(of key: KeyMaterial) throws -> [Secret] {
        [Secret(sshFields(of: key)), Secret(joining: [try key.privateBytes(), Secret(key.publicBytes)]).sshString]
    }

    func sshSignature(for type: KeyType, rsaHash: HashAlgorithm, by sign: Signer) throws -> (String, Bytes) {
        (sshName(of: type), try sign(.ed25519))
    }
}
