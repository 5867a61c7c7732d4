import Keyhold
import Synchronization

/// A kind of secret that an ``LAContext`` can carry.
public enum LACredentialType: Int, Sendable {
    /// The password of items whose access control has `applicationPassword`.
    case applicationPassword = 0
}

/// Carries a reason and an application password to the calls that get it as `kSecUseAuthenticationContext`.
///
/// It does not remember that the user was there: each guarded use asks again.
public final class LAContext: NSObject, @unchecked Sendable {
    private struct State {
        var reason: String = ""
        var password: Secret?
        var forbidsInteraction: Bool = false
        var isValid: Bool = true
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

    /// Sets the password, or with `nil` removes it. It returns false once the context has been invalidated.
    @discardableResult public func setCredential(_ credential: Data?, type: LACredentialType) -> Bool {
        state.withLock { state in
            if state.isValid { state.password = credential.map { Secret($0) } }
            return state.isValid
        }
    }

    /// Whether the context holds a password.
    public func isCredentialSet(_ type: LACredentialType) -> Bool { state.withLock { $0.password != nil } }

    /// Wipes the password. From now on the context opens nothing that is guarded, even through keys found with it.
    public func invalidate() { state.withLock { ($0.password, $0.isValid) = (nil, false) } }

    func contribute(to authentication: inout Authentication) {
        let state = state.withLock { $0 }
        if authentication.reason == nil, !state.reason.isEmpty { authentication.reason = state.reason }
        authentication.applicationPassword = state.password
        if state.forbidsInteraction || !state.isValid, authentication.interaction == .allow {
            authentication.interaction = .fail
        }
    }
}
