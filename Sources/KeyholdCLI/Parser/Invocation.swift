import Keyhold

/// A command line that fits its command.
struct Invocation {
    let command: Command
    private(set) var operands: [String] = []
    private var values: [String: [String]] = [:]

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
            if ["--help", "-h"].contains(argument) || (argument == "help" && words.isEmpty) {
                wantsHelp = true
            } else if argument.hasPrefix("-") {
                let (spelling, attached) = split(option: argument)
                guard let option = Option.common.first(where: { $0.spellings.contains(spelling) }) else {
                    try refuseSecret(spelling)
                    throw KeychainError(
                        .invalidInput, "the option \(spelling.quoted) is not one that every command takes",
                        nextStep: "put it after the command's name, or see `keyhold --help`")
                }
                leading.append(argument)
                if option.value != nil, attached == nil, let value = rest.popFirst() { leading.append(value) }
            } else {
                words.append(argument)
                guard Command.all.contains(where: { $0.words.starts(with: words) }) else { throw unknownCommand(words) }
                guard let command = Command.all.first(where: { $0.words == words }) else { continue }
                guard !wantsHelp else { return .print(Help.text(for: command)) }
                let invocation = try Invocation(command, arguments: leading + rest)
                return invocation.has(.help) ? .print(Help.text(for: command)) : .run(invocation)
            }
        }
        guard wantsHelp else {
            throw KeychainError(
                .invalidInput, "no command is given", nextStep: "choose one:\n\n" + Help.commandList(under: words))
        }
        return .print(Help.overview(under: words))
    }

    private init(_ command: Command, arguments: [String]) throws {
        self.command = command
        var rest = arguments[...]
        while let argument = rest.popFirst() {
            if argument == "--" {
                operands += rest
                break
            } else if argument.hasPrefix("-"), argument != "-" {
                try take(option: argument, from: &rest)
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
            let given = choices.filter(has)
            guard let first = given.first else {
                throw usageError("\(choices.map { "--\($0.name)" }.joined(separator: " or ")) is missing")
            }
            for other in given.dropFirst() { try refuseTogether(first, other) }
        }
    }

    subscript(option: Option) -> String? { values[option.name]?.first }

    /// Every value of an option that repeats.
    func all(_ option: Option) -> [String] { values[option.name] ?? [] }

    func has(_ option: Option) -> Bool { values[option.name] != nil }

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
        KeychainError(
            .invalidInput, reason, nextStep: "see `keyhold \(command.name) --help`; for example: \(command.example)")
    }

    private mutating func take(option argument: String, from rest: inout ArraySlice<String>) throws {
        let (spelling, attached) = Self.split(option: argument)
        guard let option = (command.options + Option.common).first(where: { $0.spellings.contains(spelling) }) else {
            try Self.refuseSecret(spelling)
            throw usageError("the option \(spelling.quoted) is unknown")
        }
        guard option.repeats || !has(option) else { throw usageError("--\(option.name) is given twice") }
        guard option.value != nil else {
            guard attached == nil else { throw usageError("--\(option.name) takes no value") }
            return values[option.name] = [""]
        }
        guard let value = attached ?? rest.popFirst() else {
            throw usageError("--\(option.name) needs a value")
        }
        guard option.choices.isEmpty || option.choices.contains(value.lowercased()) else {
            throw KeychainError(
                .invalidInput, "\(value.quoted) is not a value of --\(option.name)",
                nextStep: "choose one of \(option.choices.joined(separator: ", "))")
        }
        values[option.name, default: []].append(option.choices.isEmpty ? value : value.lowercased())
    }

    /// Takes `--name=value` apart. `-oFILE` is not taken for `-o FILE`, or `-out FILE` would write a file named `ut`.
    private static func split(option argument: String) -> (spelling: String, value: String?) {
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

    private static func unknownCommand(_ words: [String]) -> KeychainError {
        KeychainError(
            .invalidInput, "\(words.joined(separator: " ").quoted) is not a command",
            nextStep: "choose one:\n\n" + Help.commandList(under: words.dropLast()))
    }
}
