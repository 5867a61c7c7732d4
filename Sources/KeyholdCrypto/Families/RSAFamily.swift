internal import COpenSSL
import KeyholdBase

/// RSA from 1024 to 8192 bits. The bare forms are those of PKCS#1, in DER.
struct RSAFamily: KeyFamily {
    let name: KeyType.Family = .rsa
    var generable: [KeyType] { [.rsa2048, .rsa3072, .rsa4096] }
    let decryptsDirectly: Bool = true

    func name(of type: KeyType) -> String { "rsa\(type.bits)" }
    func defaultAlgorithms(for: KeyType) -> [KeyAlgorithm] {
        [.rsaPKCS1Signature(.sha256), .rsaOAEPWithAESGCM(.sha256)]
    }

    func type(of handle: OpaquePointer) throws -> KeyType {
        let type = KeyType.rsa(bits: Int(EVP_PKEY_get_bits(handle)))
        guard (1024...8192).contains(type.bits) else { throw KeyMaterial.unsupported("\(type.bits)-bit RSA") }
        // OpenSSL would encrypt to an exponent of 1, which leaves the plaintext in the clear.
        for name in KeyMaterial.rsaPublicNames {
            let digits = Bytes(copying: try KeyMaterial.number(name, of: handle, width: type.byteCount))
            guard let last = digits.last, !last.isMultiple(of: 2), digits.leftPadded(to: 1) != [1] else {
                throw KeychainError(
                    .invalidInput, "the RSA key's modulus or exponent is even, or is 1",
                    nextStep: "the key is damaged or forged, so get it again from its source")
            }
        }
        return type
    }

    func configure(generator context: OpaquePointer, for type: KeyType) -> Bool {
        EVP_PKEY_CTX_set_rsa_keygen_bits(context, Int32(type.bits)) > 0
    }

    func publicBytes(of handle: OpaquePointer, type: KeyType) throws -> Bytes {
        Bytes(copying: try OpenSSL.encoded { i2d_PublicKey(handle, $0) })
    }

    func privateBytes(of key: KeyMaterial) throws -> Secret { try OpenSSL.encoded { i2d_PrivateKey(key.handle, $0) } }

    func publicKey(_ bytes: Bytes) throws -> KeyMaterial {
        if let key = try KeyMaterial.decoded(bytes, by: { d2i_PublicKey(EVP_PKEY_RSA, nil, $0, $1) }) { return key }
        throw malformed("a PKCS#1 public key", count: bytes.count, expected: "whole DER")
    }

    func privateKey(_ bytes: Secret) throws -> KeyMaterial {
        guard let key = try KeyMaterial.decoded(bytes, by: { d2i_PrivateKey(EVP_PKEY_RSA, nil, $0, $1) }) else {
            throw malformed("a PKCS#1 private key", count: bytes.count, expected: "whole DER")
        }
        guard key.type.family == name else { throw malformed("an RSA key", count: bytes.count, expected: "PKCS#1") }
        return key
    }
}

extension RSAFamily: SigningFamily {
    func sign(_ input: Bytes, with primitive: SignaturePrimitive, by key: KeyMaterial) throws -> Bytes {
        try key.sign(digest: input) { configure($0, for: primitive) }
    }

    func isValid(_ signature: Bytes, for input: Bytes, with primitive: SignaturePrimitive, by key: KeyMaterial) throws
        -> Bool
    {
        guard signature.count == key.type.byteCount else { return false }
        return try key.isValid(signature, forDigest: input) { configure($0, for: primitive) }
    }

    func x509Algorithm(for: KeyType) -> (nid: Int32, parameter: Int32) { (NID_sha256WithRSAEncryption, V_ASN1_NULL) }

    fileprivate func configure(_ context: OpaquePointer, for primitive: SignaturePrimitive) -> Bool {
        switch primitive {
        case .ecdsa, .ed25519: false
        case .rsaRaw: EVP_PKEY_CTX_set_rsa_padding(context, RSA_NO_PADDING) > 0
        case .rsaPKCS1: EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PADDING) > 0
        case .rsaPSS(let hash):
            EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) > 0
                && EVP_PKEY_CTX_set_signature_md(context, hash.implementation) > 0
                && EVP_PKEY_CTX_set_rsa_pss_saltlen(context, Int32(hash.digestSize)) > 0
        }
    }
}

// RFC 4253 §6.6 and RFC 8332.
extension RSAFamily: SSHKeyFamily {
    func sshName(of type: KeyType) -> String { "ssh-rsa" }

    func sshFields(of key: KeyMaterial) throws -> Bytes {
        let (modulus, exponent) = try key.rsaPublicNumbers()
        return Bytes.sshNumber(exponent) + Bytes.sshNumber(modulus)
    }

    func publicKey(sshName: String, fields: inout ByteReader) throws -> KeyMaterial? {
        guard sshName == "ssh-rsa" else { return nil }
        let exponent = try fields.sshString()
        return try .rsaPublicKey(modulus: fields.sshString(), exponent: exponent)
    }

