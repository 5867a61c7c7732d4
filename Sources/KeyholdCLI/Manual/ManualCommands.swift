import Keyhold

extension Command {
    static let completions: Command = Command(
        name: "completions", summary: "Print the completion script for SHELL: bash, zsh or fish", operands: ["SHELL"],
        options: [.output], example: "source <(keyhold completions bash)"
    ) { invocation in
        guard let shell = Shell(rawValue: invocation.operands[0]) else {
            throw invocation.usageError("SHELL is bash, zsh or fish")
        }
        try Destination(invocation[.output], for: invocation).deliver(Bytes(shell.completionScript.utf8))
    }

    static let manual: Command = Command(
        name: "manual", summary: "Print the manual page as roff, or with --json the commands and their options",
        options: [.output], example: "keyhold manual | man -l -"
    ) { invocation in
        try Destination(invocation[.output], for: invocation).deliver(
            ManualPage.text,
            about: [("commands", .list(all.map(JSON.init))), ("options", .list(Option.common.map(JSON.init)))])
    }
}

extension JSON {
    fileprivate init(_ command: Command) {
        let operands: [JSON] = command.operands.map {
            ["name": JSON($0), "choices": JSON(ValueKind($0, of: command).words)]
        }
        self = [
            "name": JSON(command.name), "summary": JSON(command.summary), "operands": .list(operands),
            "options": .list(command.options.map(JSON.init)),
            "needs": .list(command.needs.map { JSON($0.map(\.name)) }),
        ]
    }

    fileprivate init(_ option: Option) {
        self = [
            "name": JSON(option.name), "letter": JSON(option.letter.map { "\($0)" }), "value": JSON(option.value),
            "choices": JSON(option.choices), "repeats": .bool(option.repeats), "help": JSON(option.help),
        ]
    }
}
