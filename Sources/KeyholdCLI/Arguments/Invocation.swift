import Keyhold

/// A command line that fits its command.
struct Invocation {
    let command: Command
    private(set) var operands: [String] = []
    private var values: [String: String] = [:]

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
                leading.append(argument)
                if Option.common.contains(where: { "--\($0.name)" == argument && $0.value != nil }),
                    let value = rest.popFirst()
                {
                    leading.append(value)
                }
            } else {
                words.append(argument)
                guard Command.all.contains(where: { $0.words.starts(with: words) }) else { throw unknownCommand(words) }
                guard let command = Command.all.first(where: { $0.words == words }) else { continue }
                if wantsHelp || rest.prefix(while: { $0 != "--" }).contains(where: ["--help", "-h"].contains) {
                    return .print(Help.text(for: command))
                }
                return .run(try Invocation(command, arguments: leading + rest))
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
    }

    subscript(option: Option) -> String? { values[option.name] }

    func has(_ option: Option) -> Bool { values[option.name] != nil }

    func operand(_ position: Int) -> String? { operands.dropFirst(position).first }

    func required(_ option: Option) throws -> String {
        guard let value = self[option] else { throw usageError("--\(option.name) is missing") }
        return value
    }

    func refuseTogether(_ first: Option, _ second: Option) throws {
        if has(first), has(second) { throw usageError("--\(first.name) and --\(second.name) cannot be used together") }
    }

    func usageError(_ reason: String) -> KeychainError {
        KeychainError(
            .invalidInput, reason, nextStep: "usage: \(Help.usage(of: command)); see `keyhold \(command.name) --help`")
    }

    private mutating func take(option argument: String, from rest: inout ArraySlice<String>) throws {
        let parts = argument.split(separator: "=", maxSplits: 1, omittingEmptySubsequences: false).map(String.init)
        let spelling = parts[0]
        guard
            let option = (command.options + Option.common).first(where: {
                "--\($0.name)" == spelling || $0.letter.map { "-\($0)" } == spelling
            })
        else {
            guard ["--pin", "--so-pin", "--passphrase"].contains(spelling) else {
                throw usageError("the option \(spelling.quoted) is unknown")
            }
            throw KeychainError(
                .invalidInput, "secrets are never taken as arguments, which other users can see",
                nextStep: "use \(spelling)-file")
        }
        guard !has(option) else { throw usageError("--\(option.name) is given twice") }
        guard option.value != nil else {
            guard parts.count == 1 else { throw usageError("--\(option.name) takes no value") }
            return values[option.name] = ""
        }
        guard let value = parts.count == 2 ? parts[1] : rest.popFirst() else {
            throw usageError("--\(option.name) needs a value")
        }
        guard option.choices.isEmpty || option.choices.contains(value.lowercased()) else {
            throw KeychainError(
                .invalidInput, "\(value.quoted) is not a value of --\(option.name)",
                nextStep: "choose one of \(option.choices.joined(separator: ", "))")
        }
        values[option.name] = option.choices.isEmpty ? value : value.lowercased()
    }

    private static func unknownCommand(_ words: [String]) -> KeychainError {
        KeychainError(
            .invalidInput, "\(words.joined(separator: " ").quoted) is not a command",
            nextStep: "choose one:\n\n" + Help.commandList(under: words.dropLast()))
    }
}
