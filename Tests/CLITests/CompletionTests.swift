import Harness
import Testing

@testable import KeyholdCLI

@Suite(.blocking) struct CompletionTests {
    @Test("Tab finishes commands, options, choices and paths", arguments: Shell.allCases)
    func everydayLines(shell: Shell) throws {
        let lines: KeyValuePairs = [
            "ke\tcr\t": "key create",
            "--json --home key tok\tli\t": "--json --home key token list",
            "key --group sign cr\t": "key --group sign create",
            "key create k --type ed\t": "key create k --type ed25519",
            "key create k --type=ed\t": "key create k --type=ed25519",
            "sign --key pkcs11:token=a -o fil\t": "sign --key pkcs11:token=a -o file",
            "sign -k k --algorithm ecdsaSignatureMessageX962SHA38\t":
                "sign -k k --algorithm ecdsaSignatureMessageX962SHA384",
            "sign -k k file two\t": "sign -k k file two words",
            "key import k fil\t": "key import k file",
            "doctor --home fol\tx": "doctor --home folder/x",
            "completions z\t": "completions zsh",
            "token temp -- sha512s\t": "token temp -- sha512sum",
        ]
        let completed = try commandLines(afterTyping: lines.map(\.key), in: shell)
        #expect(completed == lines.map(\.value))
    }

    @Test("Tab offers nothing that does not belong", arguments: Shell.allCases)
    func nothingElse(shell: Shell) throws {
        let lines = ["key create fil", "sign --key fil", "doctor --home fil", "key list --exporta", "nonsense cr"]
        let completed = try commandLines(afterTyping: lines.map { $0 + "\t" }, in: shell)
        #expect(completed == lines)
    }

    @Test("Every command and every option can be completed", arguments: Shell.allCases)
    func wholeTable(shell: Shell) throws {
        // Without its last letter, each of these starts two commands.
        var expected = Command.all.map(\.name).filter { !["secret get", "env"].contains($0) }
        for command in Command.all {
            let names = (command.options + Option.common).map(\.name)
            // Tab stops short where one option is the start of another.
            expected += command.options.map(\.name).filter { name in names.count { $0.hasPrefix(name.dropLast()) } == 1
            }
            .map { "\(command.name) --\($0)" }
        }
        let completed = try commandLines(afterTyping: expected.map { $0.dropLast() + "\t" }, in: shell)
        #expect(completed == expected)
    }

    @Test("Another shell is refused") func unknownShell() throws {
        try Workspace(initialized: false).expectFailure(
            "keyhold completions csh", status: 2, saying: "bash, zsh or fish")
    }

    /// Types each line after `keyhold` into an interactive shell, and gives the arguments that it then passed on.
    private func commandLines(afterTyping lines: [String], in shell: Shell) throws -> [String] {
        var user = try Workspace(initialized: false)
        user.environment["TERM"] = "xterm"
        for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "ZDOTDIR"] {
            user.environment[name] = user.path
        }
        try user.write("#!/bin/sh\necho \"$*\" >> \"$HOME/ran\"\necho \"[ran]\"\n", to: "recorder")
        // Without that last directory, fish starts to index every manual page in the background.
        try user.run(
            """
            mkdir bin folder; touch 'two words'; install recorder bin/keyhold
            keyhold completions $1 -o $2
            mkdir -p fish/generated_completions
            """, shell.rawValue, shell.setup.file)
        try user.write(shell.setup.startup, to: ".\(shell)rc")

        let terminal = try TerminalSession("PATH=$PWD/bin:/usr/bin:/bin PS1='[ready]' \(shell.setup.launch)", in: user)
        for line in lines {
            try terminal.answer("[ready]", with: "keyhold \(line)\n")
            try terminal.answer("[ran]", with: "")
        }
        try terminal.answer("[ready]", with: "exit\n")
        #expect(try terminal.finish() == 0)
        return try user.run("cat ran").split(separator: "\n").map(String.init)
    }
}

extension Shell {
    /// Where the script goes, and how a shell that knows no other completions of `keyhold` comes to load it.
    fileprivate var setup: (file: String, startup: String, launch: String) {
        switch self {
        case .bash: ("keyhold.bash", "PS1='[ready]'; source keyhold.bash", "bash --rcfile .bashrc")
        case .zsh: ("_keyhold", "fpath=($PWD $fpath); autoload compinit; compinit -u -D", "zsh --no-globalrcs")
        case .fish:
            (
                "keyhold.fish", "function fish_prompt; echo '[ready]'; end; set fish_complete_path $PWD",
                "fish --init-command 'source .fishrc'"
            )
        }
    }
}
