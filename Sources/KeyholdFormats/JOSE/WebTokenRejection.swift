/// Why a token was rejected. Later releases may add reasons, so give a `switch` a `default`.
///
/// The claims are looked at only once the signature is known to be good, so a token that is ``expired`` is genuine.
public struct WebTokenRejection: Hashable, Sendable, CustomStringConvertible {
    /// Stable across releases, so scripts can match on it.
    public let description: String

    /// Its `exp` has passed.
    public static let expired: WebTokenRejection = Self(description: "expired")
    /// Its `nbf` has not come.
    public static let notYetValid: WebTokenRejection = Self(description: "not-yet-valid")
    /// Its `iss` is not the one that is expected.
    public static let wrongIssuer: WebTokenRejection = Self(description: "wrong-issuer")
    /// It is for another audience, or for none where one is expected.
    public static let wrongAudience: WebTokenRejection = Self(description: "wrong-audience")
    /// Its `kid` names no key of the set. The issuer's current keys may have it.
    public static let unknownKey: WebTokenRejection = Self(description: "unknown-key")
    /// The key that it names, or any key if it names none, did not sign it.
    public static let badSignature: WebTokenRejection = Self(description: "bad-signature")
    /// It is not a well-formed token, or is too large.
    public static let malformed: WebTokenRejection = Self(description: "malformed")
    /// Its algorithm, its key or an extension is one that is not accepted or cannot be checked.
    public static let unsupported: WebTokenRejection = Self(description: "unsupported")

    /// Whether `error` is this rejection, so that `catch WebTokenRejection.expired` works.
    public static func ~= (rejection: WebTokenRejection, error: any Error) -> Bool {
        (error as? KeychainError)?.webTokenRejection == rejection
    }

    package func error(
        _ reason: String, nextStep: String = "do not trust it; check its signer's keys and settings"
    ) -> KeychainError {
        marking(KeychainError(.verificationFailed, "the token is rejected: \(reason)", nextStep: nextStep))
    }

    func marking(_ error: KeychainError) -> KeychainError { error.marked(.rejectedWebToken(description)) }
}

extension KeychainError {
    /// Why ``WebKeySet/verify(_:issuer:audience:leeway:at:)`` rejected a token, or `nil` for any other failure.
    public var webTokenRejection: WebTokenRejection? {
        if case .rejectedWebToken(let name) = mark { WebTokenRejection(description: name) } else { nil }
    }
}
