import FoundationEssentials

/// A private key. It has the same methods whether it lives on the token, in the store or only in memory.
///
/// Finding a key never prompts. Its access control applies each time that it is used.
public struct PrivateKey: KeyItem, CustomStringConvertible, CustomReflectable {
    /// What the key can be found by.
    public var attributes: ItemAttributes<PrivateKey>
    /// The public half. It can be given a tag of its own and added to the keychain.
    public let publicKey: PublicKey
    private(set) var handle: KeyHandle
    /// Set for a wrapped key that no store lists.
    private var block: KeyBlock?

    /// How the keychain stores private keys.
    public static let itemClass: ItemClass<PrivateKey> = ItemClass(
        recordClass: .privateKey, noun: "key", decode: { try PrivateKey($0) }, encode: { [$0.draft] })

    static let referencePrefix: Bytes = Bytes("KHTK".utf8) + [1]

    // MARK: Getting a key

    /// Makes a temporary key in memory. Adding it to a keychain stores it as an exportable key.
    public init(type: KeyType = .p256) throws { try self.init(KeyMaterial.generate(type)) }

    /// Makes a temporary key in memory, without blocking the caller's thread.
    public init(type: KeyType) async throws {
        self = try await Lane.computation.run { try PrivateKey(type: type) }
    }

    /// Reads and checks a key: PKCS#8, PKCS#1, SEC1, PKCS#12, X9.63, JWK or OpenSSH. It throws if there are several.
    ///
    /// An OpenSSH key with a passphrase is opened by the `ssh-keygen` on the `PATH`.
    public init(importing data: some ContiguousBytes, passphrase: PINSource? = nil) throws {
        try self.init(KeyFile(data, for: .privateKey, passphrase: passphrase).onlyPrivateKey())
    }

