import Glibc
import Harness
import Keyhold
import TestSupport
import Testing

@testable import TokenSupport

/// A token that `softhsm2-util` made, with a keychain and a key on it.
final class SharedSoftHSMTests {
    private static let pin = "plum-orchard-41"
    private static let signing = ["sign", "--key", "release", "message", "-o", "signature"]

    private var user: Workspace
    private let tokens: String
    private let tokenFile: String

    init() throws {
        user = try Workspace(environment: [:], pin: Self.pin)
        tokens = "\(user.directory.path)/tokens"
        try FileSystem.makeDirectory(tokens)
        let configuration = try user.write("directories.tokendir = \(tokens)\n", to: "softhsm2.conf")
        user.environment["SOFTHSM2_CONF"] = "\(user.directory.path)/\(configuration)"
        try Program.run(
            ["softhsm2-util", "--init-token", "--free", "--label", "shared", "--so-pin", "officer", "--pin", Self.pin],
            environment: user.environment)
        tokenFile = "\(tokens)/\(try #require(FileSystem.entries(of: tokens).first))/token.object"
        try user.run(keyhold: "init", "--token", "pkcs11:token=shared?module-path=\(SystemLibrary.softHSM())")
        try user.run(keyhold: "key", "create", "release")
        try user.signsCorrectly(with: "release")
    }

    private var size: Int? { FileSystem.status(of: tokenFile).map { Int($0.st_size) } }

    private var hasCopy: Bool { FileSystem.exists("\(FileSystem.parent(of: tokenFile))/keyhold.token-copy") }

    @Test("An unlock key with no ID is told from other secret keys with none") func findsUnlockKeyWithoutID() throws {
        let generate = ["--login", "--pin", Self.pin, "--keygen", "--private", "--sensitive", "--key-type"]
        func make(_ type: String, label: String) throws {
            try Program.run(
                ["pkcs11-tool", "--module", SystemLibrary.softHSM(), "--token-label", "shared"] + generate
                    + [type, "--label", label, "--usage-sign"], environment: user.environment)
        }
        try make("GENERIC:32", label: "unlock")
        user.environment["KEYHOLD_HOME"] = user.path("second")
        try user.run(
            keyhold: "init", "--token", "pkcs11:token=shared?module-path=\(SystemLibrary.softHSM())", "--unlock-key",
            "pkcs11:object=unlock")
        try user.run(keyhold: "key", "create", "second")
        for number in 1...8 { try make("AES:32", label: "other-\(number)") }
        try user.signsCorrectly(with: "second")
        try user.run(keyhold: "secret", "list")
    }

    private func otherTool(_ arguments: String...) throws {
        try Program.run(
            ["pkcs11-tool", "--module", SystemLibrary.softHSM(), "--token-label", "shared"] + arguments,
            environment: user.environment)
    }

    /// Spoils each change that `arguments` make to the token's directory in turn, until `check` returns false.
    private func sweep(_ fault: String, _ arguments: [String], check: (Program) throws -> Bool) throws {
        let (library, marker) = ("\(user.directory.path)/faults.so", "\(user.directory.path)/struck")
        try Program.run(["cc", "-shared", "-fPIC", "-o", library, "\(repositoryRoot)/Tests/DiskFaults/DiskFaults.c"])
        for position in 1... {
            var victim = user
            victim.launcher = [
                "env", "LD_PRELOAD=\(library)", "DISK_FAULT=\(fault)", "DISK_FAULT_ROOT=\(tokens)",
                "DISK_FAULT_AT=\(position)", "DISK_FAULT_MARKER=\(marker)",
            ]
            let program = try victim.attempt(keyhold: arguments)
            let hasStruck = FileSystem.exists(marker)
            try FileSystem.remove(marker)
            guard try check(program), hasStruck else { return #expect(position > 1) }
        }
    }

    @Test("Under a limit on file sizes there is no login") func fileSizeLimit() throws {
        var limited = user
        // The message needs a pipe, since the limit also holds for a file on standard error.
        limited.launcher = ["bash", "-o", "pipefail", "-c", #"(ulimit -f 0; exec "$@") 2>&1 | cat >&2"#, "bash"]
        try limited.isRefused("sign", "--key", "release", "message", "-o", "-", with: .diskFull, saying: "ulimit -f")
        #expect(size != 0)
        try user.signsCorrectly(with: "release")
    }

    @Test("On a full disk there is no login, until there is room") func fullDisk() throws {
        let script = """
            cp -a tokens saved && mount -t tmpfs -o size=256k tmpfs tokens && cp -a saved/. tokens || exit 99
            cat /dev/zero > tokens/filler 2> /dev/null
            "$@"; echo "full: $?"
            cmp saved/*/token.object tokens/*/token.object && rm tokens/filler && "$@"; echo "free: $?"
            """
        var cramped = user
        cramped.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
        let program = try cramped.attempt(keyhold: Self.signing)
        #expect(!program.text.contains("full: 0") && program.errors.contains("(disk-full)"), "\(program.errors)")
        #expect(program.text.contains("free: 0"), "\(program.errors)")
    }

    @Test(
        "A token outlives a fault at each write of a login, with its owner and mode", arguments: ["kill", "io", "full"])
    func faultInLogin(fault: String) throws {
        #expect(chmod(tokenFile, 0o664) == 0)
        let before = try #require(FileSystem.status(of: tokenFile))
        var wasEmptied = false
        try sweep(fault, Self.signing) { program in
            wasEmptied = wasEmptied || size == 0
            #expect(program.status != 0 || size != 0)
            try user.signsCorrectly(with: "release")
            #expect(!hasCopy)
            return true
        }
        // A single failed write is mended before the program ends.
        #expect(wasEmptied == (fault != "io"))
        let after = try #require(FileSystem.status(of: tokenFile))
        #expect(after.st_ino == before.st_ino && after.st_mode == before.st_mode && after.st_uid == before.st_uid)
    }

    @Test("A PIN that another tool set outlives a kill") func changedPIN() throws {
        try sweep("kill", Self.signing) { _ in !hasCopy }
        try #require(hasCopy && size != 0)
        try otherTool("--change-pin", "--pin", Self.pin, "--new-pin", "a newer PIN")
        let former = user
        user.environment["KEYHOLD_PIN"] = "a newer PIN"
        try sweep("kill", Self.signing) { _ in size != 0 }
        try #require(size == 0)
        #expect(try former.attempt(keyhold: ["key", "list"]).errors.contains("incorrect-pin"))
        try user.signsCorrectly(with: "release")
    }

    @Test("A token that another tool initialized again is left as it is") func initializedAgain() throws {
        try sweep("kill", Self.signing) { _ in !hasCopy }
        try #require(hasCopy && size != 0)
        try otherTool("--init-token", "--label", "afresh", "--so-pin", "officer")
        let before = try FileSystem.read(tokenFile, limit: 1 << 16)
        #expect(
            try user.run(keyhold: "token", "list", "pkcs11:?module-path=\(SystemLibrary.softHSM())").contains("afresh"))
        #expect(try FileSystem.read(tokenFile, limit: 1 << 16) == before)
        #expect(!hasCopy)
    }
}
