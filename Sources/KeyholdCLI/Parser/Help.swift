enum Help {
    static let version: String = "1.1.0"

    static let purpose: String =
        "Keyhold keeps keys on a PKCS#11 token, and secrets in a store that only the token unlocks."

    static let pinSources: String = """
        The PIN comes from --pin-file, --pin-command, $KEYHOLD_PIN, $KEYHOLD_PIN_FILE, the systemd
        credential keyhold-pin, the token URI's pin-source, or a prompt.
        """

    /// What each exit code means, from 0 up.
    static let exitCodes: [String] = [
        "done", "verification or decryption failed", "usage or unreadable input", "not found", "exists or ambiguous",
        "wrong or missing PIN", "locked", "module, token or database unavailable", "store damaged",
        "unsupported or not permitted", "anything else",
    ]

    /// Every first word of a command, under what it is for.
    static let topics: KeyValuePairs<String, String> = [
        "Keys": "key, sign, verify, encrypt, decrypt",
        "Secrets": "secret, exec, credential",
        "Formats": "cert, jwt, ssh, pgp, age, cosign",
        "The daemon": "unlock, lock, status, env, daemon, grant",
        "The keychain": "init, token, slot, store, log",
        "Recovery": "backup, restore, recover, rekey, doctor",
        "Help": "completions, manual",
    ]

    /// What a newcomer sees first. With the lines that go above it, it fits a terminal of 24 lines and 80 columns.
    static var firstScreen: String {
        """
        Start with these:
          keyhold init                    Make a keychain
          keyhold unlock                  Give the PIN once, for the commands to come
          keyhold key create NAME         Make a key that never leaves the token
          keyhold sign --key NAME FILE    Sign a file, with -o for the signature's file
          keyhold secret set NAME         Store a password, for `secret get` and `exec`

        Commands and groups of commands:
        \(Table.lines(topics.map { ["", $0, $1] }).joined(separator: "\n"))

        More help:
          keyhold key --help              The commands of a group
          keyhold sign --help             The options of a command, and an example
          keyhold help all                Every command, the PIN's sources, exit codes
        """
    }

    /// The help of a group of commands, or with no words the first screen.
    static func overview(under words: [String]) -> String {
        guard !words.isEmpty else {
            return "Keyhold keeps keys on a PKCS#11 token, and secrets in a store that it unlocks.\n\n\(firstScreen)\n"
        }
        let group = words.joined(separator: " ")
        return """
            Usage: keyhold \(group) COMMAND [OPTIONS]

            Commands:
            \(commandList(under: words))

            `keyhold \(group) COMMAND --help` gives the options of one, and an example.

            """
    }

    static var everything: String {
        """
        \(purpose)

        Usage: keyhold COMMAND [OPTIONS]

        Commands:
        \(commandList(under: []))

        Options of every command:
        \(list(Option.common))

        \(pinSources)

        Exit codes: \(exitCodeList).

        Example:
          keyhold init && keyhold key create release && keyhold sign --key release app.tar -o app.tar.sig

        """
    }

    static func text(for command: Command) -> String {
        """
        \(command.summary).

        Usage: \(usage(of: command))

        \(command.options.isEmpty ? "" : "Options:\n\(list(command.options))\n\n")Options of every command:
        \(list(Option.common))

        Example:
          \(command.examples.joined(separator: "\n  "))

        """
    }

    static func usage(of command: Command) -> String {
        let needed = command.needs.map { choices in
            let text = choices.map(\.synopsis).joined(separator: " | ")
            return choices.count == 1 ? text : "(\(text))"
        }
        return (["keyhold", command.name] + needed + ["[OPTIONS]"] + command.operands).joined(separator: " ")
    }

    static func commandList(under words: [String]) -> String {
        Table.lines(Command.all.filter { $0.words.starts(with: words) }.map { ["", $0.name, $0.summary] }).joined(
            separator: "\n")
    }

    private static var exitCodeList: String {
        let entries = exitCodes.enumerated().map { "\($0) \($1)" }
        return stride(from: 0, to: entries.count, by: 4).map { entries[$0...].prefix(4).joined(separator: ", ") }
            .joined(separator: ",\n")
    }

    private static func list(_ options: [Option]) -> String {
        let rows = options.map { ["", ($0.letter.map { "-\($0), " } ?? "") + $0.synopsis, $0.explanation] }
        return Table.lines(rows).joined(separator: "\n")
    }
}
