import KeyholdBase

/// Public-key encryption, byte for byte as Apple's SecKey does it. Each `algorithm` must suit the key.
///
/// The work is done in the caller's buffer, so that a large input is in memory only once.
extension KeyMaterial {
    /// The most that encryption adds to a plaintext.
    package static let encryptionOverhead: Int = 2048

    package func encrypt(inPlace bytes: inout Bytes, using algorithm: KeyAlgorithm) throws {
        switch algorithm.scheme {
        case .ecies(let hash, let hasVariableIV):
            let sender = try KeyMaterial.generate(type)
            let secret = try sender.sharedSecret(with: self)
            try eciesCipher(secret, sender: sender, hash, hasVariableIV).seal(
                inPlace: &bytes, after: sender.publicBytes)
        case .rsaOAEPWithAESGCM(let hash):
            let contentKey = try Randomness.secret(count: type.rsaContentKeySize)
            try rsaContentCipher(contentKey).seal(inPlace: &bytes, after: encrypt(contentKey, padding: .oaep(hash)))
        case .rsaEncryption(let padding) where bytes.count <= padding.capacity(of: type) || padding == .raw:
            let plaintext = try padding == .raw ? rawBlock(bytes) : Secret(bytes)
            bytes.wipe()
            bytes = try encrypt(plaintext, padding: padding)
        case .rsaEncryption(let padding):
            throw KeychainError(
                .invalidInput,
                "the plaintext has \(bytes.count) bytes, but \(algorithm) takes at most \(padding.capacity(of: type)) with an \(type) key",
                nextStep: "use \(KeyAlgorithm.rsaOAEPWithAESGCM(.sha256)), which takes any length")
        case .ecdsa, .ed25519, .rsaRawSignature, .rsaPKCS1Signature, .rsaPSS, .ecdh, .x25519, .age:
            throw KeychainError(
                .unsupported, "\(algorithm) does not encrypt", nextStep: "choose an encryption algorithm")
        }
    }

    /// Decrypts what was encrypted to this public key. Every bad ciphertext gives the same error, and stays as it was.
    package func decrypt(inPlace bytes: inout Bytes, using algorithm: KeyAlgorithm, by key: some PrivateKeyPrimitives)
        throws
    {
        guard try open(&bytes, using: algorithm, by: key) else {
            throw KeychainError(
                .decryptionFailed, "the ciphertext cannot be decrypted",
                nextStep: "check that it is whole, and that the key and the algorithm are those it was made for")
        }
    }

    /// `bytes` as the number that raw RSA works on.
    func rawBlock(_ bytes: Bytes) throws -> Secret {
        if bytes.count <= type.byteCount {
            let block = Secret(bytes).leftPadded(to: type.byteCount)
            if try block.withUnsafeBytes(isBelowModulus) { return block }
        }
        throw KeychainError(
            .invalidInput, "raw RSA takes a number below the modulus, in at most \(type.byteCount) bytes",
            nextStep: "shorten the input, or use an algorithm with padding")
    }

    private func open(_ bytes: inout Bytes, using algorithm: KeyAlgorithm, by key: some PrivateKeyPrimitives) throws
        -> Bool
    {
        switch algorithm.scheme {
        case .ecies(let hash, let hasVariableIV):
            // Reading the point checks that it is on the curve, before any token sees it.
            guard bytes.count >= publicBytes.count + GaloisCounterMode.tagSize,
                let sender = try? family.publicKey(Bytes(bytes.prefix(publicBytes.count))), sender.type == type
            else { return false }
            let cipher = try eciesCipher(key.sharedSecret(with: sender), sender: sender, hash, hasVariableIV)
            return try cipher.open(inPlace: &bytes, afterHeaderOf: publicBytes.count)
        case .rsaOAEPWithAESGCM(let hash):
            let wrapped = Bytes(bytes.prefix(type.byteCount))
            guard bytes.count >= wrapped.count + GaloisCounterMode.tagSize, try isCiphertextBlock(wrapped) else {
                return false
            }
            // Going on with a random key makes bad padding take as long as a bad tag.
            let decoy = try Randomness.secret(count: type.rsaContentKeySize)
            let contentKey = try key.decrypt(wrapped, padding: .oaep(hash)).flatMap {
                [16, 32].contains($0.count) ? $0 : nil
            }
            return try rsaContentCipher(contentKey ?? decoy).open(inPlace: &bytes, afterHeaderOf: type.byteCount)
        case .rsaEncryption(let padding):
            guard try isCiphertextBlock(bytes), let plaintext = try key.decrypt(bytes, padding: padding) else {
                return false
            }
            bytes = Bytes(copying: plaintext)
            return true
        case .age:
            guard let fileKey = try key.ageFileKey(in: bytes, for: self) else { return false }
            bytes = Bytes(copying: fileKey)
            return true
        case .ecdsa, .ed25519, .rsaRawSignature, .rsaPKCS1Signature, .rsaPSS, .ecdh, .x25519:
            return false
        }
    }

    private func isCiphertextBlock(_ bytes: Bytes) throws -> Bool {
        try bytes.count == type.byteCount && isBelowModulus(bytes)
    }

    private func eciesCipher(_ secret: Secret, sender: KeyMaterial, _ hash: HashAlgorithm, _ hasVariableIV: Bool) throws
        -> GaloisCounterMode
    {
        let size = type.bits > 256 ? 32 : 16
        let derived = try KeyDerivation.x963(secret, hash: hash, sharedInfo: sender.publicBytes, count: size + 16)
        let nonce = hasVariableIV ? Bytes(copying: derived.slice(size..<size + 16)) : Bytes(repeating: 0, count: 16)
        return GaloisCounterMode(key: derived.slice(0..<size), nonce: nonce)
    }

    private func rsaContentCipher(_ key: Secret) -> GaloisCounterMode {
        GaloisCounterMode(key: key, nonce: Bytes(repeating: 0, count: 16), associatedData: publicBytes)
    }
}

extension KeyType {
    /// The size of the AES key in Apple's hybrid of RSA and AES-GCM.
    var rsaContentKeySize: Int { bits >= 4096 ? 32 : 16 }
}

extension EncryptionPadding {
    /// The longest plaintext that fits. Negative when the key is too small for the padding itself.
    func capacity(of type: KeyType) -> Int {
        switch self {
        case .raw: type.byteCount
        case .pkcs1: type.byteCount - 11
        case .oaep(let hash): type.byteCount - 2 * hash.digestSize - 2
        }
    }
}
