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

    @Test("While a daemon is unlocked, Tab finishes the names of keys and secrets", arguments: Shell.allCases)
    func storedNames(shell: Shell) throws {
        let awkward = [
            "a two words", "b it's", #"c "quoted""#, "d $(touch ran-it)", "e `touch ran-it`", "f*", "g:h=i@j",
            #"k\l!!;&|<>"#, "~root", "m{1,2}[a]?", "né", "#o",
        ]
        let user = try Workspace.withPinentry()
        try user.run(
            """
            keyhold unlock --pin-file pin; keyhold key create 'spaced key' --group team
            keyhold secret set deploy --service shop --presence < file; keyhold secret set decoy --service other < file
            keyhold secret set ada --url https://example.com/login < file
            """)
        for name in awkward + ["p\nq", "r\u{1B}[2J", "s\tt", "--pin-command=touch ran-it"] {
            try user.run(#"keyhold secret set --service odd -- "$1" < file"#, name)
        }
        var lines: [(typed: String, meant: String)] = [
            ("sign --key rel\t", "sign --key release"), ("sign --key=rel\t", "sign --key=release"),
            ("key show gua\t", "key show guarded"), ("key create rel\t", "key create rel"),
            ("--group team ssh add sp\t", "--group team ssh add spaced key"),
            ("key show --home ~/home rel\t", "key show --home \(user.home) release"),
            ("key show --home absent rel\t", "key show --home absent rel"),
            ("secret get dep\t--service sh\t", "secret get deploy --service shop"),
            ("secret get --service other de\t", "secret get --service other decoy"),
            ("secret get --url https://ex\ta\t", "secret get --url https://example.com/login ada"),
            ("exec --service shop --env A=d\t", "exec --service shop --env A=deploy"),
        ]
        var starts: [(typed: String, name: String)] = [
            ("'a t", awkward[0]), ("\"a t", awkward[0]), (#"a\ t"#, awkward[0]), ("g:h=i@", awkward[6]),
            ("p", "p"), ("r", "r"), ("s", "s"), ("-- --pin-command=t", "-- --pin-command=t"),
        ]
        for name in awkward { starts.append(("\(name.first?.isLetter == true ? "" : "\\")\(name.prefix(1))", name)) }
        for (typed, name) in starts {
            lines.append(("secret get --service odd \(typed)\t", "secret get --service odd \(name)"))
        }
        let completed = try commandLines(afterTyping: lines.map(\.typed), in: shell, by: user)
        for (line, result) in zip(lines, completed) { #expect(result == line.meant) }
        #expect(try completed.count == lines.count && user.shown == "")
        try user.run("test ! -e ran-it")
    }

    @Test("With no unlocked daemon, Tab asks nobody, opens nothing, starts nothing and says nothing") func noNames()
        throws
    {
        let user = try Workspace.withPinentry()
        let output = try user.run(
            """
            tab() { KEYHOLD_PIN_FILE=pin keyhold --complete keys sign --pin-file pin --pin-command 'touch ran-it' -k '' 2>&1; }
            tab; KEYHOLD_HOME=absent tab; KEYHOLD_DAEMON=$PWD/absent tab; keyhold --complete 2>&1

            socket=$(keyhold env --json | jq -r .socket); mkdir -p -m 700 "${socket%/*}"
            systemd-socket-activate --listen "$socket" touch ran-it 2> waiting &
            until grep -q Listening waiting; do sleep 0.02; done
            tab; KEYHOLD_DAEMON=$socket tab; kill $!; wait $! || :; rm "$socket"

            daemon=$(keyhold unlock --pin-file pin --json | jq .pid)
            KEYHOLD_DAEMON=none tab
            kill -STOP "$daemon"; tab; kill -CONT "$daemon"
            echo unlocked; tab; keyhold lock; tab
            test ! -e ran-it
            """)
        #expect(try output == "unlocked\nguarded\nrelease\n" && user.shown == "")
    }

    @Test("Another shell is refused") func unknownShell() throws {
        try Workspace(initialized: false).expectFailure(
            "keyhold completions csh", status: 2, saying: "bash, zsh or fish")
    }

    /// Types each line after `keyhold` into an interactive shell, and gives the arguments that it then passed on.
    private func commandLines(afterTyping lines: [String], in shell: Shell, by owner: Workspace? = nil) throws
        -> [String]
    {
        var user = try owner ?? Workspace(initialized: false)
        (user.environment["TERM"], user.environment["LC_ALL"]) = ("xterm", "C.UTF-8")
        for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "ZDOTDIR"] {
            user.environment[name] = user.path
        }
        try user.write(
            #"""
            #!/bin/sh
            [ "$1" != --complete ] || exec "$HOME/real" "$@"
            printf '%s\n' "$*" >> "$HOME/ran"
            echo "[ran]"
            """#, to: "recorder")
        // Without that last directory, fish starts to index every manual page in the background.
        try user.run(
            """
            mkdir bin folder; touch 'two words'; install recorder bin/keyhold; ln -s "$(command -v keyhold)" real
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
