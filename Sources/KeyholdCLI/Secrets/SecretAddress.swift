import FoundationEssentials
import KeyholdFormats

/// The one secret that a command line means.
struct SecretAddress: CustomStringConvertible {
    typealias Site = ItemAttributes<InternetPassword>
    /// Looks in a keychain or a transaction.
    typealias Search = (Query<InternetPassword>) throws -> [Site]

    var name: String
    var service: String
    var url: URL?
    private let isNamed: Bool

    /// With no `name`, the URL's user stands for it, and with no user either, any name will do.
    init(name: String?, service: String = "", url: URL?) {
        let name = name ?? url?.user(percentEncoded: false)
        (self.name, self.service, self.url, isNamed) = (name ?? "", service, url, name != nil)
    }

    init(_ invocation: Invocation) throws {
        try invocation.refuseTogether(.service, .url)
        self.init(name: invocation.operand(0), service: invocation[.service] ?? "", url: try invocation.parsedURL(.url))
        guard url != nil || !name.isEmpty else { throw invocation.usageError("NAME is missing") }
    }

    var description: String { SecretRecord.describe(name: name, service: service, url: url?.absoluteString) }

    var genericQuery: Query<GenericPassword> { .genericPasswords.service(service).account(name) }

    /// The passwords that the URL covers, however their own is spelt.
    static func sites(
        under url: URL, narrowedBy narrow: (Query<InternetPassword>) -> Query<InternetPassword>, search: Search
    ) throws -> [Site] {
        let found = try search(narrow(.internetPasswords.url(url)))
        guard found.isEmpty else { return found }
        // A program may have stored the server with capitals, which no index finds.
        let wanted = try Fields(url: url).withCanonicalURL.removing([.account])
        let conditions = wanted.removingEmptyValues.overlaid(with: wanted.keeping(url.port == nil ? [] : [.port]))
        let user = url.user(percentEncoded: false)
        return try search(narrow(user.map(Query.internetPasswords.account) ?? .internetPasswords)).filter {
            $0.fields.withCanonicalURL.satisfies(conditions)
        }
    }

    /// The password that one of this name would replace at `url`.
    func occupant(of url: URL, search: Search) throws -> Site? {
        let wanted = try InternetPassword(url: url, account: name, value: "").attributes.fields
        let sites = try Self.sites(under: url, narrowedBy: { $0.account(name) }, search: search)
        return sites.first { $0.fields.passwordKey == wanted.passwordKey }
            ?? sites.first { $0.fields.withCanonicalURL.passwordKey == wanted.withCanonicalURL.passwordKey }
    }

    /// The password for exactly this URL, or else the only one that the URL covers.
    func internetQuery(_ url: URL, in keychain: Keychain) throws -> Query<InternetPassword> {
        let covered = try Self.sites(
            under: url, narrowedBy: { isNamed ? $0.account(name) : $0 }, search: { try keychain.attributes(of: $0) })
        let site = try Fields(url: url)
        let (equal, wanted) = (
            covered.filter { $0.fields.isSameSite(as: site) }, site.keeping([.port, .path, .scheme])
        )
        // One name may have been stored both with and without the default port.
        let exact = Set(equal.map(\.account)).count == 1 ? equal.filter { $0.fields.satisfies(wanted) } : []
        let matches = [exact, equal].first { !$0.isEmpty } ?? covered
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
        let others = url == nil ? try? keychain.attributes(of: .genericPasswords.account(name).limit(4)) : nil
        let services = (others ?? []).enumerated().map { $0 < 3 ? "with --service \($1.service.quoted)" : "elsewhere" }
        return KeychainError(
            .itemNotFound, "there is no secret \(self)",
            nextStep: !services.isEmpty
                ? "there is one of that name \(services.joined(separator: ", and one "))"
                : "run `keyhold secret list` to see the secrets, and give the --service and --group that it shows")
    }

    func taken(nextStep: String) -> KeychainError {
        KeychainError(.duplicateItem, "the secret \(self) exists already, so nothing was changed", nextStep: nextStep)
    }
}

extension Fields {
    /// The scheme, server, port and path, as they are usually written.
    var site: Fields { withCanonicalURL.keeping([.scheme, .server, .port, .path]) }

    /// Whether both name one site, whatever the case of its letters and whether or not a default port is given.
    func isSameSite(as other: Fields) -> Bool { site.removingEmptyValues == other.site.removingEmptyValues }
}

extension Invocation {
    func parsedURL(_ option: Option) throws -> URL? { try self[option].map { try parsedURL($0, of: option) } }

    func parsedURL(_ text: String, of option: Option) throws -> URL {
        guard let url = URL(string: text.trimmed) else { throw usageError("--\(option.name) is not a URL") }
        // This refuses a URL with a password, before any message can repeat it.
        _ = try Fields(url: url)
        return url
    }
}
