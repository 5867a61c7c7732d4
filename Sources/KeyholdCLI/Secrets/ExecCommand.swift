import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let variable: Option = Option(
        "env", "VAR=NAME", help: "Set VAR to the secret NAME; VAR alone means VAR=VAR"
    ).repeating
    fileprivate static let everySecret: Option = Option("all", help: "Set a variable for each secret of the service")
}

extension Command {
    static let exec: Command = Command(
        name: "exec", summary: "Run a command with secrets in its environment, and without the PIN",
        operands: ["COMMAND..."],
        options: [.variable, .everySecret, .service], example: "keyhold exec --env DATABASE_URL=db -- ./server"
    ) { invocation in
        let secrets = try invocation.secretsForEnvironment()
        // The program is to have these secrets, and not to find the rest by accident.
        let environment = ChildProcess.withoutPIN.merging(["KEYHOLD_DAEMON": DaemonAddress.forbidding]) { $1 }
        try ChildProcess.runInForeground(invocation.operands, environment: environment, secrets: secrets)
    }
}

extension Invocation {
    /// Linux's limit on one `NAME=value` with its final NUL.
    private static let entryLimit: Int = 128 << 10

    fileprivate func secretsForEnvironment() throws -> [String: Secret] {
        guard has(.variable) || has(.everySecret) else { throw usageError("--env or --all is missing") }
        var names: [String: String] = [:]
        for mapping in all(.variable) {
            let parts = mapping.utf8.split(separator: 0x3D, maxSplits: 1, omittingEmptySubsequences: false).map {
                String(decoding: $0, as: UTF8.self)
            }
            guard SecretsFile.isName(parts[0]), let name = parts.last, !name.isEmpty else {
                throw usageError("--env takes VAR=NAME")
            }
            guard names.updateValue(name, forKey: parts[0]) == nil else {
                throw usageError("--env sets \(parts[0].quoted) twice")
            }
        }
        let keychain = try KeychainAccess(self).open()
        defer { keychain.close() }
        let query = Query.genericPasswords.service(self[.service] ?? "")
        var secrets: [String: Secret] = [:]
        for password in has(.everySecret) ? try keychain.all(query) : [] {
            guard SecretsFile.isName(password.account) else {
                throw KeychainError(
                    .invalidInput, "the secret \(password.account.quoted) has no variable's name",
                    nextStep: "name the secrets with --env, not --all")
            }
            secrets[password.account] = password.value
        }
        for (variable, name) in names.sorted(by: <) {
            // The name is not repeated, since it may be a value that was put in its place.
            guard let password = try keychain.first(query.account(name)) else {
                throw missing("the secret for \(variable.quoted) does not exist")
            }
            secrets[variable] = password.value
        }
        guard !secrets.isEmpty else { throw missing("the service has no secrets") }
        for (variable, value) in secrets
        where variable.utf8.count + value.count + 2 > Self.entryLimit || value.withUnsafeBytes({ $0.contains(0) }) {
            throw KeychainError(
                .invalidInput,
                "the secret for \(variable.quoted) holds a NUL, or is past the limit of \(describeSize(Self.entryLimit)) for a variable",
                nextStep: "pass it in a file or a pipe, with `keyhold secret get`")
        }
        return secrets
    }

    private func missing(_ reason: String) -> KeychainError {
        KeychainError(.itemNotFound, reason, nextStep: "run `keyhold secret list` to see the names and services")
    }
}
