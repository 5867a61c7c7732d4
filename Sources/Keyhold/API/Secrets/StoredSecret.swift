import FoundationEssentials

/// A ``Secret`` as a member of a `Codable` value that a ``KeychainService`` stores.
///
///     struct Login: Codable {
///         var user: String
///         @StoredSecret var password: Secret
///     }
///
/// Any other encoder throws, so the secret cannot reach a log or a response by accident. For an optional or a list, use
/// it as a type: `var token: StoredSecret?`. Text is stored as a JSON string, so it can take the place of a `String`.
@propertyWrapper public struct StoredSecret: Codable, Equatable, Sendable {
    /// The form of a secret that is not UTF-8.
    private struct Binary: Codable {
        let base64: Data
    }

    private static let permission: CodingUserInfoKey? = CodingUserInfoKey(rawValue: "Keyhold.StoredSecret")

    /// The secret.
    public var wrappedValue: Secret

    /// Holds `wrappedValue`.
    public init(wrappedValue: Secret) { self.wrappedValue = wrappedValue }

    /// Reads a string, or an object whose `base64` has the bytes.
    public init(from decoder: any Decoder) throws {
        wrappedValue = try (try? String(from: decoder)).map { Secret($0) } ?? Secret(Binary(from: decoder).base64)
    }

    /// Writes the secret, if `encoder` is the keychain's own.
    public func encode(to encoder: any Encoder) throws {
        guard Self.permission.flatMap({ encoder.userInfo[$0] }) != nil else {
            throw KeychainError(
                .notPermitted, "a StoredSecret is encoded only into the keychain",
                nextStep: "store the value with set(encoding:for:), or leave this member out")
        }
        guard let text = wrappedValue.revealString() else {
            return try Binary(base64: wrappedValue.revealData()).encode(to: encoder)
        }
        try text.encode(to: encoder)
    }

    static func permit(in encoder: JSONEncoder) {
        if let permission { encoder.userInfo[permission] = true }
    }
}
