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

    /// A password's expiry and refresh token are a secret of this service, named after its site and user.
    private static let detailsService: String = "git-credential-details"

    let credential: GitCredential
    let passwords: SitePasswords
    let keychain: Keychain

    /// Nothing if there is no password, and git then asks the user.
    func answer() throws -> Secret {
        try matches().first.flatMap(login) ?? ""
    }

    /// Git stores a login each time that it works, and mostly it is there already.
    func store() throws {
        guard let username = credential.username, let value = credential.password else { return }
        let latest = try passwords.find { try keychain.attributes(of: $0) }.first
        if let latest, latest.account == username,
            (try? login(of: latest)) == (try Self.login(username, value, details: credential))
        {
            return
        }
        let password = passwords.password(account: username, value: value)
        let details = try GitCredential.lines([
            "password_sha256": Self.digest(of: value), "password_expiry_utc": credential.expiry,
            "oauth_refresh_token": credential.refreshToken,
        ])
        try keychain.restartableTransaction { transaction in
            try transaction.upsert(password)
            if credential.expiry == nil, credential.refreshToken == nil {
                try transaction.delete(Self.details(of: password.attributes))
            } else {
                try transaction.upsert(
                    GenericPassword(
                        service: Self.detailsService, account: Self.name(of: password.attributes), value: details))
            }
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
                try transaction.delete(Self.details(of: found))
            }
        }
    }

    private func matches() throws -> [SecretAddress.Site] {
        try passwords.find { try keychain.attributes(of: credential.username.map($0.account) ?? $0) }
    }

    /// The details name their password by its digest, so that one which is set by hand does not inherit them.
    private func login(of found: SecretAddress.Site) throws -> Secret? {
        guard let password = try keychain.first(.only(found))?.value else { return nil }
        let details = try keychain.first(Self.details(of: found)).flatMap { try? GitCredential($0.value) }
        return try Self.login(
            found.account, password, details: details?.passwordDigest == Self.digest(of: password) ? details : nil)
    }

    private static func login(_ username: String, _ password: Secret, details: GitCredential?) throws -> Secret {
        try GitCredential.lines([
            "username": Secret(username), "password": password, "password_expiry_utc": details?.expiry,
            "oauth_refresh_token": details?.refreshToken,
        ])
    }

    private static func digest(of password: Secret) throws -> Secret {
        Secret(try HashAlgorithm.sha256.digest(of: password).hex)
    }

    private static func details(of password: SecretAddress.Site) -> Query<GenericPassword> {
        .genericPasswords.service(detailsService).account(name(of: password))
    }

    private static func name(of password: SecretAddress.Site) -> String {
        let port = password.fields.site[integer: .port] ?? 0
        return
            "\(password.scheme)://\(password.account)@\(password.server)\(port == 0 ? "" : ":\(port)")\(password.path)"
    }
}
