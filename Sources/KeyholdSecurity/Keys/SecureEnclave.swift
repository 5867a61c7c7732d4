import Keyhold

/// CryptoKit's interface to the Secure Enclave, which here is the keychain's token. Its calls throw `KeychainError`.
public enum SecureEnclave {
    /// Whether there is a keychain that opens.
    public static var isAvailable: Bool { (try? AppleKeychain.current) != nil }

    /// Keys on NIST P-256.
    public enum P256 {
        /// Keys that sign.
        public enum Signing {}
        /// Keys that agree on secrets.
        public enum KeyAgreement {}
    }
}

extension SecureEnclave.P256 {
    /// The public half of a token key, or of a peer's key.
    public struct PublicKey: Hashable, Sendable {
        let key: Keyhold.PublicKey

        init(_ key: Keyhold.PublicKey) throws {
            guard key.attributes.type == .p256 else {
                throw KeychainError(.invalidInput, "the key is \(key.attributes.type)", nextStep: "use a P-256 key")
            }
            self.key = key
            derRepresentation = try key.export(as: .der)
            pemRepresentation = String(decoding: try key.export(as: .pem), as: UTF8.self).trimmingCharacters(
                in: .newlines)
        }

        /// Reads `04‖X‖Y`.
        public init(x963Representation: some ContiguousBytes) throws {
            try self.init(Keyhold.PublicKey(rawRepresentation: x963Representation, family: .ellipticCurve))
        }

        /// Reads `X‖Y`.
        public init(rawRepresentation: some ContiguousBytes) throws {
            try self.init(x963Representation: [4] + Bytes(copying: rawRepresentation))
        }

        /// Reads a SubjectPublicKeyInfo.
        public init(derRepresentation: some ContiguousBytes) throws {
            try self.init(Keyhold.PublicKey(importing: derRepresentation))
        }

        /// Reads a SubjectPublicKeyInfo in PEM.
        public init(pemRepresentation: String) throws { try self.init(derRepresentation: Data(pemRepresentation.utf8)) }

        /// The key as a SubjectPublicKeyInfo.
        public let derRepresentation: Data
        /// The key as a SubjectPublicKeyInfo in PEM.
        public let pemRepresentation: String

        /// The key as `04‖X‖Y`.
        public var x963Representation: Data { key.rawRepresentation }

        /// The key as `X‖Y`.
        public var rawRepresentation: Data { Data(x963Representation.dropFirst()) }
    }
}

/// What both kinds of private key are made of: a token key that `SecItem` calls do not list.
private struct EnclaveKey: Sendable {
    let publicKey: SecureEnclave.P256.PublicKey
    let dataRepresentation: Data
    private let found: PrivateKey
    private let keychain: Keychain
    private let options: CallOptions

    init(for use: KeyUses, accessControl: SecAccessControl?, context: LAContext?) throws {
        guard let control = try? accessControl?.enforceable() ?? AccessControl(.afterFirstUnlockThisDeviceOnly) else {
            throw KeychainError(.unsupported, "there is no paired device to ask", nextStep: "require userPresence")
        }
        var keyOptions = KeyOptions(label: "SecureEnclave.P256", accessControl: control, uses: use)
        keyOptions.fields[flag: .isUnlisted] = true
        try self.init(context: context) {
            try $0.wrapsEnclaveKeys ? $0.createUnstoredKey(options: keyOptions) : $0.createKey(options: keyOptions)
        }
    }

    init(for use: KeyUses, dataRepresentation: Data, context: LAContext?) throws {
        try self.init(context: context) { try $0.key(dataRepresentation: dataRepresentation) }
        guard found.attributes.uses.contains(use) else {
            throw KeychainError(
                .invalidInput, "the key cannot \(use.verbs.joined())",
                nextStep: "load it as the kind that it was made as")
        }
    }

    private init(context: LAContext?, obtain: (Keychain) throws -> PrivateKey) throws {
        options = CallOptions(context: context)
        keychain = try AppleKeychain.current.authenticated(with: options.authentication)
        found = try obtain(keychain)
        publicKey = try SecureEnclave.P256.PublicKey(found.publicKey)
        dataRepresentation = found.dataRepresentation ?? Data()
    }

    var key: PrivateKey { options.refreshing(found) }

    func destroy() throws {
        guard found.persistentReference != nil else {
            throw KeychainError(
                .unsupported, "the key is wrapped, so neither the token nor the store has anything of it to destroy",
                nextStep: "delete every copy of its dataRepresentation")
        }
        try keychain.delete(.privateKeys.location(found.attributes.location).publicKey(found.publicKey))
    }
}

extension SecureEnclave.P256.Signing {
    /// The public half.
    public typealias PublicKey = SecureEnclave.P256.PublicKey

    /// A signing key on the token. It stays there until ``destroy()`` is called, unless the keychain's
    /// `wrapsEnclaveKeys` is set.
    public struct PrivateKey: Sendable {
        private let enclave: EnclaveKey

        /// Makes a key. `compactRepresentable` has no effect.
        public init(
            compactRepresentable: Bool = true, accessControl: SecAccessControl? = nil,
            authenticationContext: LAContext? = nil
        ) throws {
            enclave = try EnclaveKey(for: .sign, accessControl: accessControl, context: authenticationContext)
        }

        /// Finds the key that gave `dataRepresentation`.
        public init(dataRepresentation: Data, authenticationContext: LAContext? = nil) throws {
            enclave = try EnclaveKey(for: .sign, dataRepresentation: dataRepresentation, context: authenticationContext)
        }

