import FoundationEssentials

/// The generic passwords of one service, as values by account.
///
///     let settings = keychain.service("com.example.app")
///     try settings.set("plum orchard 41", for: "database")
///     let password = try settings.string(for: "database")
public struct KeychainService: Sendable {
    /// The service that the passwords are stored under.
    public let name: String
    let keychain: Keychain
    let accessControl: AccessControl?

    /// Stores `value` for `account`, in place of what it had.
    public func set(_ value: Secret, for account: String) throws { try keychain.upsert(password(value, for: account)) }

    /// Stores text for `account`, in place of what it had.
    public func set(_ value: String, for account: String) throws { try set(Secret(value), for: account) }

    /// Stores bytes for `account`, in place of what it had.
    public func set(_ value: Data, for account: String) throws { try set(Secret(value), for: account) }

    /// Stores `value` as JSON for `account`, in place of what it had.
    public func set(encoding value: some Encodable, for account: String) throws {
        try set(Self.json(value), for: account)
    }

    /// The value for `account`, or `nil` if there is none.
    public func secret(for account: String) throws -> Secret? { try keychain.first(query.account(account))?.value }

    /// The text for `account`, or `nil` if there is none. A value that is not UTF-8 throws.
    public func string(for account: String) throws -> String? { try secret(for: account).map(Self.text) }

    /// The bytes for `account`, or `nil` if there are none.
    public func data(for account: String) throws -> Data? { try secret(for: account)?.revealData() }

    /// The JSON value for `account`, or `nil` if there is none. A value of another shape throws.
    public func value<Value: Decodable>(_ type: Value.Type, for account: String) throws -> Value? {
        try secret(for: account).map { try Self.decoded($0) }
    }

    /// Removes the value for `account`, and returns whether there was one.
    @discardableResult public func remove(_ account: String) throws -> Bool {
        try keychain.delete(query.account(account)) > 0
    }

    /// The accounts that have a value, oldest first.
    public func accounts() throws -> [String] { try keychain.attributes(of: query).map(\.account) }

    private var query: Query<GenericPassword> {
        .genericPasswords.service(name).accessGroup(keychain.firstAccessGroup)
    }

    private func password(_ value: Secret, for account: String) -> GenericPassword {
        GenericPassword(service: name, account: account, value: value, accessControl: accessControl)
    }

    // The coders' own errors are dropped, because they quote the value.
    private static func json(_ value: some Encodable) throws -> Secret {
        let encoder = JSONEncoder()
        StoredSecret.permit(in: encoder)
        guard let json = try? encoder.encode(value) else {
            throw KeychainError(
                .invalidInput, "the \(type(of: value)) cannot be written as JSON",
                nextStep: "check its Encodable conformance")
        }
        return Secret(json)
    }

    private static func decoded<Value: Decodable>(_ json: Secret) throws -> Value {
        do {
            return try JSONDecoder().decode(Value.self, from: json.revealData())
        } catch {
            let member = (error as? DecodingError)?.faultyMember.map { ": \($0)" } ?? ""
            throw KeychainError(
                .invalidInput, "the value is not the JSON of a \(Value.self)\(member)",
                nextStep: "read it as the type that was stored")
        }
    }

    private static func text(_ value: Secret) throws -> String {
        guard let text = value.revealString() else {
            throw KeychainError(.invalidInput, "the value is not UTF-8 text", nextStep: "read it as data")
        }
        return text
    }
}

extension KeychainService {
    /// Stores `value` for `account`, in place of what it had.
    public func set(_ value: Secret, for account: String) async throws {
        try await keychain.upsert(password(value, for: account))
    }

    /// Stores text for `account`, in place of what it had.
    public func set(_ value: String, for account: String) async throws { try await set(Secret(value), for: account) }

    /// Stores bytes for `account`, in place of what it had.
    public func set(_ value: Data, for account: String) async throws { try await set(Secret(value), for: account) }

    /// Stores `value` as JSON for `account`, in place of what it had.
    public func set(encoding value: some Encodable, for account: String) async throws {
        try await set(Self.json(value), for: account)
    }

    /// The value for `account`, or `nil` if there is none.
    public func secret(for account: String) async throws -> Secret? {
        try await keychain.first(query.account(account))?.value
    }

    /// The text for `account`, or `nil` if there is none. A value that is not UTF-8 throws.
    public func string(for account: String) async throws -> String? { try await secret(for: account).map(Self.text) }

    /// The bytes for `account`, or `nil` if there are none.
    public func data(for account: String) async throws -> Data? { try await secret(for: account)?.revealData() }

    /// The JSON value for `account`, or `nil` if there is none. A value of another shape throws.
    public func value<Value: Decodable>(_ type: Value.Type, for account: String) async throws -> Value? {
        try await secret(for: account).map { try Self.decoded($0) }
    }

    /// Removes the value for `account`, and returns whether there was one.
    @discardableResult public func remove(_ account: String) async throws -> Bool {
        try await keychain.delete(query.account(account)) > 0
    }

    /// The accounts that have a value, oldest first.
    public func accounts() async throws -> [String] { try await keychain.attributes(of: query).map(\.account) }
}
