import FoundationEssentials
import Glibc
import Keyhold

extension Option {
    static let service: Option = Option(
        "service", "SERVICE", help: "The service that the secret is for (default: none)")
    fileprivate static let url: Option = Option(
        "url", "URL", help: "An internet password for this URL, whose user may stand for NAME")
    fileprivate static let account: Option = Option("name", "NAME", help: "Only the secrets of this name")
}

extension Command {
    static let secretSet: Command = Command(
        name: "secret set", summary: "Store a secret from standard input or a prompt, byte for byte",
        operands: ["[NAME]"],
        options: [.service, .url, .label, .presence, .accessible],
        example: "printf %s \"$TOKEN\" | keyhold secret set deploy --service ci"
    ) { invocation in
        let address = try SecretAddress(invocation)
        // The value is read first where it is piped in, so that the token is not kept waiting for another program.
        let piped = isatty(STDIN_FILENO) == 1 ? nil : try OpenFile.standardInput.readAll(limit: Limits.valueSize)
        let keychain = try KeychainAccess(invocation).open()
        let value =
            try piped
            ?? SecretRequest(noun: "value", question: "Value of \(address)", alternatives: "a pipe", isNew: true)
            .askOnTerminal()
        let (label, control) = (invocation[.label], invocation.accessControl)
        let json =
            if let url = address.url {
                JSON(
                    try keychain.upsert(
                        InternetPassword(
                            url: url, account: address.name, value: value, label: label, accessControl: control)
                    ).attributes)
            } else {
                JSON(
                    try keychain.upsert(
                        GenericPassword(
                            service: address.service, account: address.name, value: value, label: label,
                            accessControl: control)
                    ).attributes)
            }
        try invocation.report.done("stored the secret \(address)\(value.isEmpty ? ", which is empty" : "")", json)
    }

    static let secretGet: Command = Command(
        name: "secret get", summary: "Print a secret, byte for byte", operands: ["[NAME]"],
        options: [.service, .url, .output],
        example: "keyhold secret get deploy --service ci"
    ) { invocation in
        let address = try SecretAddress(invocation)
        let destination = try Destination(invocation[.output], for: invocation)
        let keychain = try KeychainAccess(invocation).open()
        let value =
            try address.url.map { try keychain.first(address.internetQuery($0, in: keychain))?.value }
            ?? keychain.first(address.genericQuery)?.value
        guard let value else { throw address.notFound(in: keychain) }
        try destination.deliver(value: value)
    }

    static let secretDelete: Command = Command(
        name: "secret delete", summary: "Delete a secret", operands: ["[NAME]"], options: [.service, .url],
        example: "keyhold secret delete deploy --service ci"
    ) { invocation in
        let address = try SecretAddress(invocation)
        let keychain = try KeychainAccess(invocation).open()
        let count =
            try address.url.map { try keychain.delete(address.internetQuery($0, in: keychain)) }
            ?? keychain.delete(address.genericQuery)
        guard count > 0 else { throw address.notFound(in: keychain) }
        try invocation.report.done("deleted the secret \(address)", ["deleted": .number(count)])
    }

    static let secretList: Command = Command(
        name: "secret list", summary: "List the secrets, without their values",
        options: [.service, .url, .account, .label], example: "keyhold secret list --service ci"
    ) { invocation in
        try invocation.refuseTogether(.service, .url)
        func filtered<Item: PasswordItem>(_ query: Query<Item>) -> Query<Item> {
            let named = invocation[.account].map(query.account) ?? query
            return (invocation[.label].map(named.label) ?? named).isSynchronizable(nil)
        }
        let generic = invocation[.service].map(Query.genericPasswords.service) ?? .genericPasswords
        let internet = try invocation.parsedURL().map(Query.internetPasswords.url) ?? .internetPasswords
        let columns = ["name", "service", "url", "label", "requires", "group", "modified"]
        try KeychainAccess(invocation).list(columns: columns, ifEmpty: "there are no such secrets") { keychain in
            try (invocation.has(.url) ? [] : keychain.attributes(of: filtered(generic)).map(JSON.init))
                + (invocation.has(.service) ? [] : keychain.attributes(of: filtered(internet)).map(JSON.init))
        }
    }
}

/// The one secret that a command line means.
private struct SecretAddress: CustomStringConvertible {
    let name: String
    let service: String
    let url: URL?
    private let isNamed: Bool

    init(_ invocation: Invocation) throws {
        try invocation.refuseTogether(.service, .url)
        url = try invocation.parsedURL()
        service = invocation[.service] ?? ""
        let name = invocation.operand(0) ?? url?.user(percentEncoded: false)
        guard url != nil || name?.isEmpty == false else { throw invocation.usageError("NAME is missing") }
        self.name = name ?? ""
        isNamed = name != nil
    }

    var description: String {
        name.quoted
            + (url.map { " for \($0.absoluteString.quoted)" }
                ?? (service.isEmpty ? "" : " of the service \(service.quoted)"))
    }

    var genericQuery: Query<GenericPassword> { .genericPasswords.service(service).account(name) }

    /// The password for exactly this URL, or else the only one that the URL covers.
    func internetQuery(_ url: URL, in keychain: Keychain) throws -> Query<InternetPassword> {
        let query = try Query.internetPasswords.url(url)
        let covered = try keychain.attributes(of: isNamed ? query.account(name) : query)
        let wanted = try InternetPassword(url: url, value: "")
        let exact = covered.filter { $0.port == wanted.port && $0.path == wanted.path }
        let matches = exact.isEmpty ? covered : exact
        guard let reference = matches.first?.persistentReference else { throw notFound(in: keychain) }
        guard matches.count == 1 else {
            let listed = matches.prefix(10).map {
                "\($0.account.quoted) at \(($0.url?.absoluteString ?? $0.server).quoted)"
            }
            throw KeychainError(
                .ambiguous, "\(matches.count) passwords match: \(listed.joined(separator: ", "))",
                nextStep: "give the name and the whole URL")
        }
        return .internetPasswords.persistentReference(reference)
    }

    func notFound(in keychain: Keychain) -> KeychainError {
        let other = url == nil ? try? keychain.attributes(of: .genericPasswords.account(name).limit(1)).first : nil
        return KeychainError(
            .itemNotFound, "there is no secret \(self)",
            nextStep: other.map { "there is one of that name with --service \($0.service.quoted)" }
                ?? "run `keyhold secret list` to see the secrets")
    }
}

extension Invocation {
    fileprivate func parsedURL() throws -> URL? {
        try self[.url].map { text in
            guard let url = URL(string: text.trimmed) else { throw usageError("--url is not a URL") }
            // This refuses a URL with a password, before any message can repeat it.
            _ = try Query.internetPasswords.url(url)
            return url
        }
    }
}

extension JSON {
    fileprivate init(_ password: ItemAttributes<GenericPassword>) {
        self.init(["name": JSON(password.account), "service": JSON(password.service), "url": .null], password)
    }

    fileprivate init(_ password: ItemAttributes<InternetPassword>) {
        self.init(
            [
                "name": JSON(password.account), "service": .null,
                "url": JSON(password.url?.absoluteString ?? password.server),
            ], password)
    }
}