        /// The public half.
        public var publicKey: PublicKey { enclave.publicKey }

        /// What only the same token turns back into the key: a reference, or with `wrapsEnclaveKeys` an encrypted block.
        public var dataRepresentation: Data { enclave.dataRepresentation }

        /// Removes the key from the token for good. CryptoKit has no such call, since its keys take up no room.
        /// Nor does a wrapped key, for which it throws `unsupported`.
        public func destroy() throws { try enclave.destroy() }

        /// Signs the SHA-256 of `data`.
        public func signature(for data: some DataProtocol) throws -> ECDSASignature {
            try ECDSASignature(rawRepresentation: enclave.key.sign(data, using: .ecdsa(.sha256, encoding: .raw)))
        }

        /// Signs a digest, such as swift-crypto's. `Data` and arrays count as messages, as they do in CryptoKit.
        @_disfavoredOverload public func signature(for digest: some ContiguousBytes) throws -> ECDSASignature {
            try ECDSASignature(rawRepresentation: enclave.key.sign(digest: digest, using: .anyDigest))
        }
    }

    /// A P-256 signature.
    public struct ECDSASignature: Hashable, Sendable {
        /// The signature as r‖s.
        public let rawRepresentation: Data

        /// Reads r‖s, which is 64 bytes.
        public init(rawRepresentation: some DataProtocol) throws {
            guard rawRepresentation.count == 2 * KeyType.p256.byteCount else { throw Self.malformed }
            self.rawRepresentation = Data(rawRepresentation)
        }

        /// Reads the DER sequence of r and s.
        public init(derRepresentation: some DataProtocol) throws {
            guard let raw = KeyholdCrypto.ECDSASignature.raw(fromDER: Bytes(derRepresentation), curve: .p256) else {
                throw Self.malformed
            }
            rawRepresentation = Data(raw)
        }

        /// The signature as the DER sequence of r and s.
        public var derRepresentation: Data { Data(KeyholdCrypto.ECDSASignature.der(fromRaw: Bytes(rawRepresentation))) }

        private static var malformed: KeychainError {
            KeychainError(
                .invalidInput, "the data is not a P-256 signature", nextStep: "check whether it is DER or r‖s")
        }
    }
}

extension SecureEnclave.P256.PublicKey {
    /// Whether `signature` is this key's, over the SHA-256 of `data`.
    public func isValidSignature(_ signature: SecureEnclave.P256.Signing.ECDSASignature, for data: some DataProtocol)
        -> Bool
    {
        (try? key.verify(signature.rawRepresentation, for: data, using: .ecdsa(.sha256, encoding: .raw))) != nil
    }

    /// Whether `signature` is this key's, over a digest such as swift-crypto's.
    @_disfavoredOverload public func isValidSignature(
        _ signature: SecureEnclave.P256.Signing.ECDSASignature, for digest: some ContiguousBytes
    ) -> Bool {
        (try? key.verify(signature.rawRepresentation, forDigest: digest, using: .anyDigest)) != nil
    }
}

extension KeyAlgorithm {
    fileprivate static let anyDigest: KeyAlgorithm = KeyAlgorithm(.ecdsa(.digest(nil), .raw))
}

extension SecureEnclave.P256.KeyAgreement {
    /// The public half.
    public typealias PublicKey = SecureEnclave.P256.PublicKey

    /// A key-agreement key on the token. It stays there until ``destroy()`` is called, unless the keychain's
    /// `wrapsEnclaveKeys` is set.
    public struct PrivateKey: Sendable {
        private let enclave: EnclaveKey

        /// Makes a key. `compactRepresentable` has no effect.
        public init(
            compactRepresentable: Bool = true, accessControl: SecAccessControl? = nil,
            authenticationContext: LAContext? = nil
        ) throws {
            enclave = try EnclaveKey(for: .keyAgreement, accessControl: accessControl, context: authenticationContext)
        }

        /// Finds the key that gave `dataRepresentation`.
        public init(dataRepresentation: Data, authenticationContext: LAContext? = nil) throws {
            enclave = try EnclaveKey(
                for: .keyAgreement, dataRepresentation: dataRepresentation, context: authenticationContext)
        }

        /// The public half.
        public var publicKey: PublicKey { enclave.publicKey }

        /// What only the same token turns back into the key: a reference, or with `wrapsEnclaveKeys` an encrypted block.
        public var dataRepresentation: Data { enclave.dataRepresentation }

        /// Removes the key from the token for good. CryptoKit has no such call, since its keys take up no room.
        /// Nor does a wrapped key, for which it throws `unsupported`.
        public func destroy() throws { try enclave.destroy() }

        /// The ECDH secret that this key shares with the holder of `publicKeyShare`.
        public func sharedSecretFromKeyAgreement(with publicKeyShare: PublicKey) throws -> SharedSecret {
            SharedSecret(secret: try enclave.key.sharedSecret(with: publicKeyShare.key))
        }
    }

    /// The result of ECDH, to put through a key derivation. It wipes itself, and prints as redacted.
    public struct SharedSecret: ContiguousBytes, Equatable, Sendable {
        fileprivate let secret: Secret

        /// Lends the 32 bytes to `body`.
        public func withUnsafeBytes<Result>(_ body: (UnsafeRawBufferPointer) throws -> Result) rethrows -> Result {
            try secret.withUnsafeBytes(body)
        }
    }
}
