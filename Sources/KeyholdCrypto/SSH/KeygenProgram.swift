import Glibc
import KeyholdBase

/// OpenSSH's `ssh-keygen`, which puts passphrases on its key files and takes them off. That takes bcrypt, which OpenSSL
/// does not have. The key and the passphrase reach it as files in memory.
enum KeygenProgram {
    static func decrypt(_ body: Secret, passphrase: Secret) throws -> Secret {
        try EncryptedKeys.requireOneLine(passphrase)
        return try rewrite(body, answers: [passphrase, "", ""])
    }

    static func encrypt(_ body: Secret, passphrase: Secret) throws -> Secret {
        try EncryptedKeys.requireOneLine(passphrase)
        return try rewrite(body, answers: [passphrase, passphrase])
    }

    private static func rewrite(_ body: Secret, answers: [Secret]) throws -> Secret {
        let (input, output, key) = try (
            file(Secret(joining: answers.flatMap { [$0, "\n"] })), file(""),
            file(PEMBlock.encode(body, label: OpenSSHKey.privateLabel))
        )
        let child: ChildProcess
        do {
            // With no terminal and no window to ask in, it reads its answers from standard input.
            child = try ChildProcess(
                ["ssh-keygen", "-p", "-f", "/proc/self/fd/3"],
                environment: [
                    "SSH_ASKPASS_REQUIRE": "never", "DISPLAY": nil, "WAYLAND_DISPLAY": nil, "KEYHOLD_PIN": nil,
                ],
                detachedWith: [input, output, output, key])
        } catch let error as KeychainError {
            throw error.concerning("an OpenSSH key's passphrase takes ssh-keygen").recoded(
                as: .unsupported, nextStep: "install OpenSSH's client programs")
        }
        if child.wait() == 0, let result = try PEMBlock.all(in: contents(of: key)).first?.der, result != body {
            return result
        }
        let message = try contents(of: output).revealString()?.split(whereSeparator: \.isNewline).last ?? ""
        // ssh-keygen exits with the same status for every failure, so only its words tell this one.
        if message.firstRange(of: "incorrect passphrase") != nil { throw EncryptedKeys.wrongPassphrase }
        throw KeychainError(
            .invalidInput, "ssh-keygen cannot rewrite the key: \(String(message).quoted)",
            nextStep: "check the key with `ssh-keygen -y -f FILE`")
    }

    private static func file(_ contents: Secret) throws -> OpenFile {
        let file = try OpenFile.inMemory(named: "ssh-keygen")
        // ssh-keygen refuses a key that others may read.
        fchmod(file.descriptor, 0o600)
        try file.write(contents)
        lseek(file.descriptor, 0, SEEK_SET)
        return file
    }

    private static func contents(of file: OpenFile) throws -> Secret {
        lseek(file.descriptor, 0, SEEK_SET)
        return try file.readAll(limit: KeyFile.sizeLimit)
    }
}
