import FoundationEssentials
import Keyhold

extension Command {
    static let credentialGit: Command = Command(
        name: "credential git", summary: "Keep git's passwords; git runs this as git-credential-keyhold",
        operands: ["OPERATION"], example: "keyhold credential git get < request"
    ) { invocation in
        // Git may add operations, and asks that helpers pass over those that they do not know.
        guard let operation = GitCredentialHelper.Operation(rawValue: invocation.operands[0]) else { return }
        let credential = try GitCredential(OpenFile.standardInput.readAll(limit: 1 << 20))
        guard let site = credential.site else { return }
        let helper = GitCredentialHelper(
            credential: credential, passwords: SitePasswords(site),
            keychain: try SitePasswords.keychain(for: invocation, usualGroup: "git-credential"))
        switch operation {
        case .get: try OpenFile.standardOutput.write(helper.answer())
        case .store: try helper.store()
        case .erase: try helper.erase()
        }
    }
}

private struct GitCredentialHelper {
    enum Operation: String {
        case get, store, erase
    }

    /// An expiry is no secret, and is kept in the password's comment after this.
    private static let expiryPrefix: String = "password_expiry_utc="
    /// A refresh token is a secret of this service, named after its password's site and user.
    private static let refreshService: String = "git-oauth-refresh-token"

    let credential: GitCredential
    let passwords: SitePasswords
    let keychain: Keychain

    /// Nothing if there is no password, and git then asks the user.
    func answer() throws -> Secret {
        guard let found = try matches().first, let password = try keychain.first(.only(found)) else { return "" }
        let expiry = found.comment.flatMap {
            $0.hasPrefix(Self.expiryPrefix) ? Secret(String($0.dropFirst(Self.expiryPrefix.count))) : nil
        }
        return try GitCredential.lines([
            "username": Secret(found.account), "password": password.value, "password_expiry_utc": expiry,
            "oauth_refresh_token": keychain.first(Self.refreshToken(of: found))?.value,
        ])
    }

    func store() throws {
        guard let username = credential.username, let value = credential.password else { return }
        var password = passwords.password(account: username, value: value)
        // An upsert keeps what it does not set, so an older expiry must be cleared in so many words.
        let hadExpiry = try matches().first?.comment?.hasPrefix(Self.expiryPrefix) == true
        password.comment = credential.expiry.map { "\(Self.expiryPrefix)\($0)" } ?? (hadExpiry ? "" : nil)
        try keychain.restartableTransaction { transaction in
            try transaction.upsert(password)
            guard let token = credential.refreshToken else { return }
            try transaction.upsert(
                GenericPassword(service: Self.refreshService, account: Self.name(of: password.attributes), value: token)
            )
        }
    }

    /// Git says which password was rejected. One that has been stored since stays.
    func erase() throws {
        try keychain.restartableTransaction { transaction in
            for found in try matches() {
                if let rejected = credential.password, try transaction.first(.only(found))?.value != rejected {
                    continue
                }
                try transaction.delete(.only(found))
                try transaction.delete(Self.refreshToken(of: found))
            }
        }
    }

    private func matches() throws -> [SecretAddress.Site] {
        try passwords.find { try keychain.attributes(of: credential.username.map($0.account) ?? $0) }
    }

    private static func refreshToken(of password: SecretAddress.Site) -> Query<GenericPassword> {
        .genericPasswords.service(refreshService).account(name(of: password))
    }

    private static func name(of password: SecretAddress.Site) -> String {
        let port = password.fields.withCanonicalURL[integer: .port] ?? 0
        return
            "\(password.scheme)://\(password.account)@\(password.server)\(port == 0 ? "" : ":\(port)")\(password.path)"
    }
}
