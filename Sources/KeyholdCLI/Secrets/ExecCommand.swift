import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let variable: Option = Option(
        "env", "VAR=NAME", help: "Set VAR to the secret NAME; VAR alone means VAR=VAR, or after --url its password"
    ).repeating
    fileprivate static let everySecret: Option = Option("all", help: "Set a variable for each secret of the service")
        .repeating
    fileprivate static let fromService: Option = Option(
        "service", "SERVICE", help: "The service for the --env and --all that follow"
    ).repeating
    fileprivate static let fromURL: Option = Option("url", "URL", help: "The URL for the --env that follow").repeating
}

extension Command {
    static let exec: Command = Command(
        name: "exec", summary: "Run a command with secrets in its environment, and without the PIN",
        operands: ["COMMAND..."], options: [.variable, .everySecret, .fromService, .fromURL],
        example: "keyhold exec --env DATABASE_URL=db -- ./server",
        examplesWith: [
            (.fromURL, "keyhold exec --service shop --all --url postgres://app@db.example --env PGPASSWORD -- ./server")
        ]
    ) { invocation in
        let secrets = try WantedVariables(invocation).values()
        // The program is to have these secrets, and not to find the rest by accident.
        let environment = ChildProcess.withoutPIN.merging(["KEYHOLD_DAEMON": DaemonAddress.forbidding]) { $1 }
        try ChildProcess.runInForeground(invocation.operands, environment: environment, secrets: secrets)
    }
}

/// The variables that an `exec` command line asks for, and where each is to be found.
private struct WantedVariables {
    /// A URL or a row of services, and what is taken from there.
    private struct Source {
        var services: [String] = []
        var url: URL?
        var takesAll: Bool = false
        /// A name is `nil` where the variable stands alone.
        var variables: [(variable: String, name: String?)] = []

        var isUsed: Bool { takesAll || !variables.isEmpty }
    }

    /// Linux's limit on one `NAME=value` with its final NUL.
    private static let entryLimit: Int = 128 << 10

    private let invocation: Invocation
    private var sources: [Source] = []
    /// The variables that `--env` sets, which go before those of `--all`.
    private var named: Set<String> = []

    init(_ invocation: Invocation) throws {
        self.invocation = invocation
        guard invocation.has(.variable) || invocation.has(.everySecret) else {
            throw invocation.usageError("--env or --all is missing")
        }
        // What is asked for before any service or URL is named.
        var leading = Source()
        for (option, value) in invocation.inOrder([.fromService, .fromURL, .variable, .everySecret]) {
            if option == .fromURL {
                sources.append(Source(url: try invocation.parsedURL(value, of: option)))
            } else if option == .fromService {
                if sources.last.map({ $0.isUsed || $0.url != nil }) ?? true { sources.append(Source()) }
                if !sources[sources.count - 1].services.contains(value) {
                    sources[sources.count - 1].services.append(value)
                }
            } else {
                var source = sources.last ?? leading
                if option == .variable { source.variables.append(try mapping(value)) } else { source.takesAll = true }
                if sources.isEmpty { leading = source } else { sources[sources.count - 1] = source }
            }
        }
        if sources.isEmpty { sources = [Source(services: [""])] }
        // With one source the order cannot be misread. With more, a guess could hand over the wrong secret.
        guard sources.count == 1 || (!leading.isUsed && sources.allSatisfy(\.isUsed)) else {
            throw invocation.usageError("put each --service or --url before the --env or --all that it is for")
        }
        sources[0].variables += leading.variables
        if leading.takesAll { sources[0].takesAll = true }
        guard !sources.contains(where: { $0.url != nil && $0.takesAll }) else {
            throw invocation.usageError("--all is for services; name the variable for a URL's password with --env")
        }
    }

    func values() throws -> [String: Secret] {
        let keychain = try KeychainAccess(invocation).open()
        defer { keychain.close() }
        var secrets = try wholeServices(in: keychain)
        for source in sources {
            for (variable, name) in source.variables {
                secrets[variable] = try value(for: variable, named: name, from: source, in: keychain)
            }
        }
        for (variable, value) in secrets
        where variable.utf8.count + value.count + 2 > Self.entryLimit || value.withUnsafeBytes({ $0.contains(0) }) {
            throw KeychainError(
                .invalidInput,
                "the secret for \(variable.quoted) holds a NUL, or is past the limit of \(describeSize(Self.entryLimit)) for a variable",
                nextStep: "pass it in a file or a pipe, with `keyhold secret get`")
        }
        return secrets
    }

    private mutating func mapping(_ text: String) throws -> (variable: String, name: String?) {
        let (variable, name) = Invocation.split(option: text)
        guard SecretsFile.isName(variable), name != "" else { throw invocation.usageError("--env takes VAR=NAME") }
        guard named.insert(variable).inserted else {
            throw invocation.usageError("--env sets \(variable.quoted) twice")
        }
        return (variable, name)
    }

    private func wholeServices(in keychain: Keychain) throws -> [String: Secret] {
        var found: [String: GenericPassword] = [:]
        for service in sources.filter(\.takesAll).flatMap(\.services) {
            let passwords = try keychain.all(.genericPasswords.service(service))
            guard !passwords.isEmpty else { throw missing("the service \(service.quoted) has no secrets") }
            for password in passwords where !named.contains(password.account) {
                guard SecretsFile.isName(password.account) else {
                    throw KeychainError(
                        .invalidInput, "the secret \(password.account.quoted) has no variable's name",
                        nextStep: "name the secrets with --env, not --all")
                }
                if let other = found.updateValue(password, forKey: password.account), other.service != service {
                    throw clash(over: password.account, between: other.service, and: service)
                }
            }
        }
        return found.mapValues(\.value)
    }

    private func value(for variable: String, named name: String?, from source: Source, in keychain: Keychain) throws
        -> Secret
    {
        // The name is not repeated, since it may be a value that was put in its place.
        let services = source.services.map { $0.isEmpty ? "with no service" : "in the service \($0.quoted)" }
        let place = source.url.map { "at \($0.absoluteString.quoted)" } ?? services.joined(separator: " or ")
        let absence = missing("the secret for \(variable.quoted) does not exist \(place)")
        if let url = source.url {
            do {
                let query = try SecretAddress(name: name, url: url).internetQuery(url, in: keychain)
                guard let password = try keychain.first(query) else { throw absence }
                return password.value
            } catch let error as KeychainError where error.code == .itemNotFound {
                throw absence
            }
        }
        let found = try source.services.compactMap {
            try keychain.first(.genericPasswords.service($0).account(name ?? variable))
        }
        guard let password = found.first else { throw absence }
        guard found.count == 1 else { throw clash(over: variable, between: password.service, and: found[1].service) }
        return password.value
    }

    private func clash(over variable: String, between first: String, and second: String) -> KeychainError {
        KeychainError(
            .ambiguous, "the services \(first.quoted) and \(second.quoted) both have a secret for \(variable.quoted)",
            nextStep: "choose one, with a --service of its own followed by the --env for \(variable.quoted)")
    }

    private func missing(_ reason: String) -> KeychainError {
        KeychainError(.itemNotFound, reason, nextStep: "run `keyhold secret list` to see the names and services")
    }
}