    /// Reads a key that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        let file = Secret(data)
        self = try await Lane.slowReading.run { try PrivateKey(importing: file, passphrase: passphrase) }
    }

    /// Reads every private key in the data, in order. It throws if there is none, or one of a type that Keyhold lacks.
    public static func all(in data: some ContiguousBytes, passphrase: PINSource? = nil) throws -> [PrivateKey] {
        try KeyFile(data, for: .privateKey, passphrase: passphrase).allPrivateKeys().map { try PrivateKey($0) }
    }

    /// Reads every private key in data that may be encrypted, without blocking the caller's thread.
    public static func all(in data: some ContiguousBytes, passphrase: PINSource) async throws -> [PrivateKey] {
        let file = Secret(data)
        return try await Lane.slowReading.run { try all(in: file, passphrase: passphrase) }
    }

    /// Reads the form that Apple exports, and checks the key: X9.63 on the NIST curves, PKCS#1 DER for RSA, and 32
    /// bytes for Ed25519 and X25519.
    public init(rawRepresentation: some ContiguousBytes, family: KeyType.Family) throws {
        let material = try KeyMaterial.privateKey(Secret(rawRepresentation), family: family)
        try material.checkPair()
        try self.init(material)
    }

    /// A key on any token, named by its `pkcs11:` URI, with no keychain.
    ///
    /// - Parameters:
    ///   - uri: Picks the module, the token and one private key.
    ///   - pin: Where the token's PIN comes from.
    ///   - home: Where rejected PINs are counted, if that directory exists. By default the default keychain's home.
    ///   - options: Those that concern a token apply.
    /// - Throws: `ambiguous`, with the matches, if `uri` fits several tokens or keys.
    public init(
        uri: String, pin: PINSource = .automatic, home: String? = nil, options: Keychain.Options = Keychain.Options()
    ) throws { try self.init(KeyHandle(ResidentKey(uri: uri, pin: pin, home: home, options: options))) }

    /// A key on any token, named by its `pkcs11:` URI, with no keychain.
    public init(
        uri: String, pin: PINSource = .automatic, home: String? = nil, options: Keychain.Options = Keychain.Options()
    ) async throws {
        self = try await Lane.slowReading.limited(to: options.timeout).run {
            try PrivateKey(uri: uri, pin: pin, home: home, options: options)
        }
    }

    package init(_ material: KeyMaterial) throws {
        try self.init(KeyHandle(MemoryKey(material, record: KeyRecord(material))))
    }

    init(_ found: FoundItem) throws {
        guard let key = found.key else { throw KeychainError.damagedStore("an identity has no key") }
        try self.init(key.handle)
        attributes = ItemAttributes(key.attributes)
    }

    init(_ handle: KeyHandle, block: KeyBlock? = nil) throws {
        self.handle = handle
        self.block = block
        publicKey = try PublicKey(handle.publicKey)
        attributes = ItemAttributes(.privateKey)
        attributes.fields = handle.backEnd.record.fields
    }

    /// The same key, using `authentication` when its access control asks for it.
    public func authenticated(with authentication: Authentication) -> PrivateKey {
        var (key, caller) = (self, handle.caller)
        caller.authentication = authentication
        key.handle = KeyHandle(handle.backEnd, for: caller)
        return key
    }

    /// The same key, whose prompts give `reason` unless it has one already.
    package func givingReason(_ reason: String?) -> PrivateKey {
        var authentication = handle.caller.authentication
        authentication.reason = authentication.reason ?? reason
        return authenticated(with: authentication)
    }

    /// The same key without `uses`, in memory and in any record that is made of it.
    package func dropping(_ uses: KeyUses) throws -> PrivateKey {
        var key = self
        key.handle = KeyHandle(try handle.backEnd.dropping(uses), for: handle.caller)
        key.attributes.fields.keyUses = key.handle.backEnd.record.uses
        return key
    }

    // MARK: What it is

    /// The key's type, place and name.
    public var description: String {
        let parts = [attributes.type.name, "in \(attributes.location)", attributes.fields.summary]
        return "PrivateKey(\(parts.filter { !$0.isEmpty }.joined(separator: ", ")))"
    }

    /// Shows only the description.
    public var customMirror: Mirror { Mirror(self, children: [:]) }

    /// The `pkcs11:` URI by which other programs find a token key, or `nil` for any other key.
    public var uri: String? { handle.backEnd.uri }

    /// Opaque bytes that stand for a token key or a wrapped one, or `nil` for any other key.
    ///
    /// For a key that the keychain lists they hold no key material, and only the same token's keychain turns them back
    /// into the key, until it is deleted.
    public var dataRepresentation: Data? {
        if let block { return Data(block.bytes) }
        let record = handle.backEnd.record
        return record.token.map { _ in Data(Self.referencePrefix + (record.publicKeyHash ?? [])) }
    }

    /// Whether this very key can sign, decrypt or agree with `algorithm`. For a token key that the keychain made or
    /// adopted, the answer comes from trying it then.
    public func supports(_ operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
        handle.backEnd.supports(operation, algorithm)
    }

    /// The token's statement that it made this key. It needs no PIN of its own, and no touch.
    ///
    /// - Throws: `unsupported` unless the key was made on a YubiKey.
    public func attestation() throws -> KeyAttestation { try handle.attestation() }

    /// The token's statement that it made this key.
    public func attestation() async throws -> KeyAttestation {
        try await lane.reporting(.read).run { try attestation() }
    }

    var draft: Draft { Draft(fields: attributes.fields, content: .privateKey(handle)) }

    // MARK: Using it

    /// Signs `message`, blocking until the token answers.
    ///
    /// By default, keys on a NIST curve give a DER ECDSA signature with the hash of their size (SHA-256 for P-256), and
    /// RSA keys a PKCS#1 v1.5 signature with SHA-256. With one of Apple's `Digest` algorithms, `message` is the digest.
    @inlinable public func sign(_ message: some DataProtocol, using algorithm: KeyAlgorithm? = nil) throws -> Data {
        // Inlined, because reaching the bytes of an unknown type costs a hundredth of a signature.
        try sign(using: algorithm) { update in
            for region in message.regions { try region.withUnsafeBytes(update) }
        }
    }

    /// Signs `message`.
    @inlinable public func sign(_ message: some DataProtocol & Sendable, using algorithm: KeyAlgorithm? = nil)
        async throws -> Data
    {
        try await lane.run { try sign(message, using: algorithm) }
    }

    @usableFromInline func sign(
        using algorithm: KeyAlgorithm?, feed: ((UnsafeRawBufferPointer) throws -> Void) throws -> Void
    ) throws -> Data {
        try handle.sign(using: algorithm) { try SignatureRequest(algorithm: $0, key: handle.publicKey, feed: feed) }
    }

    /// Signs a message that is hashed already. The signature is as good as one of the message itself.
    public func sign(digest: some ContiguousBytes, using algorithm: KeyAlgorithm? = nil) throws -> Data {
        try handle.sign(using: algorithm) {
            try SignatureRequest(
                prepared: Bytes(copying: digest), algorithm: $0.requiringDigest(), key: handle.publicKey)
        }
    }

    /// Signs a message that is hashed already.
    public func sign(digest: some ContiguousBytes, using algorithm: KeyAlgorithm? = nil) async throws -> Data {
        let digest = Bytes(copying: digest)
        return try await lane.run { try sign(digest: digest, using: algorithm) }
    }

    /// Signs a file of any size in constant memory. Ed25519 is the exception: it reads up to 1 GiB at once.
    public func sign(fileAt path: String, using algorithm: KeyAlgorithm? = nil) throws -> Data {
        try sign(contentsOf: OpenFile(path: path), using: algorithm)
    }

    /// Signs a file of any size.
    public func sign(fileAt path: String, using algorithm: KeyAlgorithm? = nil) async throws -> Data {
        try await slowLane.run { try sign(fileAt: path, using: algorithm) }
    }

    package func sign(contentsOf file: OpenFile, using algorithm: KeyAlgorithm?) throws -> Data {
        try handle.sign(using: algorithm) {
            try SignatureRequest(contentsOf: file, algorithm: $0, key: handle.publicKey)
        }
    }

    /// Signs each of `messages`, and returns the signatures in their order. The first failure ends it.
    public func sign(batch messages: [some DataProtocol], using algorithm: KeyAlgorithm? = nil) throws -> [Data] {
        try lane.runHere {
            try messages.map { message in
                try CallControl.checkpoint()
                return try sign(message, using: algorithm)
            }
        }
    }

    /// Signs each of `messages`, on all of the token's sessions at once, and returns the signatures in their order.
    public func sign(batch messages: [some DataProtocol & Sendable], using algorithm: KeyAlgorithm? = nil) async throws
        -> [Data]
    {
        // A person is asked for one signature at a time.
        let threads = handle.backEnd.record.control.needsPresence ? 1 : lane.pool.threadLimit
        let share = max((messages.count + threads - 1) / threads, 1)
        var signatures: [Data] = []
        try await lane.runInParts { lane in
            signatures = try await withThrowingTaskGroup(of: (Int, [Data]).self) { group in
                for start in stride(from: 0, to: messages.count, by: share) {
                    let part = Array(messages[start...].prefix(share))
                    group.addTask { (start, try await lane.run { try sign(batch: part, using: algorithm) }) }
                }
                return try await group.reduce(into: []) { $0.append($1) }.sorted { $0.0 < $1.0 }.flatMap(\.1)
            }
        }
        return signatures
    }

    /// Decrypts what was encrypted to the public key, by default as ``PublicKey/encrypt(_:using:)`` does it.
    ///
    /// - Throws: `decryptionFailed`, the same for every bad ciphertext. Raw RSA and PKCS#1 v1.5 may give random bytes
    ///   for one instead.
    public func decrypt(_ ciphertext: some DataProtocol, using algorithm: KeyAlgorithm? = nil) throws -> Secret {
        var bytes = Bytes(ciphertext)
        defer { bytes.wipe() }
        try decrypt(inPlace: &bytes, using: algorithm)
        return Secret(bytes)
    }

    package func decrypt(inPlace bytes: inout Bytes, using algorithm: KeyAlgorithm?) throws {
        try handle.decrypt(inPlace: &bytes, using: algorithm)
    }

    /// Decrypts what was encrypted to the public key.
    public func decrypt(_ ciphertext: some DataProtocol & Sendable, using algorithm: KeyAlgorithm? = nil) async throws
        -> Secret
    {
        try await lane.reporting(.decrypt).run { try decrypt(ciphertext, using: algorithm) }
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
        try handle.sharedSecret(
            with: peer.material, using: algorithm, byteCount: byteCount, sharedInfo: Bytes(sharedInfo))
    }

    /// The secret that this key shares with the holder of `peer`.
    public func sharedSecret(
        with peer: PublicKey, using algorithm: KeyAlgorithm? = nil, byteCount: Int? = nil, sharedInfo: Data = Data()
    ) async throws -> Secret {
        try await lane.reporting(.keyAgreement).run {
            try sharedSecret(with: peer, using: algorithm, byteCount: byteCount, sharedInfo: sharedInfo)
        }
    }

    /// The key in an external format, encrypted under `passphrase` if one is given.
    ///
    /// - Throws: `notExportable` for a token key or a wrapped one, or `unsupported` for a passphrase with a format other than `pem`, `der`
    ///   or `ssh`.
    public func export(as format: KeyFormat = .pem, passphrase: Secret? = nil) throws -> Secret {
        try handle.export { try format.encode(privateKey: $0, passphrase: passphrase) }
    }

    /// The key in an external format, encrypted under `passphrase` if one is given.
    public func export(as format: KeyFormat = .pem, passphrase: Secret? = nil) async throws -> Secret {
        try await slowLane.reporting(.exportKey).run { try export(as: format, passphrase: passphrase) }
    }

    @usableFromInline package var lane: Lane { handle.lane }

    /// For work around the key that takes long, such as reading a large file, and must not hold one of the token's threads.
    package var slowLane: Lane { handle.slowLane }
}
