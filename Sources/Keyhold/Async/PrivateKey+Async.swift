import FoundationEssentials

// Each of these runs its blocking twin on one of Keyhold's own threads, and throws at once if it is cancelled or late.
extension PrivateKey {
    /// A key on any token, named by its `pkcs11:` URI, with no keychain.
    public init(
        uri: String, pin: PINSource = .automatic, home: String? = nil, options: Keychain.Options = Keychain.Options()
    ) async throws {
        self = try await WorkerPool.general.run(.abandon, timeout: options.timeout) {
            try PrivateKey(uri: uri, pin: pin, home: home, options: options)
        }
    }

    /// Signs `message`.
    @inlinable public func sign(_ message: some DataProtocol & Sendable, using algorithm: KeyAlgorithm? = nil)
        async throws -> Data
    {
        try await runSigning { try sign(message, using: algorithm) }
    }

    /// Signs a message that is hashed already.
    public func sign(digest: some ContiguousBytes, using algorithm: KeyAlgorithm? = nil) async throws -> Data {
        let digest = Bytes(copying: digest)
        return try await run { try sign(digest: digest, using: algorithm) }
    }

    /// Signs a file of any size.
    public func sign(fileAt path: String, using algorithm: KeyAlgorithm? = nil) async throws -> Data {
        // Reading a large file must not hold one of the token's threads.
        try await run(on: .general) { try sign(fileAt: path, using: algorithm) }
    }

    /// Signs each of `messages`, on all of the token's sessions at once, and returns the signatures in their order.
    public func sign(batch messages: [some DataProtocol & Sendable], using algorithm: KeyAlgorithm? = nil) async throws
        -> [Data]
    {
        // A person is asked for one signature at a time.
        let lanes = custody.control.needsPresence ? 1 : custody.workers.threadLimit
        let share = max((messages.count + lanes - 1) / lanes, 1)
        return try await withThrowingTaskGroup(of: (Int, [Data]).self) { group in
            for start in stride(from: 0, to: messages.count, by: share) {
                let part = Array(messages[start...].prefix(share))
                group.addTask { (start, try await run { try sign(batch: part, using: algorithm) }) }
            }
            return try await group.reduce(into: []) { $0.append($1) }.sorted { $0.0 < $1.0 }.flatMap(\.1)
        }
    }

    /// Decrypts what was encrypted to the public key.
    public func decrypt(_ ciphertext: some DataProtocol & Sendable, using algorithm: KeyAlgorithm? = nil) async throws
        -> Secret
    {
        try await run { try decrypt(ciphertext, using: algorithm) }
    }

    /// The secret that this key shares with the holder of `peer`.
    public func sharedSecret(
        with peer: PublicKey, using algorithm: KeyAlgorithm? = nil, byteCount: Int? = nil, sharedInfo: Data = Data()
    ) async throws -> Secret {
        try await run { try sharedSecret(with: peer, using: algorithm, byteCount: byteCount, sharedInfo: sharedInfo) }
    }

    /// The key in an external format, encrypted under `passphrase` if one is given.
    public func export(as format: KeyFormat = .pem, passphrase: Secret? = nil) async throws -> Secret {
        try await run(on: .general) { try export(as: format, passphrase: passphrase) }
    }

    @usableFromInline func runSigning(_ body: @escaping @Sendable () throws -> Data) async throws -> Data {
        try await run(body)
    }

    package func run<Value: Sendable>(on pool: WorkerPool? = nil, _ body: @escaping @Sendable () throws -> Value)
        async throws -> Value
    {
        try await (pool ?? custody.workers).run(.abandon, timeout: custody.options.timeout, body)
    }
}

extension PublicKey {
    /// Checks the signature of a file of any size, and throws `verificationFailed` if it is wrong.
    public func verify(
        _ signature: some DataProtocol & Sendable, forFileAt path: String, using algorithm: KeyAlgorithm? = nil
    ) async throws {
        try await WorkerPool.general.run(.abandon) { try verify(signature, forFileAt: path, using: algorithm) }
    }
}
