import FoundationEssentials

extension PrivateKey {
    /// Signs `message`, blocking until the token answers.
    ///
    /// By default, keys on a NIST curve give a DER ECDSA signature with the hash of their size (SHA-256 for P-256), and
    /// RSA keys a PKCS#1 v1.5 signature with SHA-256. With one of Apple's `Digest` algorithms, `message` is the digest.
    @inlinable public func sign(_ message: some DataProtocol, using algorithm: KeyAlgorithm? = nil) throws -> Data {
        // Inlined, because reaching the bytes of an unknown type costs a hundredth of a signature.
        if case .none = algorithm {
            var regions = message.regions.makeIterator()
            if let only = regions.next(), regions.next() == nil,
                let signature = only.withUnsafeBytes({ quickSignature(of: $0) })
            {
                return signature
            }
        }
        return try ordinarySignature(of: message, using: algorithm)
    }

    /// Signs a message that is hashed already. The signature is as good as one of the message itself.
    public func sign(digest: some ContiguousBytes, using algorithm: KeyAlgorithm? = nil) throws -> Data {
        if case .none = algorithm,
            let signature = digest.withUnsafeBytes({ custody.quickSignature(of: $0, isDigest: true) })
        {
            return signature
        }
        return try sign(using: algorithm) {
            try SignatureRequest(
                prepared: Bytes(copying: digest), algorithm: $0.requiringDigest(), key: custody.publicKey)
        }
    }

    /// Signs a file of any size in constant memory. Ed25519 is the exception: it reads up to 1 GiB at once.
    public func sign(fileAt path: String, using algorithm: KeyAlgorithm? = nil) throws -> Data {
        try sign(contentsOf: OpenFile(path: path), using: algorithm)
    }

    /// Signs each of `messages`, and returns the signatures in their order. The first failure ends it.
    public func sign(batch messages: [some DataProtocol], using algorithm: KeyAlgorithm? = nil) throws -> [Data] {
        try CallControl.limited(to: custody.options.timeout) {
            try messages.map { message in
                try CallControl.checkpoint()
                return try sign(message, using: algorithm)
            }
        }
    }

    /// Decrypts what was encrypted to the public key, by default as ``PublicKey/encrypt(_:using:)`` does it.
    ///
    /// - Throws: `decryptionFailed`, the same for every bad ciphertext. Raw RSA and PKCS#1 v1.5 may give random bytes
    ///   for one instead.
    public func decrypt(_ ciphertext: some DataProtocol, using algorithm: KeyAlgorithm? = nil) throws -> Secret {
        try custody.perform(.decrypt) {
            let algorithm = try custody.algorithm(algorithm, for: .decrypt)
            return try custody.publicKey.decrypt(
                Bytes(ciphertext), using: algorithm, by: custody.primitives(for: algorithm))
        }
    }

    /// The secret that this key shares with the holder of `peer`.
    ///
    /// - Parameters:
    ///   - peer: A public key of the same type.
    ///   - algorithm: By default plain ECDH or X25519, whose result should go through a key derivation.
    ///   - byteCount: How much to derive with `.ecdhX963`, which requires it: up to 65,536.
    ///   - sharedInfo: The further input of `.ecdhX963`.
    /// - Returns: The secret.
    /// - Throws: `invalidInput` if the peer's key is of another type or of low order.
    public func sharedSecret(
        with peer: PublicKey, using algorithm: KeyAlgorithm? = nil, byteCount: Int? = nil, sharedInfo: Data = Data()
    ) throws -> Secret {
        try custody.perform(.keyAgreement) {
            let algorithm = try custody.algorithm(algorithm, for: .keyAgreement)
            guard peer.material.type == custody.publicKey.type else {
                throw KeychainError(
                    .invalidInput, "the peer's key is \(peer.material.type), and this one is \(custody.publicKey.type)",
                    nextStep: "use keys of one type")
            }
            guard case .ecdh(let hash?) = algorithm.scheme else {
                guard byteCount == nil, sharedInfo.isEmpty else {
                    throw KeychainError(
                        .invalidInput, "\(algorithm) takes no size and no shared info",
                        nextStep: "leave them out, or use .ecdhX963")
                }
                return try custody.primitives(for: algorithm).sharedSecret(with: peer.material)
            }
            guard let byteCount, (1...1 << 16).contains(byteCount) else {
                throw KeychainError(
                    .invalidInput, "\(algorithm) needs the size of its result",
                    nextStep: "pass a byteCount from 1 to 65536")
            }
            let secret = try custody.primitives(for: algorithm).sharedSecret(with: peer.material)
            return try KeyDerivation.x963(secret, hash: hash, sharedInfo: Bytes(sharedInfo), count: byteCount)
        }
    }

    package func sign(contentsOf file: OpenFile, using algorithm: KeyAlgorithm?) throws -> Data {
        try sign(using: algorithm) { try SignatureRequest(contentsOf: file, algorithm: $0, key: custody.publicKey) }
    }

    @usableFromInline func quickSignature(of message: UnsafeRawBufferPointer) -> Data? {
        custody.quickSignature(of: message, isDigest: false)
    }

    @usableFromInline func ordinarySignature(of message: some DataProtocol, using algorithm: KeyAlgorithm?) throws
        -> Data
    {
        try sign(using: algorithm) { try SignatureRequest(message, algorithm: $0, key: custody.publicKey) }
    }

    /// The input is checked first, so that nobody is asked for a PIN to sign what cannot be signed.
    private func sign(using chosen: KeyAlgorithm?, _ request: (KeyAlgorithm) throws -> SignatureRequest) throws -> Data
    {
        try custody.perform(.sign) {
            let algorithm = try custody.signatureAlgorithm(chosen)
            return try request(algorithm).signature(by: custody.primitives(for: algorithm))
        }
    }
}
