// swift-format-ignore-file: AlwaysUseLowerCamelCase, NoLeadingUnderscores

import Keyhold

/// The domain of an ``LAError`` as an `NSError`.
public let LAErrorDomain: String = "com.apple.LocalAuthentication"

/// Why an ``LAContext`` could not evaluate a policy. Its description gives the cause and the next step.
public struct LAError: CustomNSError, LocalizedError, Hashable {
    /// The kinds of failure, with Apple's numbers.
    public enum Code: Int, Sendable {
        /// The PIN is wrong, or the token has locked it.
        case authenticationFailed = -1
        /// The user dismissed the prompt.
        case userCancel = -2
        /// The user chose the fallback button. Never reported.
        case userFallback = -3
        /// The token, the store or the daemon failed.
        case systemCancel = -4
        /// There is no keychain that opens.
        case passcodeNotSet = -5
        /// The keychain does not treat biometry as presence.
        case biometryNotAvailable = -6
        /// No finger or face is enrolled. Never reported.
        case biometryNotEnrolled = -7
        /// Biometry has failed too often. Never reported.
        case biometryLockout = -8
        /// The context was invalidated while the user was asked.
        case appCancel = -9
        /// The context had been invalidated.
        case invalidContext = -10
        /// The user may not be asked, or cannot be.
        case notInteractive = -1004

        /// The older name of ``biometryNotAvailable``.
        public static let touchIDNotAvailable: Code = .biometryNotAvailable
        /// The older name of ``biometryNotEnrolled``.
        public static let touchIDNotEnrolled: Code = .biometryNotEnrolled
        /// The older name of ``biometryLockout``.
        public static let touchIDLockout: Code = .biometryLockout

        /// Lets a code stand as a pattern, as in `catch LAError.userCancel`.
        public static func ~= (code: Code, error: any Error) -> Bool {
            (error as? LAError ?? LAError(ifInDomain: error as NSError))?.code == code
        }
    }

    /// The PIN is wrong, or the token has locked it.
    public static let authenticationFailed: Code = .authenticationFailed
    /// The user dismissed the prompt.
    public static let userCancel: Code = .userCancel
    /// The user chose the fallback button. Never reported.
    public static let userFallback: Code = .userFallback
    /// The token, the store or the daemon failed.
    public static let systemCancel: Code = .systemCancel
    /// There is no keychain that opens.
    public static let passcodeNotSet: Code = .passcodeNotSet
    /// The keychain does not treat biometry as presence.
    public static let biometryNotAvailable: Code = .biometryNotAvailable
    /// No finger or face is enrolled. Never reported.
    public static let biometryNotEnrolled: Code = .biometryNotEnrolled
    /// Biometry has failed too often. Never reported.
    public static let biometryLockout: Code = .biometryLockout
    /// The context was invalidated while the user was asked.
    public static let appCancel: Code = .appCancel
    /// The context had been invalidated.
    public static let invalidContext: Code = .invalidContext
    /// The user may not be asked, or cannot be.
    public static let notInteractive: Code = .notInteractive
    /// The older name of ``biometryNotAvailable``.
    public static let touchIDNotAvailable: Code = .biometryNotAvailable
    /// The older name of ``biometryNotEnrolled``.
    public static let touchIDNotEnrolled: Code = .biometryNotEnrolled
    /// The older name of ``biometryLockout``.
    public static let touchIDLockout: Code = .biometryLockout

    /// The kind of failure.
    public let code: Code
    /// The cause and the next step.
    public let errorDescription: String?

    /// Makes an error, as a test's stand-in for a context does.
    public init(_ code: Code, userInfo: [String: Any] = [:]) {
        self.code = code
        errorDescription = userInfo[NSLocalizedDescriptionKey] as? String ?? "authentication failed: \(code)"
    }

    /// Reads the error that `canEvaluatePolicy` gave. An unknown code counts as `systemCancel`.
    public init(_nsError error: NSError) {
        self.init(Code(rawValue: error.code) ?? .systemCancel, userInfo: error.userInfo)
    }

    init(_ code: Code, because text: String) { self.init(code, userInfo: [NSLocalizedDescriptionKey: text]) }

    init(_ error: any Error, otherwise fallback: Code) {
        guard let error = error as? KeychainError else {
            // Any other error comes from the program's own prompt, which declines by throwing.
            self.init(.userCancel, because: "the prompt threw \(type(of: error))")
            return
        }
        self.init(Self.codes[error.code] ?? fallback, because: error.description)
    }

    private init?(ifInDomain error: NSError) {
        guard error.domain == LAErrorDomain else { return nil }
        self.init(_nsError: error)
    }

    /// The same as ``LAErrorDomain``.
    public static var errorDomain: String { LAErrorDomain }
    /// The code's number.
    public var errorCode: Int { code.rawValue }
    /// The description, under `NSLocalizedDescriptionKey`.
    public var errorUserInfo: [String: Any] { [NSLocalizedDescriptionKey: errorDescription ?? ""] }
    /// The same as ``errorUserInfo``.
    public var userInfo: [String: Any] { errorUserInfo }

    var _nsError: NSError { NSError(domain: LAErrorDomain, code: errorCode, userInfo: errorUserInfo) }

    /// Whether the codes are the same.
    public static func == (first: LAError, second: LAError) -> Bool { first.code == second.code }

    /// Hashes the code.
    public func hash(into hasher: inout Hasher) { hasher.combine(code) }

    private static let codes: [KeychainError.Code: Code] = [
        .incorrectPIN: .authenticationFailed, .authenticationFailed: .authenticationFailed,
        .pinLocked: .authenticationFailed, .promptCancelled: .userCancel, .interactionNotAllowed: .notInteractive,
        .missingPIN: .notInteractive, .keychainLocked: .notInteractive, .notPermitted: .notInteractive,
    ]
}

// On Linux, only this conformance makes `nsError as? LAError` succeed.
extension LAError: _ObjectiveCBridgeable {
    /// For the runtime's casts.
    public func _bridgeToObjectiveC() -> NSError { _nsError }

    /// For the runtime's casts.
    public static func _forceBridgeFromObjectiveC(_ source: NSError, result: inout LAError?) {
        result = LAError(_nsError: source)
    }

    /// For the runtime's casts.
    public static func _conditionallyBridgeFromObjectiveC(_ source: NSError, result: inout LAError?) -> Bool {
        result = LAError(ifInDomain: source)
        return result != nil
    }

    /// For the runtime's casts.
    public static func _unconditionallyBridgeFromObjectiveC(_ source: NSError?) -> LAError {
        source.map(LAError.init(_nsError:)) ?? LAError(.systemCancel)
    }
}
