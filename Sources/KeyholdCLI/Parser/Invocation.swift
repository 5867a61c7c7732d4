import Keyhold

/// A command line that fits its command.
struct Invocation {
    let command: Command
    private(set) var operands: [String] = []
    /// The options in the order that they were given. A switch has an empty value.
    private var given: [(name: String, value: String)] = []

    enum Request {
        case run(Invocation)
        case print(String)
    }

    static func parse(_ arguments: [String]) throws -> Request {
        var rest = arguments[...]
        var leading: [String] = []
        var words: [String] = []
        var wantsHelp = false
        while let argument = rest.popFirst() {
            if argument == "--version" { return .print("keyhold \(Help.version)\n") }
            if ["--help", "-h"].contains(argument) || argument == "help" {
                wantsHelp = true
            } else if argument == "all", wantsHelp, words.isEmpty {
                return .print(Help.everything)
            } else if argument.hasPrefix("-") {
                let (spelling, attached) = split(option: argument)
                guard let option = Option.common.first(where: { $0.spellings.contains(spelling) }) else {
                    try refuseSecret(spelling)
                    throw misplacedOption(spelling, at: arguments.count - rest.count)
                }
                leading.append(argument)
                if option.value != nil, attached == nil, let value = rest.popFirst() { leading.append(value) }
            } else {
                words.append(argument)
                guard Command.all.contains(where: { $0.words.starts(with: words) }) else {
                    throw unknownCommand(
                        argument, in: words.dropLast(), before: rest.first, at: arguments.count - rest.count)
                }
                guard let command = Command.all.first(where: { $0.words == words }) else { continue }
                guard !wantsHelp else { return .print(Help.text(for: command)) }
                let invocation = try Invocation(command, arguments: leading + rest, lineLength: arguments.count)
                return invocation.has(.help) ? .print(Help.text(for: command)) : .run(invocation)
            }
        }
        guard wantsHelp else {
            throw KeychainError(
                .invalidInput, "no command is given",
                nextStep: "choose one:\n\n" + (words.isEmpty ? Help.firstScreen : Help.commandList(under: words)))
        }
        return .print(Help.overview(under: words))
    }

    /// `lineLength` counts the arguments of the whole command line, which ends as `arguments` does.
    private init(_ command: Command, arguments: [String], lineLength: Int) throws {
        self.command = command
        var rest = arguments[...]
        while let argument = rest.popFirst() {
            if argument == "--" {
                operands += rest
                break
            } else if argument.hasPrefix("-"), argument != "-" {
                try take(option: argument, at: lineLength - rest.count, from: &rest)
                if has(.help) { return }
            } else if command.runsAnotherProgram {
                operands = [argument] + rest
                break
            } else {
                operands.append(argument)
            }
        }
        // A stray operand is not repeated, since it may be a secret that was meant as a value.
        guard command.operandCounts.contains(operands.count) else {
            throw usageError(
                operands.count < command.operandCounts.lowerBound
                    ? "\(command.operands[operands.count]) is missing" : "there are too many arguments")
        }
        for choices in command.needs {
            let chosen = choices.filter(has)
            guard let first = chosen.first else {
                throw usageError("\(choices.map { "--\($0.name)" }.joined(separator: " or ")) is missing")
            }
            for other in chosen.dropFirst() { try refuseTogether(first, other) }
        }
    }

    subscript(option: Option) -> String? { given.first { $0.name == option.name }?.value }

    /// Every value of an option that repeats.
    func all(_ option: Option) -> [String] { given.filter { $0.name == option.name }.map(\.value) }

    /// Each use of any of `options`, for a command in which their order matters.
    func inOrder(_ options: [Option]) -> [(option: Option, value: String)] {
        given.compactMap { name, value in options.first { $0.name == name }.map { ($0, value) } }
    }

    func has(_ option: Option) -> Bool { self[option] != nil }

    func operand(_ position: Int) -> String? { operands.dropFirst(position).first }

    func required(_ option: Option) throws -> String {
        guard let value = self[option] else { throw usageError("--\(option.name) is missing") }
        return value
    }

    func number<Number: FixedWidthInteger>(_ option: Option, in range: ClosedRange<Number>) throws -> Number? {
        try self[option].map { text in
            guard let number = Number(text), range.contains(number) else {
                throw usageError("--\(option.name) takes a number from \(range.lowerBound) to \(range.upperBound)")
            }
            return number
        }
    }

    /// A number with a unit. Without one it is seconds.
    func duration(_ option: Option) throws -> Duration? {
        try self[option].map { text in
            let units: [Substring: Int] = ["": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800]
            let digits = text.prefix(while: \.isNumber)
            guard let count = UInt32(digits), let unit = units[text[digits.endIndex...]] else {
                throw usageError("--\(option.name) takes a whole number and s, m, h, d or w, such as 15m")
            }
            return .seconds(Int(count) * unit)
        }
    }

