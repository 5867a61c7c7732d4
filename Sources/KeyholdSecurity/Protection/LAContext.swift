import Keyhold
import Synchronization

/// A kind of secret that an ``LAContext`` can carry.
public enum LACredentialType: Int, Sendable {
    /// The password of items whose access control has `applicationPassword`.
    case applicationPassword = 0
}

/// What ``LAContext`` asks of the user.
public enum LAPolicy: Int, Sendable {
    /// A fingerprint or a face. Not available, unless the keychain's options treat biometry as presence.
    case deviceOwnerAuthenticationWithBiometrics = 1
    /// The token's PIN.
    case deviceOwnerAuthentication = 2
}

/// A kind of biometry.
public enum LABiometryType: Int, Sendable {
    /// There is none.
    case none = 0
    /// A fingerprint, which is what presence passes for where it is treated as biometry.
    case touchID = 1
    /// A face. Never reported.
    case faceID = 2
    /// An iris. Never reported.
    case opticID = 4
}

/// Asks the user to be present, and carries that approval, a reason and an application password to the calls that
/// get it as `kSecUseAuthenticationContext`.
///
/// Once it has been evaluated, those calls do not ask again for ten minutes. Until then, each guarded use asks.
public final class LAContext: NSObject, @unchecked Sendable {
    private struct State {
        var reason: String = ""
        var password: Secret?
        var forbidsInteraction: Bool = false
        var isValid: Bool = true
        var approval: Secret?
        var fallbackTitle: String?
        var cancelTitle: String?
    }

    private let state: Mutex<State> = Mutex(State())

    /// Makes a context with no reason and no password.
    public override init() { super.init() }

    /// The text that tells the user why they are asked.
    public var localizedReason: String {
        get { state.withLock { $0.reason } }
        set { state.withLock { $0.reason = newValue } }
    }

    /// Whether calls that need the user return `errSecInteractionNotAllowed` instead of asking.
    public var interactionNotAllowed: Bool {
        get { state.withLock { $0.forbidsInteraction } }
        set { state.withLock { $0.forbidsInteraction = newValue } }
    }

    /// Remembered without effect, since the prompt has no such button.
    public var localizedFallbackTitle: String? {
        get { state.withLock { $0.fallbackTitle } }
        set { state.withLock { $0.fallbackTitle = newValue } }
    }

    /// Remembered without effect.
    public var localizedCancelTitle: String? {
        get { state.withLock { $0.cancelTitle } }
        set { state.withLock { $0.cancelTitle = newValue } }
    }

    /// `touchID` if the keychain treats biometry as presence, and otherwise `none`.
    public var biometryType: LABiometryType {
        (try? AppleKeychain.current)?.treatsBiometryAsPresence == true ? .touchID : .none
    }

    // A program may have added these three itself, with an `LAPolicy` of its own. Its calls must stay with those.

    /// Whether there is a keychain that can check `policy`. If not, `error` gets an ``LAError``'s domain and code.
    @_disfavoredOverload public func canEvaluatePolicy(_ policy: LAPolicy, error: UnsafeMutablePointer<NSError?>?)
        -> Bool
    {
        do {
            _ = try keychain(for: policy)
            return true
        } catch let failure {
            error?.pointee = failure._nsError
            return false
        }
    }

    /// Asks the user to be present, unless this context's approval still holds. `reply` runs on another thread.
    @preconcurrency @_disfavoredOverload public func evaluatePolicy(
        _ policy: LAPolicy, localizedReason: String, reply: @escaping @Sendable (Bool, (any Error)?) -> Void
    ) {
        // A thread of its own, since the user may take minutes.
        Thread.detachNewThread(
            AppleKeychain.keepingScope {
                let failure = self.failure(evaluating: policy, reason: localizedReason)
                reply(failure == nil, failure)
            })
    }

    /// Asks the user to be present, unless this context's approval still holds. It returns true or throws ``LAError``.
    @discardableResult @_disfavoredOverload public func evaluatePolicy(_ policy: LAPolicy, localizedReason: String)
        async throws -> Bool
    {
        try await withCheckedThrowingContinuation { continuation in
            evaluatePolicy(policy, localizedReason: localizedReason) { success, error in
                continuation.resume(with: error.map { .failure($0) } ?? .success(success))
            }
        }
    }

    /// Sets the password, or with `nil` removes it. It returns false once the context has been invalidated.
    @discardableResult public func setCredential(_ credential: Data?, type: LACredentialType) -> Bool {
        state.withLock { state in
            if state.isValid { state.password = credential.map { Secret($0) } }
            return state.isValid
        }
    }

    /// Whether the context holds a password.
    public func isCredentialSet(_ type: LACredentialType) -> Bool { state.withLock { $0.password != nil } }

    /// Wipes the password and the approval. The context then opens nothing that is guarded, even through its keys.
    public func invalidate() { state.withLock { ($0.password, $0.approval, $0.isValid) = (nil, nil, false) } }

    func contribute(to authentication: inout Authentication) {
        let state = state.withLock { $0 }
        if authentication.reason == nil, !state.reason.isEmpty { authentication.reason = state.reason }
        authentication.applicationPassword = state.password
        authentication.approval = state.approval
        if state.forbidsInteraction || !state.isValid, authentication.interaction == .allow {
            authentication.interaction = .fail
        }
    }

    private func keychain(for policy: LAPolicy) throws(LAError) -> Keychain {
        guard state.withLock({ $0.isValid }) else {
            throw LAError(.invalidContext, because: "the context has been invalidated; make a new one")
        }
        let keychain: Keychain
        do {
            keychain = try AppleKeychain.current
        } catch {
            throw LAError(error, otherwise: .passcodeNotSet)
        }
        guard policy == .deviceOwnerAuthentication || keychain.treatsBiometryAsPresence else {
            throw LAError(
                .biometryNotAvailable,
                because:
                    "the token cannot check a fingerprint or a face; use deviceOwnerAuthentication, or set treatsBiometryAsPresence"
            )
        }
        return keychain
    }

    private func failure(evaluating policy: LAPolicy, reason: String) -> LAError? {
        var authentication = Authentication(reason: reason.isEmpty ? nil : reason)
        contribute(to: &authentication)
        do {
            let approval = try keychain(for: policy).authenticated(with: authentication).approve()
            return state.withLock { state in
                guard state.isValid else {
                    return LAError(.appCancel, because: "the context was invalidated meanwhile; make a new one")
                }
                state.approval = approval
                return nil
            }
        } catch {
            return error as? LAError ?? LAError(error, otherwise: .systemCancel)
        }
    }
}
