import FoundationEssentials
import Keyhold

extension Command {
    static let credentialDocker: Command = Command(
        name: "credential docker", summary: "Keep registry logins; docker runs this as docker-credential-keyhold",
        operands: ["OPERATION"], example: "keyhold credential docker list"
    ) { invocation in
        let helper = DockerCredentialHelper(invocation: invocation)
        do {
            switch invocation.operands[0] {
            case "get": try helper.get()
            case "store": try helper.store()
            case "erase": try helper.erase()
            case "list": try helper.list()
            case "version": try Report.print("docker-credential-keyhold \(Help.version)\n")
            default: throw invocation.usageError("the operation is get, store, erase, list or version")
            }
        } catch is DockerCredentialHelper.Miss {
            // Clients tell a miss from a failure by these very words.
            try Report.print("credentials not found in native keychain\n")
            throw ChildStatus(status: 1)
        } catch let error as KeychainError {
            // Clients show only what a helper prints on standard output.
            try Report.print("keyhold: \(error) (\(error.code))\n")
            throw ChildStatus(status: 1)
        }
    }
}

/// One login for each registry. Its label is the registry as the client spelt it, which is how `list` must give it back.
private struct DockerCredentialHelper {
    struct Miss: Error {}

    let invocation: Invocation

    func get() throws {
        let server = try serverInInput()
        let (passwords, keychain) = try (Self.passwords(of: server), open())
        guard let found = try passwords.find(by: keychain.attributes).first,
            let password = try keychain.first(.only(found))
        else { throw Miss() }
        guard let secret = password.value.revealString() else {
            throw KeychainError(
                .invalidInput, "the stored password is not UTF-8", nextStep: "log in to the registry again")
        }
        let login: JSON = ["ServerURL": JSON(server), "Username": JSON(found.account), "Secret": JSON(secret)]
        try Report.print(login.serialized + "\n")
    }

    func store() throws {
        var input = Bytes(copying: try OpenFile.standardInput.readAll(limit: 1 << 20))
        defer { input.wipe() }
        // The reader's own error could repeat part of the secret.
        guard let login = try? JSONReader.object(in: input), let server = login["ServerURL"].string?.trimmed,
            let user = login["Username"].string, !user.isEmpty, let secret = login["Secret"].string
        else {
            throw KeychainError(
                .invalidInput, "the input is not a JSON object with ServerURL, Username and Secret",
                nextStep: "let docker run this, as its credsStore")
        }
        let passwords = try Self.passwords(of: server)
        var password = passwords.password(account: user, value: Secret(secret))
        password.label = server
        try open().restartableTransaction { transaction in
            for other in try passwords.find(by: { try transaction.attributes(of: $0) })
            where !other.account.utf8.elementsEqual(user.utf8) {
                try transaction.delete(.only(other))
            }
            try transaction.upsert(password)
        }
    }

    func erase() throws {
        let (passwords, keychain) = try (Self.passwords(of: serverInInput()), open())
        let found = try passwords.find(by: keychain.attributes)
        guard !found.isEmpty else { throw Miss() }
        for password in found { try keychain.delete(.only(password)) }
    }

    func list() throws {
        let logins = try open().attributes(of: .internetPasswords).map {
            ($0.label ?? $0.url?.absoluteString ?? $0.server, $0.account)
        }
        let members = Dictionary(logins) { $1 }.sorted { $0.key < $1.key }.map {
            (name: $0.key, value: JSON.text($0.value))
        }
        try Report.print(JSON.object(members).serialized + "\n")
    }

    private func open() throws -> Keychain {
        try SitePasswords.keychain(for: invocation, usualGroup: "docker-credential")
    }

    private func serverInInput() throws -> String {
        try OpenFile.standardInput.readAll(limit: 1 << 16).revealString()?.trimmed ?? ""
    }

    /// Clients mostly leave the scheme out.
    private static func passwords(of server: String) throws -> SitePasswords {
        guard let url = URL(string: server.contains("://") ? server : "https://\(server)") else {
            throw KeychainError(
                .invalidInput, "the registry's name is not a URL", nextStep: "write it like registry.example.com:5000")
        }
        return SitePasswords(try Fields(url: url))
    }
}
