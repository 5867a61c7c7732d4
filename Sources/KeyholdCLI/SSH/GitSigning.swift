import FoundationEssentials
import KeyholdFormats

/// What git runs as `gpg.ssh.program`, with the arguments of `ssh-keygen -Y` and no room for ours.
enum GitSigning {
    /// Those that `ssh git-setup` keeps in git's configuration, as `keyhold.NAME`.
    static let rememberedOptions: [Option] = [.key, .home, .group, .pinFile, .pinCommand, .passphraseFile]

    static func run(_ arguments: [String]) throws {
        // Verifying, and signing with a key that is in a file or an agent, are all ssh-keygen's own work.
        guard arguments.starts(with: ["-Y", "sign", "-n", "git", "-f"]), arguments.count > 6, let path = arguments.last,
            let wanted = try? Input.parse(
                arguments[5], { try OpenSSHKey.publicKeys(inLines: Bytes(copying: $0)).first }),
            !hasPrivateFile(beside: arguments[5]), let key = try ownKey(wanted)
        else {
            return try ChildProcess.runInForeground(["ssh-keygen"] + arguments, environment: ChildProcess.withoutPIN)
        }
        let signature = try key.sshSignature(forFileAt: path, namespace: "git")
        try FileSystem.replace(path + ".sig", with: Bytes(signature.utf8))
    }

    /// `nil` if the agent is to sign. A daemon goes before it, since that way a prompt can use git's terminal, and a
    /// failure has its reason.
    private static func ownKey(_ wanted: KeyMaterial) throws -> PrivateKey? {
        let options = try rememberedOptions.compactMap { option in
            try Git().value(of: "keyhold.\(option.name)").map { "--\(option.name)=\($0)" }
        }
        if options.first?.hasPrefix("--key=") == true,
            case .run(let invocation) = try Invocation.parse(["ssh", "sign", "--namespace=git"] + options)
        {
            if (try? KeychainAccess(invocation).daemon()) == nil, agentServes(wanted) { return nil }
            do {
                let key = try KeyResolver(invocation).key(invocation.required(.key))
                if try key.publicKey == PublicKey(wanted) { return key }
            } catch let error as KeychainError where error.code == .itemNotFound {}
        }
        guard !agentServes(wanted) else { return nil }
        throw KeychainError(
            .itemNotFound,
            "git's user.signingkey is not the key that Keyhold was set up with, or that has been deleted",
            nextStep: "run `keyhold ssh git-setup --key NAME`, or unset gpg.ssh.program")
    }

    /// Given `id.pub`, ssh-keygen signs with `id`.
    private static func hasPrivateFile(beside path: String) -> Bool {
        let sibling = String(path.dropLast(4))
        guard path.hasSuffix(".pub"), FileSystem.status(of: sibling)?.isRegularFile == true else { return false }
        let isKey = try? Input.parse(sibling) { $0.withUnsafeBytes { $0.contains("PRIVATE KEY-----".utf8) } }
        return isKey == true
    }

    private static func agentServes(_ key: KeyMaterial) -> Bool {
        guard ProcessEnvironment["SSH_AUTH_SOCK"] != nil, let text = try? OpenSSHKey.text(of: key),
            let listing = try? ChildProcess.output(ofShellCommand: "ssh-add -L 2>/dev/null", limit: 1 << 20)
        else { return false }
        return Bytes(copying: listing).split(separator: 0x0A).contains { $0.starts(with: text.utf8) }
    }
}
