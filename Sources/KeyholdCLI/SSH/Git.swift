import Keyhold

/// Git's configuration, read and written by git itself.
struct Git {
    var isGlobal: Bool = false

    func value(of name: String, isPath: Bool = false) throws -> String? {
        let options = (isGlobal ? ["--global"] : []) + (isPath ? ["--type=path"] : [])
        let value = try Self.output(
            ["config"] + options + ["--default", "", "--get", name], nextStep: "mend git's configuration")
        return value.isEmpty ? nil : value
    }

    func set(_ name: String, to value: String) throws {
        _ = try Self.output(
            ["config", isGlobal ? "--global" : "--local", "--replace-all", "--", name, value],
            nextStep: "check that git's configuration can be written")
    }

    /// The file that is in use already, so that the signers in it stay trusted, or else a new one.
    func allowedSignersPath() throws -> String {
        let directory =
            isGlobal
            ? (try ProcessEnvironment.path("XDG_CONFIG_HOME") ?? "\(ProcessEnvironment.path("HOME") ?? ".")/.config")
                + "/git"
            : try Self.output(["rev-parse", "--git-common-dir"], nextStep: "run this in a repository, or add --global")
        guard let path = try value(of: "gpg.ssh.allowedSignersFile", isPath: true) else {
            return FileSystem.absolute(directory) + "/allowed_signers"
        }
        guard !path.hasPrefix("/") else { return path }
        return try Self.output(["rev-parse", "--show-toplevel"], nextStep: "make gpg.ssh.allowedSignersFile absolute")
            + "/" + path
    }

    static func committerAddress() throws -> String {
        let nextStep = "set user.name and user.email with `git config`"
        let identity = try output(["var", "GIT_COMMITTER_IDENT"], nextStep: nextStep)
        let address = String(identity.drop { $0 != "<" }.dropFirst().prefix { $0 != ">" })
        // In a list of signers, these would end the name or make it a pattern that fits others.
        guard !address.isEmpty, !address.hasPrefix("#"),
            !address.unicodeScalars.contains(where: { $0.isUnsafeToShow || " \",*?!".unicodeScalars.contains($0) })
        else {
            throw KeychainError(
                .invalidInput, "git's address \(address.quoted) cannot name a signer", nextStep: nextStep)
        }
        return address
    }

    private static func output(_ arguments: [String], nextStep: String) throws -> String {
        do {
            let bytes = Bytes(copying: try ChildProcess.output(of: ["git"] + arguments, limit: 1 << 20))
            return String(decoding: bytes.dropLast(bytes.last == 0x0A ? 1 : 0), as: UTF8.self)
        } catch let error as KeychainError {
            throw error.concerning("git \(arguments[0])").recoded(as: .invalidInput, nextStep: nextStep)
        }
    }
}
