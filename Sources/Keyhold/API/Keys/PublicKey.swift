import FoundationEssentials

/// The public half of a key pair. Using it needs no token, no keychain and no PIN.
public struct PublicKey: KeyItem, Hashable, CustomStringConvertible {
    /// What the key can be found by once it is stored.
    public var attributes: ItemAttributes<PublicKey>
    package let material: KeyMaterial

    /// How the keychain stores public keys.
    public static let itemClass: ItemClass<PublicKey> = ItemClass(
        recordClass: .publicKey, noun: "public key",
        decode: { found in
            let material = try KeyMaterial.publicKey(
                Bytes(copying: found.value), family: found.attributes.fields.keyType.family)
            return PublicKey(attributes: ItemAttributes(found.attributes), material: material)
        },
        encode: { key in
            let facts = (try? PublicKey(key.material))?.attributes.fields.keeping(Fields.keyFacts) ?? Fields()
            return [
                Draft(
                    fields: key.attributes.fields.overlaid(with: facts),
                    content: .value(Secret(key.material.publicBytes)))
            ]
        })

    /// The public key as Apple exports it: X9.63 on the NIST curves, PKCS#1 for RSA, and otherwise 32 bytes.
    ///
    /// For P-256 that is 65 bytes, which swift-crypto calls `x963Representation`. Its own `rawRepresentation` has 64.
    public var rawRepresentation: Data { Data(material.publicBytes) }

    /// A NIST key's uncompressed point, as swift-crypto's `init(x963Representation:)` takes it. Other keys throw.
    public var x963Representation: Data {
        get throws { try export(as: .x963) }
    }

    /// The SubjectPublicKeyInfo.
    public var derRepresentation: Data {
        get throws { try export(as: .der) }
    }

    /// The SubjectPublicKeyInfo as a `PUBLIC KEY` block.
    public var pemRepresentation: String {
        get throws { try String(decoding: export(as: .pem), as: UTF8.self) }
    }

    /// `SHA256:` and the hex SHA-256 of the key's SubjectPublicKeyInfo.
    public var fingerprint: String {
        get throws { try "SHA256:" + HashAlgorithm.sha256.digest(of: export(as: .der)).hex }
    }

    /// The key's type and the start of its hash.
    public var description: String {
        "PublicKey(\(material.type), \((attributes.fields[.publicKeyHash] ?? []).prefix(8).hex))"
    }

    /// The key in an external format.
    public func export(as format: KeyFormat = .pem) throws -> Data {
        try format.encode(publicKey: material).revealData()
    }

    /// Whether the key can verify or encrypt with `algorithm`.
    public func supports(_ operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
        (operation == .verify || operation == .encrypt) && algorithm.suits(operation, with: material.type)
    }

    /// Checks a signature, and throws `verificationFailed` if it is wrong. The default algorithm is that of signing.
    public func verify(
        _ signature: some DataProtocol, for message: some DataProtocol, using algorithm: KeyAlgorithm? = nil
    ) throws {
        let algorithm = try KeyAlgorithm.resolve(algorithm, for: .verify, with: material.type)
        try SignatureRequest(message, algorithm: algorithm, key: material).verify(Bytes(signature), with: material)
    }

    /// Checks a signature against the digest of its message, and throws `verificationFailed` if it is wrong.
    public func verify(
        _ signature: some DataProtocol, forDigest digest: some ContiguousBytes, using algorithm: KeyAlgorithm? = nil
    ) throws {
        try verify(
            signature, for: Bytes(copying: digest),
            using: KeyAlgorithm.resolve(algorithm, for: .verify, with: material.type).requiringDigest())
    }

    /// Checks the signature of a file of any size, and throws `verificationFailed` if it is wrong.
    public func verify(_ signature: some DataProtocol, forFileAt path: String, using algorithm: KeyAlgorithm? = nil)
        throws
    {
        let algorithm = try KeyAlgorithm.resolve(algorithm, for: .verify, with: material.type)
        try SignatureRequest(contentsOf: OpenFile(path: path), algorithm: algorithm, key: material).verify(
            Bytes(signature), with: material)
    }

    /// Checks the signature of a file of any size, and throws `verificationFailed` if it is wrong.
    public func verify(
        _ signature: some DataProtocol & Sendable, forFileAt path: String, using algorithm: KeyAlgorithm? = nil
    ) async throws {
        try await Lane.slowReading.run { try verify(signature, forFileAt: path, using: algorithm) }
    }

    /// Encrypts for the holder of the private key: by default with `.ecies(.sha256)` or `.rsaOAEPWithAESGCM(.sha256)`.
    public func encrypt(_ plaintext: some ContiguousBytes, using algorithm: KeyAlgorithm? = nil) throws -> Data {
        var bytes = Bytes()
        defer { bytes.wipe() }
        plaintext.withUnsafeBytes {
            bytes.reserveCapacity($0.count + KeyMaterial.encryptionOverhead)
            bytes.append(contentsOf: $0)
        }
        try material.encrypt(
            inPlace: &bytes, using: KeyAlgorithm.resolve(algorithm, for: .encrypt, with: material.type))
        return Data(bytes)
    }

    /// Whether both are the same key, whatever their attributes.
    public static func == (left: PublicKey, right: PublicKey) -> Bool {
        left.material == right.material
    }

    /// Hashes the key, and not its attributes.
    public func hash(into hasher: inout Hasher) { hasher.combine(material) }
}

extension PublicKey {
    /// Reads a public key, or takes it from a certificate or a private key, in any format that Keyhold knows.
    public init(importing data: some ContiguousBytes, passphrase: PINSource? = nil) throws {
        try self.init(KeyFile(data, for: .publicKey, passphrase: passphrase).onlyPublicKey())
    }

    /// Reads a public key from data that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        let file = Secret(data)
        self = try await Lane.slowReading.run { try PublicKey(importing: file, passphrase: passphrase) }
    }

    /// Reads the form that ``rawRepresentation`` gives. A point may also be compressed, and must be on its curve.
    public init(rawRepresentation: some ContiguousBytes, family: KeyType.Family) throws {
        try self.init(KeyMaterial.publicKey(Bytes(copying: rawRepresentation), family: family))
    }

    package init(_ material: KeyMaterial) throws {
        self.init(attributes: ItemAttributes(.publicKey), material: material)
        var record = KeyRecord(material.type, as: .publicKey)
        try record.describe(material)
        attributes.fields = record.fields.removing([.keyUses])
    }
}

extension KeyAlgorithm {
    func requiringDigest() throws -> KeyAlgorithm {
        if case .ed25519 = scheme {
            throw KeychainError(.unsupported, "Ed25519 signs whole messages, not digests", nextStep: "pass the message")
        }
        return prehashed
    }
}
