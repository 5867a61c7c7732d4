/// The script for fish 3.
enum FishCompletions {
    static var script: String {
        #"""
        # Completions for keyhold \#(Help.version), from `keyhold completions fish`.

        # Prints the words of the command or group that has been typed, and then its operands, a line each.
        function __keyhold_read
            set -l groups \#(CommandGroup.all.map { Shell.fish.literal($0.name) }.joined(separator: " "))
            set -l name ''
            set -l operands
            set -l is_value false
            set -l has_options true
            for word in (commandline -opc)[2..]
                if $is_value
                    set is_value false
                else if $has_options; and test "$word" = --
                    set has_options false
                else if $has_options; and string match -qr -- '^-.' $word
                    contains -- $word (__keyhold_options_with_values $name); and set is_value true
                else if contains -- $name $groups
                    set name (string trim -- "$name $word")
                else
                    set -a operands $word
                    contains -- $name \#(programRunners); and set has_options false
                end
            end
            printf '%s\n' $name $operands
        end

        function __keyhold_options_with_values
            printf '%s\n' \#(withValues(Option.common))
            switch $argv[1]
        \#(Command.all.compactMap(branch).joined(separator: "\n"))
            end
        end

        # Whether this command or group has been typed, with a number of operands that passes the rest as a test.
        function __keyhold_at
            set -l typed (__keyhold_read)
            test "$typed[1]" = "$argv[1]"; or return
            not set -q argv[2]; or test (count $typed[2..]) $argv[2..]
        end

        function __keyhold_other_program
            set -l line (string escape -- (__keyhold_read)[2..]) (commandline -ct)
            complete --do-complete "$line"
        end

        # Prints names of one kind from the keychain, which fish quotes.
        function __keyhold_stored
            set -l last (commandline -ct)
            command -q keyhold; or return
            command keyhold \#(StoredNames.flag) $argv[1] (commandline -opc)[2..] "$last" </dev/null 2>/dev/null
        end

        complete -c keyhold -f
        \#(rules.map { "complete -c keyhold \($0)" }.joined(separator: "\n"))

        """#
    }

    private static var programRunners: String {
        Command.all.filter(\.runsAnotherProgram).map { Shell.fish.literal($0.name) }.joined(separator: " ")
    }

    private static var rules: [String] {
        let members = CommandGroup.all.flatMap { group in
            group.members.map { "\(condition(group.name)) -a \($0.word) -d \(Shell.fish.literal($0.summary))" }
        }
        return Option.common.map(rule) + members + Command.all.flatMap(rules)
    }

    private static func rules(for command: Command) -> [String] {
        let operands: [String] = command.operands.enumerated().compactMap { position, operand in
            let test = " \(operand.contains("...") ? "-ge" : "-eq") \(position)"
            return offer(ValueKind(operand, of: command)).map { "\(condition(command.name, test)) \($0)" }
        }
        return command.options.map { "\(condition(command.name)) \(rule(for: $0))" } + operands
    }

    private static func rule(for option: Option) -> String {
        let value = ValueKind(option).map { kind in offer(kind).map { " -r \($0)" } ?? " -x" } ?? ""
        return
            "-l \(option.name)\(option.letter.map { " -s \($0)" } ?? "")\(value) -d \(Shell.fish.literal(option.help))"
    }

    private static func offer(_ kind: ValueKind) -> String? {
        switch kind {
        case .text: nil
        case .file: "-F"
        case .directory: "-f -a '(__fish_complete_directories)'"
        case .program: "-f -a '(__keyhold_other_program)'"
        case .stored(let names): "-f -a '(__keyhold_stored \(names.rawValue))'"
        case .oneOf(let words): "-f -a \(Shell.fish.literal(words.joined(separator: " ")))"
        }
    }

    private static func condition(_ name: String, _ test: String = "") -> String {
        "-n \(Shell.fish.literal("__keyhold_at \"\(name)\"\(test)"))"
    }

    private static func branch(for command: Command) -> String? {
        let options = withValues(command.options)
        guard !options.isEmpty else { return nil }
        return "        case \(Shell.fish.literal(command.name))\n            printf '%s\\n' \(options)"
    }

    private static func withValues(_ options: [Option]) -> String {
        options.filter { $0.value != nil }.flatMap(\.spellings).joined(separator: " ")
    }
}