    func privateKey(of key: KeyMaterial, sshFields fields: inout ByteReader) throws -> KeyMaterial {
        let numbers = try (0..<6).map { _ in try fields.sshSecretNumber() }  // n, e, d, the coefficient, p and q.
        return try key.completed(privateExponent: numbers[2], primes: (numbers[4], numbers[5]))
    }

    func sshPrivateFields(of key: KeyMaterial) throws -> [Secret] {
        let ((modulus, exponent), numbers) = try (key.rsaPublicNumbers(), key.rsaPrivateNumbers())
        return [Secret(modulus), Secret(exponent), numbers[0], numbers[5], numbers[1], numbers[2]].map(\.sshNumber)
    }

    func sshSignature(for type: KeyType, rsaHash: HashAlgorithm, by sign: Signer) throws -> (String, Bytes) {
        ("rsa-sha2-\(rsaHash.digestSize * 8)", try sign(.rsaPKCS1Signature(rsaHash)))
    }
}

// RFC 7518 §6.3.
extension RSAFamily: WebKeyFamily {
    func webMembers(of key: KeyMaterial) throws -> [String: String] {
        let (modulus, exponent) = try key.rsaPublicNumbers()
        return ["kty": "RSA", "n": modulus.base64URL, "e": exponent.base64URL]
    }

    func webSecrets(of key: KeyMaterial) throws -> [(String, Secret)] {
        Array(zip(["d", "p", "q", "dp", "dq", "qi"], try key.rsaPrivateNumbers()))
    }

    func publicKey(web json: JSON) throws -> KeyMaterial? {
        guard json["kty"].string == "RSA" else { return nil }
        return try .rsaPublicKey(modulus: WebKey.bytes("n", in: json), exponent: WebKey.bytes("e", in: json))
    }

    func privateKey(of key: KeyMaterial, web secret: (String) throws -> Secret) throws -> KeyMaterial {
        try key.completed(privateExponent: secret("d"), primes: (secret("p"), secret("q")))
    }
}

// What only RSA keys have: their separate numbers, and encryption without a key agreement.
extension KeyMaterial {
    fileprivate static let rsaPublicNames: [String] = [OSSL_PKEY_PARAM_RSA_N, OSSL_PKEY_PARAM_RSA_E]
    // Swift cannot import the macros for the numbered names.
    private static let rsaPrivateNames: [String] = [
        OSSL_PKEY_PARAM_RSA_D, "rsa-factor1", "rsa-factor2", "rsa-exponent1", "rsa-exponent2", "rsa-coefficient1",
    ]

    package static func rsaPublicKey(modulus: Bytes, exponent: Bytes) throws -> KeyMaterial {
        let numbers = [OSSL_PKEY_PARAM_RSA_N: Secret(modulus), OSSL_PKEY_PARAM_RSA_E: Secret(exponent)]
        let handle = try assemble(.rsa, from: Parameters(numbers: numbers))
        return try KeyMaterial(owning: OpenSSL.require(handle, to: "read an RSA key"))
    }

    /// Both without leading zeros.
    package func rsaPublicNumbers() throws -> (modulus: Bytes, exponent: Bytes) {
        let numbers = try Self.rsaPublicNames.map { Bytes(Bytes(copying: try number($0)).drop { $0 == 0 }) }
        return (numbers[0], numbers[1])
    }

    /// The private exponent, the two primes, their exponents and the coefficient, without leading zeros.
    package func rsaPrivateNumbers() throws -> [Secret] {
        guard (try? number("rsa-factor3")) == nil else {
            throw KeychainError(
                .unsupported, "the RSA key has more than two primes, and only two fit here",
                nextStep: "keep it in the store, and export it as pem or der")
        }
        return try Self.rsaPrivateNames.map(number).map { padded in
            padded.slice(padded.withUnsafeBytes { $0.prefix { $0 == 0 }.count }..<padded.count)
        }
    }

