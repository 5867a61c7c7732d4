import KeyholdBase
import Synchronization

/// Where a token is to be found.
package enum TokenAddress: Sendable {
    case uri(TokenURI)
    case privateSoftHSM(PrivateSoftHSM)

    package var uri: TokenURI {
        guard case .uri(let uri) = self else { return TokenURI() }
        return uri
    }

    func sources() throws -> [ModuleSource] {
        switch self {
        case .uri(let uri): try ModuleSource.candidates(for: uri)
        case .privateSoftHSM(let token): [try token.source()]
        }
    }
}

/// The tokens that a set of modules shows. It keeps the modules started while it lives.
package final class TokenSearch: Sendable {
    package let tokens: [TokenInfo]
    /// Why modules were passed over, when there were several to ask.
    package let failures: [KeychainError]
    private let modules: [Module]

    package convenience init(_ address: TokenAddress) throws {
        try self.init(in: address.sources(), matching: address.uri)
    }

    init(in sources: [ModuleSource], matching uri: TokenURI) throws {
        var modules: [Module] = []
        var tokens: [TokenInfo] = []
        var failures: [KeychainError] = []
        for source in sources where !modules.contains(where: { $0.source == source }) {
            do {
                let module = try Module.acquire(source)
                modules.append(module)
                tokens += try module.tokens().filter { $0.matches(uri) && !$0.isKeyholdsOwn }
            } catch let error as KeychainError {
                failures.append(error)
            }
        }
        self.modules = modules
        self.tokens = tokens
        self.failures = failures
        if sources.count == 1, let failure = failures.first { throw failure }
    }

    deinit { for module in modules { module.release() } }

    func module(of token: TokenInfo) throws -> Module {
        guard let module = modules.first(where: { $0.source == token.source }) else { throw KeychainError.closed }
        return module
    }

    /// This search if it has found a token, or else one that also sees a SoftHSM token that has come since the last.
    fileprivate func repeatedIfEmpty(at address: TokenAddress) throws -> TokenSearch {
        guard !tokens.contains(where: \.isInitialized), modules.contains(where: \.source.isLocalSoftHSM) else {
            return self
        }
        for module in modules { try module.restartIfBlankSoftHSM() }
        return try TokenSearch(address)
    }

    /// The one initialized token at `address`.
    package static func only(_ address: TokenAddress) throws -> TokenInfo {
        try only(address.uri, among: TokenSearch(address).tokens)
    }

    /// The one initialized token that `uri` matches.
    package static func only(_ uri: TokenURI, among tokens: [TokenInfo]) throws -> TokenInfo {
        let matches = tokens.filter { $0.isInitialized && $0.matches(uri) }
        guard let token = matches.first else {
            let wanted =
                uri.tokenPart.values.isEmpty
                ? "no initialized token is present" : "no token that is present matches \(uri.tokenPart)"
            throw KeychainError(
                .tokenAbsent, wanted,
                nextStep: "plug it in, or run `keyhold token list` to see the tokens that are present")
        }
        guard matches.count == 1 else {
            throw KeychainError(
                .ambiguous,
                "\(matches.count) tokens match \(uri.tokenPart): \(matches.map(\.uri.description).joined(separator: ", "))",
                nextStep: "use the whole URI of the one that you mean")
        }
        return token
    }
}

/// One user's share in a token's login. The token logs out when the last share is closed.
package final class TokenLogin: Sendable {
    package let token: Token
    private let search: Mutex<TokenSearch?>

    /// `credential` is asked only once the token has been found, and only if the token wants a PIN. It is asked again
    /// after a person's slip.
    package init(_ address: TokenAddress, policy: TokenPolicy, credential: (TokenInfo) throws -> Credential) throws {
        let search = try TokenSearch(address).repeatedIfEmpty(at: address)
        var info = try TokenSearch.only(address.uri, among: search.tokens)
        let token = try search.module(of: info).token(for: info)
        for slips in 1... {
            let given = info.needsLogin ? try credential(info) : nil
            do {
                try token.logIn(with: given, policy: policy)
                break
            } catch let error as KeychainError where error.code == .incorrectPIN {
                guard let announce = given?.announceRetry, let now = try? TokenSearch.only(address),
                    LoginGuard.allowsRetry(on: now, after: slips, policy: policy)
                else { throw error }
                try announce("That was not the PIN. Try again.\n")
                info = now
            }
        }
        self.token = token
        self.search = Mutex(search)
    }

    deinit { close() }

    package func close() {
        guard let search = search.withLock({ $0.take() }) else { return }
        withExtendedLifetime(search) { token.logOut() }
    }
}
