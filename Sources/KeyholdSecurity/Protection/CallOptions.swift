import Keyhold

/// The `kSecUse…` entries of a call.
struct CallOptions: Sendable {
    var context: LAContext?
    private var given: Authentication = Authentication()

    init(context: LAContext? = nil) { self.context = context }

    init(taking arguments: inout Arguments, isSearch: Bool = false) throws {
        _ = try arguments.take(kSecUseDataProtectionKeychain)?.flag()
        context = try arguments.take(kSecUseAuthenticationContext)?.cast(to: LAContext.self, "an LAContext")
        given.reason = try arguments.take(kSecUseOperationPrompt)?.text()
        if try arguments.take(kSecUseNoAuthenticationUI)?.flag() == true { given.interaction = .fail }
        guard let choice = arguments.take(kSecUseAuthenticationUI) else { return }
        switch NSString(string: try choice.text()) {
        case kSecUseAuthenticationUIAllow: break
        case kSecUseAuthenticationUIFail: given.interaction = .fail
        case kSecUseAuthenticationUISkip where isSearch: given.interaction = .skip
        default: throw choice.mismatch("kSecUseAuthenticationUIAllow, …Fail or, in a search, …Skip")
        }
    }

    /// Worked out on each use, since the program may change its context at any time.
    var authentication: Authentication {
        var authentication = given
        context?.contribute(to: &authentication)
        return authentication
    }

    func keychain() throws -> Keychain {
        do {
            return try AppleKeychain.current.authenticated(with: authentication)
        } catch let error as KeychainError where [.notPermitted, .itemNotFound].contains(error.code) {
            // A keychain that fails to open must not give a status that seems to be about the item.
            throw Failure(error, as: errSecNotAvailable)
        }
    }

    /// A key keeps the authentication that it was found with. Only an `LAContext` can have changed since.
    func refreshing(_ key: PrivateKey) -> PrivateKey { context == nil ? key : key.authenticated(with: authentication) }
}
