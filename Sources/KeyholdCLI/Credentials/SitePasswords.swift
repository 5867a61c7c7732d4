import FoundationEssentials
import Keyhold

/// The internet passwords of one site, as a credential helper keeps them.
struct SitePasswords {
    private let site: Fields

    init(_ address: Fields) { site = address.site }

    /// A helper has an access group of its own. Its client erases what a server rejects, and that must never be the
    /// password with which the user logs in to the same site.
    static func keychain(for invocation: Invocation, usualGroup: String) throws -> Keychain {
        try KeychainAccess(invocation).open(forListing: true).confined(to: [invocation[.group] ?? usualGroup])
    }

    /// Those that `search` finds for exactly this site, the one that was changed last first.
    func find(by search: SecretAddress.Search) throws -> [SecretAddress.Site] {
        try search(.internetPasswords.server(site[text: .server] ?? "")).filter { $0.fields.isSameSite(as: site) }
            .reversed().sorted { $0.modificationDate ?? .distantPast > $1.modificationDate ?? .distantPast }
    }

    func password(account: String, value: Secret) -> InternetPassword {
        var password = InternetPassword(server: "", account: account, value: value)
        password.attributes.fields = password.attributes.fields.overlaid(with: site)
        return password
    }
}

extension Query<InternetPassword> {
    static func only(_ found: SecretAddress.Site) -> Query<InternetPassword> {
        found.persistentReference.map(Query.internetPasswords.persistentReference) ?? Query.internetPasswords.limit(0)
    }
}