    func confirm(_ question: String, because risk: String? = nil) throws {
        guard !has(.yes) else { return }
        guard let terminal = Terminal() else {
            throw usageError("\(risk ?? "this cannot be undone"), and there is no terminal to ask on; add --yes")
        }
        guard try terminal.confirm((risk.map { "\($0)\n" } ?? "") + question) else {
            throw KeychainError(.promptCancelled, "nothing was changed", nextStep: "answer y to go ahead")
        }
    }

    func refuseTogether(_ first: Option, _ second: Option) throws {
        if has(first), has(second) { throw usageError("--\(first.name) and --\(second.name) cannot be used together") }
    }

    func usageError(_ reason: String) -> KeychainError {
        let example = command.examplesWith.first { has($0.option) }?.example ?? command.example
        return KeychainError(
            .invalidInput, reason, nextStep: "see `keyhold \(command.name) --help`; for example: \(example)")
    }

    private mutating func take(option argument: String, at position: Int, from rest: inout ArraySlice<String>) throws {
        let (spelling, attached) = Self.split(option: argument)
        guard let option = (command.options + Option.common).first(where: { $0.spellings.contains(spelling) }) else {
            try Self.refuseSecret(spelling)
            let near = Suggestions.options(near: spelling, among: (command.options + Option.common).map(\.name))
            guard let question = Suggestions.question(near) else {
                throw usageError(Self.unknownOption(spelling, at: position))
            }
            throw KeychainError(.invalidInput, "the option \(spelling.quoted) is unknown", nextStep: question)
        }
        guard option.repeats || !has(option) else { throw usageError("--\(option.name) is given twice") }
        guard option.value != nil else {
            guard attached == nil else { throw usageError("--\(option.name) takes no value") }
            return given.append((option.name, ""))
        }
        guard let value = attached ?? rest.popFirst() else {
            throw usageError("--\(option.name) needs a value")
        }
        guard option.choices.isEmpty || option.choices.contains(value.lowercased()) else {
            throw KeychainError(
                .invalidInput, "\(value.quoted) is not a value of --\(option.name)",
                nextStep: "choose one of \(option.choices.joined(separator: ", "))")
        }
        given.append((option.name, option.choices.isEmpty ? value : value.lowercased()))
    }

    /// Takes `--name=value` apart. `-oFILE` is not taken for `-o FILE`, or `-out FILE` would write a file named `ut`.
    static func split(option argument: String) -> (spelling: String, value: String?) {
        // By bytes, since a value that starts with a combining mark would make one character with the sign.
        guard let sign = argument.utf8.firstIndex(of: UInt8(ascii: "=")) else { return (argument, nil) }
        return (
            String(decoding: argument.utf8[..<sign], as: UTF8.self),
            String(decoding: argument.utf8[sign...].dropFirst(), as: UTF8.self)
        )
    }

    private static func refuseSecret(_ spelling: String) throws {
        guard ["--pin", "--new-pin", "--so-pin", "--passphrase"].contains(spelling) else { return }
        throw KeychainError(
            .invalidInput, "secrets are never taken as arguments, which other users can see",
            nextStep: "use \(spelling)-file")
    }

    /// A word that is nothing like one of ours may be a secret in the wrong place, so only its position is told.
    private static func unknownOption(_ spelling: String, at position: Int) -> String {
        isOfAnyCommand(spelling)
            ? "the option \(spelling.quoted) is unknown" : "argument \(position) is an unknown option"
    }

    private static func isOfAnyCommand(_ spelling: String) -> Bool {
        Command.all.contains { $0.options.contains { $0.spellings.contains(spelling) } }
    }

    /// For an option before the command's name that not every command takes.
    private static func misplacedOption(_ spelling: String, at position: Int) -> KeychainError {
        guard !isOfAnyCommand(spelling) else {
            return KeychainError(
                .invalidInput, "the option \(spelling.quoted) is not one that every command takes",
                nextStep: "put it after the command's name, or see `keyhold --help`")
        }
        let near = Suggestions.options(near: spelling, among: Option.common.map(\.name) + ["version"])
        return KeychainError(
            .invalidInput,
            near.isEmpty ? unknownOption(spelling, at: position) : "the option \(spelling.quoted) is unknown",
            nextStep: Suggestions.question(near) ?? "see `keyhold --help`")
    }

    private static func unknownCommand(_ word: String, in group: [String], before next: String?, at position: Int)
        -> KeychainError
    {
        let near = word == "version" ? ["--version"] : Suggestions.commands(near: word, in: group, before: next)
        guard let question = Suggestions.question(near.map { "keyhold \($0)" }) else {
            return KeychainError(
                .invalidInput, "argument \(position) is not a command",
                nextStep: group.isEmpty ? "see `keyhold --help`" : "choose one:\n\n" + Help.commandList(under: group))
        }
        return KeychainError(
            .invalidInput, "\((group + [word]).joined(separator: " ").quoted) is not a command", nextStep: question)
    }
}
