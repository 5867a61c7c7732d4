import KeyholdBase

@testable import KeyholdCLI

extension FuzzTarget {
    /// The input is the arguments, with a zero byte between them. No command is ever run.
    static let commandLine: FuzzTarget = FuzzTarget(name: "command-line", seeds: commandSeeds) { input in
        let arguments = input.split(separator: 0, omittingEmptySubsequences: false).map { Bytes($0).text }
        guard let request = try accepted({ try Invocation.parse(arguments) }) else { return false }
        guard case .run(let invocation) = request else { return true }
        let options = invocation.command.options + Option.common
        let given = options.flatMap { option in
            invocation[option].map { ["--\(option.name)"] + (option.value == nil ? [] : [$0]) } ?? []
        }
        // As a word of its own, a value such as --help is a request for help.
        guard
            case .run(let again) = try Invocation.parse(invocation.command.words + given + ["--"] + invocation.operands)
        else { return true }
        try check(
            again.operands == invocation.operands && options.allSatisfy { again[$0] == invocation[$0] },
            "a command line means the same in its plainest spelling")
        return true
    }

    private static func commandSeeds() -> [Bytes] {
        let lines = Command.all.map { command in
            let alternatives = command.needs.flatMap { $0.dropFirst() }
            return command.words + command.operands
                + command.options.filter { !alternatives.contains($0) }.map {
                    "--\($0.name)" + ($0.value == nil ? "" : "=\($0.choices.first ?? "x")")
                }
        }
        let others = [["--version"], ["help", "key"], ["--home", "a", "sign", "-k", "b", "-o", "c", "--", "-d"]]
        return (lines + others).map { $0.joined(separator: "\0").bytes }
    }
}
