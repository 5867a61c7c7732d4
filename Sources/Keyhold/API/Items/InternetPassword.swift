import FoundationEssentials

/// A password for a server. No two in an access group have the same account, server, scheme, port, path, security
/// domain and authentication type.
public struct InternetPassword: PasswordItem, Equatable {
    /// Everything about the password but its value.
    public var attributes: ItemAttributes<InternetPassword>
    /// The secret: any bytes, up to 16 MiB.
    public var value: Secret

    /// How the keychain stores internet passwords.
    public static let itemClass: ItemClass<InternetPassword> = ItemClass(
        recordClass: .internetPassword, noun: "internet password",
        decode: { InternetPassword(attributes: ItemAttributes($0.attributes), value: $0.value) },
        encode: { [Draft(fields: $0.attributes.fields, content: .value($0.value))] })
}

extension InternetPassword {
    /// Makes a password that is not stored yet.
    public init(
        server: String, account: String = "", value: Secret, label: String? = nil, accessControl: AccessControl? = nil
    ) {
        self.init(attributes: ItemAttributes(.internetPassword), value: value)
        attributes.server = server
        attributes.account = account
        attributes.label = label
        if let accessControl { attributes.accessControl = accessControl }
    }

    /// Makes a password for the scheme, server, port and path of `url`, and for its user unless `account` is given.
    ///
    /// The scheme and the server are taken in lower case, and a path of `/` as none. A query or a fragment is dropped.
    public init(
        url: URL, account: String? = nil, value: Secret, label: String? = nil, accessControl: AccessControl? = nil
    ) throws {
        self.init(server: "", value: value, label: label, accessControl: accessControl)
        attributes.fields = attributes.fields.overlaid(with: try Fields(url: url))
        if let account { attributes.account = account }
    }
}

extension ItemAttributes where Item == InternetPassword {
    /// The scheme, server, port and path as a URL, if they make one.
    public var url: URL? {
        var components = URLComponents()
        components.host = server.contains(":") ? "[\(server)]" : server
        components.port = (1...65535).contains(port) ? port : nil
        components.path = path.isEmpty || path.hasPrefix("/") ? path : "/" + path
        // Assigning a malformed scheme to the components would trap.
        return components.string.flatMap { URL(string: scheme.isEmpty ? $0 : "\(scheme):\($0)") }
    }
}

extension Fields {
    /// What tells one password from another within an access group.
    package static let passwordKeyFields: [Field] = [
        .recordClass, .synchronizable, .account, .service, .server, .securityDomain, .scheme, .authenticationType,
        .port,
        .path,
    ]

    private static let defaultPorts: [String: Int] = [
        "afp": 548, "amqp": 5672, "amqps": 5671, "ftp": 21, "ftps": 990, "git": 9418, "gopher": 70, "http": 80,
        "https": 443, "imap": 143, "imaps": 993, "ipp": 631, "ipps": 631, "irc": 6667, "ircs": 6697, "ldap": 389,
        "ldaps": 636,
        "mongodb": 27017, "mqtt": 1883, "mqtts": 8883, "mysql": 3306, "nntp": 119, "nntps": 563, "pop": 110,
        "pop3": 110,
        "pop3s": 995, "postgres": 5432, "postgresql": 5432, "rdp": 3389, "redis": 6379, "rediss": 6379, "rsync": 873,
        "rtsp": 554,
        "scp": 22, "sftp": 22, "smb": 445, "smtp": 25, "smtps": 465, "socks": 1080, "socks5": 1080, "ssh": 22,
        "svn": 3690,
        "telnet": 23, "telnets": 992, "vnc": 5900, "ws": 80, "wss": 443,
    ]

    package var passwordKey: Fields { keeping(Self.passwordKeyFields).removingEmptyValues }

    /// The same site as it is usually written: in lower case, and with no default port and no path of `/`.
    package var withCanonicalURL: Fields {
        var fields = self
        for field in [Field.scheme, .server] { fields[text: field] = self[text: field]?.lowercased() }
        if hasDefaultPort { fields[integer: .port] = 0 }
        if self[text: .path] == "/" { fields[text: .path] = "" }
        return fields
    }

    /// Whether the port is given, and is the one that the scheme implies.
    var hasDefaultPort: Bool { defaultPort != nil && self[integer: .port] == defaultPort }

    /// The same site with its default port left out if it is given, and given if it is left out.
    var withOtherSpellingOfPort: Fields? {
        guard let defaultPort, hasDefaultPort || !self[flag: .port] else { return nil }
        var fields = self
        fields[integer: .port] = hasDefaultPort ? 0 : defaultPort
        return fields
    }

    private var defaultPort: Int? { self[text: .scheme].flatMap { Self.defaultPorts[$0.lowercased()] } }

    package init(url: URL) throws {
        // No message repeats the URL, which may hold a password.
        guard let parts = URLComponents(url: url, resolvingAgainstBaseURL: true), let scheme = parts.scheme,
            let host = parts.host, !host.isEmpty
        else {
            throw KeychainError(
                .invalidInput, "the URL names no scheme or no server",
                nextStep: "write it like https://example.com/path")
        }
        guard parts.password == nil else {
            throw KeychainError(
                .invalidInput, "the URL holds a password", nextStep: "take it out, and pass it as the value")
        }
        self.init()
        self[text: .scheme] = scheme.lowercased()
        self[text: .server] = host.lowercased().filter { $0 != "[" && $0 != "]" }
        self[integer: .port] = parts.port ?? 0
        self[text: .path] = parts.path == "/" ? "" : parts.path
        self[text: .account] = parts.user
    }
}
