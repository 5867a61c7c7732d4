enum Help {
    static let version: String = "0.1.0"

    static func overview(under words: [String]) -> String {
        """
        Keyhold keeps keys on a PKCS#11 token, and secrets in a store that only the token unlocks.

        Usage: keyhold COMMAND [OPTIONS]

        Commands:
        \(commandList(under: words))

        Options of every command:
        \(list(Option.common))

        The PIN comes from --pin-file, --pin-command, $KEYHOLD_PIN, $KEYHOLD_PIN_FILE, the systemd
        credential keyhold-pin, the token URI's pin-source, or a prompt.

        Exit codes: 0 done, 1 verification or decryption failed, 2 usage or unreadable input, 3 not found,
        4 exists or ambiguous, 5 wrong or missing PIN, 6 locked, 7 module, token or database unavailable,
        8 store damaged, 9 unsupported or not permitted, 10 anything else.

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

    private static func list(_ options: [Option]) -> String {
        let rows = options.map { option in
            [
                "", (option.letter.map { "-\($0), " } ?? "") + option.synopsis,
                option.help + (option.choices.isEmpty ? "" : ": \(option.choices.joined(separator: ", "))"),
            ]
        }
        return Table.lines(rows).joined(separator: "\n")
    }
}
