import Glibc
import KeyholdPKCS11

/// Work on a token itself rather than on a keychain's items. It takes and returns plain values, so that its callers
/// need nothing of the PKCS#11 layer.
package struct TokenAdministration {
    /// What a token says about itself.
    package struct Summary: Sendable {
        package let label: String
        package let manufacturer: String
        package let model: String
        package let serial: String
        package let firmware: String
        package let library: String
        package let module: (path: String, fileName: String)
        package let uri: String
        package let profile: (name: String, isSoftware: Bool, leavesFillers: Bool)
        package let pin: (isNeeded: Bool, isLocked: Bool, isOnFinalTry: Bool, wasRecentlyWrong: Bool)
    }

    /// A private key on a token.
    package typealias Key = (
        label: String, id: Bytes, publicKey: PublicKey?, uri: String, isSensitive: Bool, isExtractable: Bool,
        isReserved: Bool
    )
    /// What came of trying one thing in a survey.
    package typealias Finding = (subject: String, outcome: String, duration: Duration?, detail: String?)

    private let home: String?
    private let token: String?

    /// `token` is a device's name or a URI. Without one, it is the token of the keychain in `home`.
    package init(token: String? = nil, home: String?) { (self.token, self.home) = (token, home) }

    package static func isURI(_ text: String) -> Bool { TokenURI.isURI(text) }

    package static func makesPrivateToken(_ setup: Keychain.Setup) throws -> Bool { try setup.tokenURI() == nil }

    package static func summary(of keychain: Keychain) throws -> Summary { Summary(try keychain.core.token.info) }

    package static func hasWrappingKey(_ keychain: Keychain) throws -> Bool {
        try !WrappingKey.listed(on: keychain.core.token).isEmpty
    }

    package static func isPINStretched(of keychain: Keychain) throws -> Bool {
        try keychain.core.token.isPINStretched == true
    }

    /// The file that other programs take in `SOFTHSM2_CONF` to reach the home's private token.
    package func softHSMConfigurationPath() throws -> String { try Home(home).privateToken.configurationPath }

    /// The URI that `text` is or names, with the module of the one token that it matches added if it has none.
    package func namingModule(in text: String) throws -> String {
        var uri = try DeviceName.token(text)
        guard address(of: uri).searchesEveryModule else { return uri.description }
        let search = try TokenSearch.quiet(.uri(uri))
        do {
            let found = try TokenSearch.only(uri, among: search.tokens).uri
            uri.values[.modulePath] = found.values[.modulePath]
            uri.values[.initializationText] = found.values[.initializationText]
            return uri.description
        } catch let error as KeychainError where error.code == .tokenAbsent {
            throw error.recoded(as: error.code, nextStep: search.remarkOnFailures.map { "\(error.nextStep); \($0)" })
        }
    }

    /// The initialized tokens that match, or else the keychain's and all of p11-kit's. `note` hears what was left out.
    package func list(note: (String) -> Void) throws -> [Summary] {
        let uri = try token.map(DeviceName.everyToken)
        let addresses =
            uri.map { [address(of: $0)] }
            ?? [try? address(), TokenAddress.uri(TokenURI())].compactMap { $0 }
        var tokens: [TokenInfo] = []
        for address in addresses {
            do {
                let search = try TokenSearch.quiet(address)
                if let remark = search.remarkOnFailures { note(remark) }
                tokens += search.tokens.filter { token in
                    token.isInitialized && !tokens.contains { $0.uri == token.uri }
                }
            } catch let error as KeychainError where uri == nil {
                note(error.reason)
            }
        }
        return tokens.map(Summary.init)
    }

    /// `configurationPath` and `isPINStretched` are set for a keychain's private token.
    package func show(pin: PINSource, options: Keychain.Options) throws -> (
        token: Summary, configurationPath: String?, isPINStretched: Bool?, keys: [Key]
    ) {
        let address = try address()
        let login = try logIn(at: address, pin: pin, options: options)
        defer { login.close() }
        let info = login.token.info
        var keys: [Key] = try login.token.keys().map { key in
            (
                String(decoding: key.label, as: UTF8.self), key.id, try key.publicKey.map { try PublicKey($0) },
                key.uri(on: info).description, key.isSensitive, key.isExtractable, key.isReserved
            )
        }
        // Without these, a token that every wrapped key depends on would look empty.
        keys += try WrappingKey.listed(on: login.token).map { label, id, uri in
            (String(decoding: label, as: UTF8.self), id, nil, uri.description, true, false, true)
        }
        guard case .privateSoftHSM(let own) = address else { return (Summary(info), nil, nil, keys) }
        return (Summary(info), own.configurationPath, login.token.isPINStretched, keys)
    }

    package func changePIN(from pin: PINSource, to newPIN: PINSource, stretching: Bool, options: Keychain.Options)
        throws
        -> (token: Summary, isPINStretched: Bool)
    {
        let login: TokenLogin
        do {
            let address = try address()
            if stretching, case .uri = address { throw KeychainError.cannotStretchPIN }
            login = try logIn(at: address, pin: pin, options: options)
        } catch let error as KeychainError {
            throw error.withUnchangedPIN
        }
        defer { login.close() }
        let change = PINChange(token: login.token)
        let trail = (try? Home(home)).flatMap { ActivityLog($0).trail(for: Caller()) }
        try trail.changing(change.logEntry) {
            try stretching ? change.run(stretching: newPIN, in: Home(home)) : change.run(to: newPIN)
        }
        return (Summary(login.token.info), login.token.isPINStretched == true)
    }

    /// Forgets the rejected PINs that hold back unattended logins, and returns how many there were.
    package func clearFailures() throws -> Int {
        let count = try RejectionCount(for: TokenSearch.only(address()), in: Home(home).path)
        let cleared = count?.value ?? 0
        try count?.clear()
        return cleared
    }

    /// Tries what the token can do, unless `confirm` throws. `report` gets the findings, even those before a failure.
    package func survey(
        pin: PINSource, options: Keychain.Options, confirm: (Summary) throws -> Void,
        progress: @escaping (_ subject: String) -> Void, report: (Summary, [Finding]) throws -> Void
    ) throws {
        let address = try address()
        let info = try TokenSearch.only(address)
        try confirm(Summary(info))
        let start = ContinuousClock.now
        let login = try logIn(at: address, pin: pin, options: options)
        defer { login.close() }
        var findings = [
            TokenSurvey.Finding(subject: "connect and log in", outcome: .works, duration: start.duration(to: .now))
        ]
        let survey = TokenSurvey(
            of: login.token, managementKey: options.managementKeyAskedOnce()
        ) {
            findings.append($0)
            progress($0.subject)
        }
        let outcome = Result(catching: survey.run)
        try report(Summary(info), findings.map { ($0.subject, $0.outcome.rawValue, $0.duration, $0.detail) })
        do {
            try outcome.get()
        } catch let error as KeychainError {
            throw KeychainError(error.code, info.anonymizing(error.reason), nextStep: error.nextStep)
        }
        guard findings.contains(where: { $0.outcome == .failed }) else { return }
        throw KeychainError(
            .tokenFailed, "the token failed at something that it did not refuse", nextStep: "send us this report")
    }

    private func address(of uri: TokenURI) -> TokenAddress { TokenAddress(uri, near: try? Home(home)) }

    private func address() throws -> TokenAddress {
        if let token { return address(of: try TokenURI(namingModule(in: token))) }
        let home = try Home(home)
        return try Settings(in: home).tokenAddress(in: home)
    }

    private func logIn(at address: TokenAddress, pin: PINSource, options: Keychain.Options) throws -> TokenLogin {
        let home = try? Home(home)
        if token == nil, let home { return try Settings(in: home).logIn(from: home, pin: pin, options: options) }
        return try TokenLogin(address, policy: options.tokenPolicy(home: home)) { token in
            // A URI may lead to the home's own token.
            if let home, let copies = PINSaltCopies(of: token, in: home), let settings = try? Settings(in: home) {
                copies.mend(from: settings, isReadOnly: options.isReadOnly)
            }
            return try pin.credential(for: token, uri: address.uri)
        }
    }
}

