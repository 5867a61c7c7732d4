import FoundationEssentials

// Getting a passphrase may wait for a person, and stretching it is slow by design. So is making an RSA key.
extension PrivateKey {
    /// Makes a temporary key in memory, without blocking the caller's thread.
    public init(type: KeyType) async throws {
        self = try await WorkerPool.computation.run(.abandon) { try PrivateKey(type: type) }
    }

    /// Reads a key that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        self = try await reading(data) { try PrivateKey(importing: $0, passphrase: passphrase) }
    }
}

extension PublicKey {
    /// Reads a public key from data that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        self = try await reading(data) { try PublicKey(importing: $0, passphrase: passphrase) }
    }
}

extension Identity {
    /// Reads a key and its certificate from data that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        self = try await reading(data) { try Identity(importing: $0, passphrase: passphrase) }
    }
}

extension X509Certificate {
    /// Reads the one certificate in data that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        self = try await reading(data) { try X509Certificate(importing: $0, passphrase: passphrase) }
    }

    /// Reads every certificate in data that may be encrypted, without blocking the caller's thread.
    public static func all(in data: some ContiguousBytes, passphrase: PINSource) async throws -> [X509Certificate] {
        try await reading(data) { try all(in: $0, passphrase: passphrase) }
    }
}

private func reading<Value: Sendable>(
    _ data: some ContiguousBytes, by read: @escaping @Sendable (Secret) throws -> Value
) async throws -> Value {
    let file = Secret(data)
    return try await WorkerPool.general.run(.abandon) { try read(file) }
}
