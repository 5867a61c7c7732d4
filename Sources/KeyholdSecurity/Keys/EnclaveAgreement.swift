import Keyhold

// These are nested so that they clash with no name of swift-crypto's, or of a program's own.
extension SecureEnclave {
    /// Another library's P-256 public key, with which an enclave key can agree. swift-crypto's adopts it as it is:
    ///
    ///     extension P256.KeyAgreement.PublicKey: @retroactive SecureEnclave.PeerKey {}
    public protocol PeerKey {
        /// The key as `04‖X‖Y`.
        var x963Representation: Data { get }
    }

    /// Another library's symmetric key, which a shared secret can be derived into. swift-crypto's adopts it as it is.
    public protocol DerivedKey {
        /// Makes the key from its bytes.
        init<Bytes: ContiguousBytes>(data: Bytes)
    }

    /// Another library's hash function, as it names the hash of a derivation and the type of its result.
    public protocol DerivationHash {
        /// That library's symmetric key.
        associatedtype DerivedKey: SecureEnclave.DerivedKey
        /// Which hash this is.
        static var hashAlgorithm: HashAlgorithm { get }
    }
}

extension SecureEnclave.P256.PublicKey {
    /// Reads `02‖X` or `03‖X`.
    @_disfavoredOverload public init(compressedRepresentation: some ContiguousBytes) throws {
        let bytes = Bytes(copying: compressedRepresentation)
        guard bytes.count == 1 + KeyType.p256.byteCount, bytes.first == 2 || bytes.first == 3 else {
            throw KeychainError(
                .invalidInput, "the data is not a compressed P-256 key",
                nextStep: "pass 33 bytes that start with 02 or 03")
        }
        try self.init(x963Representation: bytes)
    }

    /// The key as `02‖X`, or as `03‖X` if Y is odd.
    public var compressedRepresentation: Data {
        let point = rawRepresentation
        return Data([2 | (point.last ?? 0) & 1]) + point.prefix(KeyType.p256.byteCount)
    }
}

extension SecureEnclave.P256.KeyAgreement.PrivateKey {
    /// The ECDH secret that this key shares with the holder of another library's key.
    @_disfavoredOverload public func sharedSecretFromKeyAgreement(with publicKeyShare: some SecureEnclave.PeerKey)
        throws
        -> SecureEnclave.P256.KeyAgreement.SharedSecret
    {
        try sharedSecretFromKeyAgreement(
            with: SecureEnclave.P256.PublicKey(x963Representation: publicKeyShare.x963Representation))
    }
}

extension SecureEnclave.P256.KeyAgreement.SharedSecret {
    /// Derives a key with HKDF (RFC 5869).
    ///
    /// - Precondition: `outputByteCount` is from 1 to 255 times the hash's size.
    public func hkdfDerivedSymmetricKey<Hash: SecureEnclave.DerivationHash>(
        using hashFunction: Hash.Type, salt: some DataProtocol, sharedInfo: some DataProtocol, outputByteCount: Int
    ) -> Hash.DerivedKey {
        derived {
            try KeyDerivation.hkdf(
                $0, hash: Hash.hashAlgorithm, salt: Bytes(salt), longInfo: Bytes(sharedInfo), count: outputByteCount)
        }
    }

    /// Derives a key as ANSI X9.63 does.
    ///
    /// - Precondition: `outputByteCount` is positive.
    public func x963DerivedSymmetricKey<Hash: SecureEnclave.DerivationHash>(
        using hashFunction: Hash.Type, sharedInfo: some DataProtocol, outputByteCount: Int
    ) -> Hash.DerivedKey {
        derived {
            try KeyDerivation.x963($0, hash: Hash.hashAlgorithm, sharedInfo: Bytes(sharedInfo), count: outputByteCount)
        }
    }

    private func derived<Key: SecureEnclave.DerivedKey>(by derive: (Secret) throws -> Secret) -> Key {
        do {
            return try derive(Secret(self)).withUnsafeBytes { Key(data: $0) }
        } catch {
            // CryptoKit's signatures cannot throw, and any key that was returned instead would be a wrong one.
            preconditionFailure("\(error)")
        }
    }
}
