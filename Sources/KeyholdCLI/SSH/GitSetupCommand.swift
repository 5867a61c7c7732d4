import FoundationEssentials
import Glibc
import KeyholdFormats

extension Option {
    fileprivate static let global: Option = Option(
        "global", help: "Set up every repository of this user, not only this one")
}

extension Command {
    static let sshGitSetup: Command = Command(
        name: "ssh git-setup", summary: "Have `git commit -S` sign with a key, through the agent when one serves it",
        options: [.key, .global], needs: [[.key]], example: "keyhold ssh git-setup --key login"
    ) { invocation in
        let name = try invocation.required(.key)
        let git = Git(isGlobal: invocation.has(.global))
        let signers = try git.allowedSignersPath()
        let email = try Git.committerAddress()
        let key = try KeyResolver(invocation).key(name)
        // A key that cannot sign should fail now, not at the first commit.
        _ = try key.sshSignature(for: Bytes(), namespace: "keyhold-trial")
        let text = try OpenSSHKey.text(of: key.publicKey.material)
        // The key's version is pinned, because git goes on asking for this public key after a rotation.
        let pinned = key.name.map { "\($0)@\(key.version ?? 1)" } ?? name
        let home = invocation[.home] ?? ProcessEnvironment["KEYHOLD_HOME"]
        let remembered: [Option: String?] = [
            .key: pinned, .home: home.map(FileSystem.absolute), .group: invocation[.group],
            .pinCommand: invocation[.pinCommand].map(runFromHere),
            .pinFile: invocation[.pinFile].flatMap(lastingPath),
            .passphraseFile: invocation[.passphraseFile].flatMap(lastingPath),
        ]
        // Even an empty value is written, so that a repository takes none from another key's global settings.
        var settings = GitSigning.rememberedOptions.map { ("keyhold.\($0.name)", (remembered[$0] ?? nil) ?? "") }
        // A relative path means each repository's own list, and must not become this one's everywhere.
        if try git.value(of: "gpg.ssh.allowedSignersFile") == nil {
            settings.append(("gpg.ssh.allowedSignersFile", signers))
        }
        settings += [("gpg.ssh.program", programPath()), ("user.signingkey", "key::\(text)"), ("gpg.format", "ssh")]
        try addSigner("\(email) namespaces=\"git\" \(text)", to: signers)
        for (position, (setting, value)) in settings.enumerated() {
            do {
                try git.set(setting, to: value)
            } catch let error as KeychainError {
                let changed =
                    position == 0 ? "nothing" : "only " + settings[..<position].map(\.0).joined(separator: ", ")
                throw error.concerning("\(signers.quoted) lists the key, but \(changed) is set in git")
            }
        }
        if invocation.has(.pinCommand) {
            Report.note("git's configuration now holds the PIN command's text in the clear")
        }
        try invocation.report.done(
            "`git commit -S` now signs with \(pinned.quoted), which \(signers.quoted) lists for \(email.quoted)",
            [
                "key": JSON(pinned), "publicKey": JSON(text), "principal": JSON(email),
                "allowedSignersFile": JSON(signers),
            ])
    }
}

/// Git runs its signer in each work tree, where a relative path would name that repository's own file.
private func runFromHere(_ command: String) -> String {
    "cd '\(FileSystem.absolute(".").replacing("'", with: #"'\''"#))' || exit; \(command)"
}

/// `nil` for a pipe or an inherited descriptor, which will be gone by the first commit.
private func lastingPath(_ path: String) -> String? {
    FileSystem.status(of: path)?.isRegularFile == true ? FileSystem.absolute(path) : nil
}

/// The name on the PATH is preferred to the file behind it, which an upgrade may move.
private func programPath() -> String {
    let actual = FileSystem.absolute("/proc/self/exe")
    let candidates = (ProcessEnvironment["PATH"] ?? "").split(separator: ":").filter { $0.hasPrefix("/") }.map {
        "\($0)/keyhold"
    }
    return candidates.first { FileSystem.resolved($0) == actual } ?? actual
}

private func addSigner(_ line: String, to path: String) throws {
    let status = FileSystem.status(of: path)
    let old = status == nil ? [] : try FileSystem.read(path, limit: 16 << 20)
    guard !old.split(whereSeparator: { $0 == 0x0A || $0 == 0x0D }).contains(where: { $0.elementsEqual(line.utf8) })
    else { return }
    guard status?.isRegularFile != false else {
        throw KeychainError(
            .invalidInput, "\(path.quoted) is not a regular file", nextStep: "correct gpg.ssh.allowedSignersFile")
    }
    try FileSystem.makeDirectory(FileSystem.parent(of: path))
    let addition = (old.last ?? 0x0A) == 0x0A ? "\(line)\n" : "\n\(line)\n"
    try FileSystem.replace(
        FileSystem.absolute(path), with: old + addition.utf8, mode: status.map { $0.st_mode & 0o777 } ?? 0o644)
}
