enum Help {
    static let version: String = "1.0.0"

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

    static func overview(under words: [String]) -> String {
        """
        \(purpose)

        Usage: keyhold COMMAND [OPTIONS]

        Commands:
        \(commandList(under: words))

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
          \(command.example)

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