extension TokenAdministration.Summary {
    fileprivate init(_ info: TokenInfo) {
        self.init(
            label: info.label, manufacturer: info.manufacturer, model: info.model, serial: info.serial,
            firmware: info.firmware,
            library: "\(info.libraryDescription) \(info.libraryRelease)",
            module: (info.source.path, info.source.fileName), uri: info.uri.description,
            profile: (info.profile.name, info.profile.isSoftware, info.profile.leavesFillers),
            pin: (info.needsLogin, info.isPINLocked, info.isOnFinalTry, info.hasSeenWrongPIN))
    }
}

extension TokenAddress {
    fileprivate var searchesEveryModule: Bool {
        guard case .uri(let uri) = self else { return false }
        return uri.values[.modulePath] == nil && uri.values[.moduleName] == nil
    }
}

extension TokenSearch {
    /// A URI that names no module starts every registered one, and those without a device complain at length on
    /// standard error. So their messages are discarded. A module that is named may say what it likes.
    fileprivate static func quiet(_ address: TokenAddress) throws -> TokenSearch {
        guard address.searchesEveryModule, let sink = try? OpenFile(path: "/dev/null", flags: O_WRONLY),
            case let saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), saved >= 0
        else { return try TokenSearch(address) }
        dup2(sink.descriptor, STDERR_FILENO)
        defer {
            dup2(saved, STDERR_FILENO)
            close(saved)
        }
        return try TokenSearch(address)
    }

    /// One line on the modules that were passed over, or `nil` if none was.
    fileprivate var remarkOnFailures: String? {
        guard !failures.isEmpty else { return nil }
        // Such a reason starts by naming the module's file, and goes on to say why.
        let subjects = failures.map { $0.reason.split(separator: ": ").first ?? "" }
        return "\(subjects.joined(separator: "; ")); name a module with module-path in a URI to see why"
    }
}
