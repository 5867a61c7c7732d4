import KeyholdBase

/// A database, and one keychain among those in it. It holds no secret.
package struct PostgreSQLAddress: Hashable, Sendable {
    package let url: String
    /// Marks this keychain's rows. It is not the store's ID, which a restored copy shares with its original.
    package let keychain: Int64

    package init(url: String, keychain: Int64) {
        self.url = url
        self.keychain = keychain
    }

    /// A place for a new keychain in the database at `url`.
    package init(url: String) throws {
        // No message repeats the URL, since a malformed one may hold a password anywhere.
        let url = url.trimmed
        guard url.hasPrefix("postgresql://") || url.hasPrefix("postgres://"), !url.utf8.contains(0) else {
            throw KeychainError(
                .invalidInput, "the store is neither \"sqlite\" nor a postgresql:// URL",
                nextStep: "write it like postgresql://user@host/database")
        }
        guard try !Self.mayHoldPassword(url) else {
            throw KeychainError(
                .invalidInput,
                "the database's URL holds a password, where the settings and process lists would show it",
                nextStep: "take it out, and put it in ~/.pgpass, the file that PGPASSFILE names, or PGPASSWORD")
        }
        self.url = url
        // Small enough for any JSON reader to keep exact.
        keychain = Int64.random(in: 1..<1 << 53)
    }

    private static func mayHoldPassword(_ url: String) throws -> Bool {
        // libpq takes a password with a bare "/" or "@" for part of the host, and would quote it in its errors.
        let rest = url.drop { $0 != "/" }
        if let at = rest.lastIndex(of: "@"), rest[..<at].contains(":"),
            !rest[..<at].drop(while: { $0 != "?" }).contains("=")
        {
            return true
        }
        let libpq = try LibPQ.shared
        guard let options = libpq.parseOptions(url, nil) else {
            throw KeychainError(
                .invalidInput, "libpq cannot read the database's URL",
                nextStep: "check its parameters and percent-encoding, for example with `psql`")
        }
        return libpq.values(in: options).values.contains(nil)
    }
}