    /// The private key of this public key. The caller follows this with ``checkPair()``.
    fileprivate func completed(privateExponent: Secret, primes: (Secret, Secret)) throws -> KeyMaterial {
        let damaged = Self.damaged("the numbers of the RSA key do not fit together")
        let width = type.byteCount
        guard [privateExponent, primes.0, primes.1].allSatisfy({ $0.count <= width + 1 }) else { throw damaged }
        let context = try OpenSSL.require(BN_CTX_secure_new(), to: "read an RSA key")
        defer {
            BN_CTX_free(context)
            ERR_clear_error()
        }
        func computed(
            _ left: Secret, _ right: Secret, by compute: (OpaquePointer, OpaquePointer, OpaquePointer) -> Bool
        ) throws -> Secret {
            let numbers = try [Secret(""), left, right].map { try BigNumber($0) }
            defer { withExtendedLifetime(numbers) {} }
            guard compute(numbers[0].handle, numbers[1].handle, numbers[2].handle),
                let bytes = BigNumber.bytes(of: numbers[0].handle, width: width)
            else { throw damaged }
            return bytes
        }
        let exponents = try [primes.0, primes.1].map {
            try computed(privateExponent, $0) { BN_sub_word($2, 1) == 1 && BN_nnmod($0, $1, $2, context) == 1 }
        }
        let coefficient = try computed(primes.1, primes.0) { BN_mod_inverse($0, $1, $2, context) != nil }
        let (modulus, exponent) = try rsaPublicNumbers()
        let numbers = [Secret(modulus), Secret(exponent), privateExponent, primes.0, primes.1] + exponents
        let named = zip(Self.rsaPublicNames + Self.rsaPrivateNames, numbers + [coefficient])
        let parameters = Parameters(numbers: Dictionary(uniqueKeysWithValues: named))
        guard let handle = try Self.assemble(.rsa, from: parameters) else { throw damaged }
        return try KeyMaterial(owning: handle)
    }

    package func encrypt(_ plaintext: Secret, padding: EncryptionPadding) throws -> Bytes {
        try withContext { context in
            var count = type.byteCount
            var ciphertext = Bytes(repeating: 0, count: count)
            guard EVP_PKEY_encrypt_init(context) > 0, configure(context, for: padding),
                plaintext.withPointer({ EVP_PKEY_encrypt(context, &ciphertext, &count, $0, plaintext.count) }) > 0
            else { throw OpenSSL.failure("encrypt") }
            return ciphertext
        }
    }

    package func decrypt(_ ciphertext: Bytes, padding: EncryptionPadding) throws -> Secret? {
        try withContext { context in
            guard EVP_PKEY_decrypt_init(context) > 0, configure(context, for: padding) else {
                throw OpenSSL.failure("decrypt")
            }
            var count = type.byteCount
            var status: Int32 = 0
            let plaintext = Secret(capacity: count) { output in
                status = EVP_PKEY_decrypt(context, output, &count, ciphertext, ciphertext.count)
                return count
            }
            return status > 0 ? plaintext : nil
        }
    }

    /// `nil` unless `signature` is a right PSS signature, with whatever salt.
    func saltLength(ofPSS signature: Bytes, forDigest digest: Bytes, hash: HashAlgorithm) throws -> Int? {
        func fits(_ length: Int32) throws -> Bool {
            try isValid(signature, forDigest: digest) {
                RSAFamily().configure($0, for: .rsaPSS(hash)) && EVP_PKEY_CTX_set_rsa_pss_saltlen($0, length) > 0
            }
        }
        guard signature.count == type.byteCount, try fits(RSA_PSS_SALTLEN_AUTO) else { return nil }
        // OpenSSL does not tell the length that it found. Its own default is the longest.
        return try (0...type.byteCount - hash.digestSize - 2).last { try fits(Int32($0)) }
    }

    /// Whether raw RSA can take `block`, which is as wide as the modulus.
    func isBelowModulus(_ block: some Sequence<UInt8>) throws -> Bool {
        block.lexicographicallyPrecedes(Bytes(copying: try number(OSSL_PKEY_PARAM_RSA_N)))
    }

    /// `plaintext` with OAEP padding, ready for raw RSA.
    func addingOAEP(to plaintext: Secret, hash: HashAlgorithm, label: Bytes) throws -> Secret {
        try OpenSSL.secret(count: type.byteCount, to: "encrypt") { output in
            plaintext.withPointer {
                RSA_padding_add_PKCS1_OAEP_mgf1(
                    output, Int32(type.byteCount), $0, Int32(plaintext.count), label, Int32(label.count),
                    hash.implementation, hash.implementation)
            }
        }
    }

    /// Removes OAEP padding from the result of raw RSA, in constant time. `nil` if the padding is bad.
    package static func removingOAEP(from block: Secret, hash: HashAlgorithm, label: Bytes = []) -> Secret? {
        let size = Int32(block.count)
        var count: Int32 = -1
        let plaintext = Secret(capacity: block.count) { output in
            count = block.withPointer {
                RSA_padding_check_PKCS1_OAEP_mgf1(
                    output, size, $0, size, size, label, Int32(label.count), hash.implementation, hash.implementation)
            }
            return Int(count)
        }
        ERR_clear_error()
        return count < 0 ? nil : plaintext
    }

    private func configure(_ context: OpaquePointer, for padding: EncryptionPadding) -> Bool {
        switch padding {
        case .raw: EVP_PKEY_CTX_set_rsa_padding(context, RSA_NO_PADDING) > 0
        case .pkcs1: EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PADDING) > 0
        case .oaep(let hash):
            EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) > 0
                && EVP_PKEY_CTX_set_rsa_oaep_md(context, hash.implementation) > 0
                && EVP_PKEY_CTX_set_rsa_mgf1_md(context, hash.implementation) > 0
        }
    }
}
