/// The script for zsh, to be sourced or kept in `fpath` as `_keyhold`.
enum ZshCompletions {
    static var script: String {
        #"""
        #compdef keyhold
        # Completions for keyhold \#(Help.version), from `keyhold completions zsh`.

        # Completes what follows the words of a command or a group.
        _keyhold_after() {
            local curcontext=$curcontext state state_descr line
            local -A opt_args
            local -a members own common=(
                \#(Option.common.flatMap(specifications).joined(separator: "\n        "))
            )
            case $1 in
        \#((CommandGroup.all.map(branch) + Command.all.map(branch)).joined(separator: "\n"))
            *) return 1 ;;
            esac
            if (( ! $#members )); then
                _arguments -S : $common $own
                return
            fi
            _arguments -C : $common '(-): :->member' '(-)*:: :->rest' && return
            case $state in
            member) _describe -t commands command members ;;
            rest) _keyhold_after "${1:+$1 }$words[1]" ;;
            *) return 1 ;;
            esac
        }

        # Offers names of one kind from the keychain, which compadd quotes.
        _keyhold_stored() {
            local -a names expl
            names=(${(f)"$(command keyhold \#(StoredNames.flag) $1 "${_keyhold_typed[@]}" < /dev/null 2> /dev/null)"})
            _wanted names expl name compadd -a names
        }

        _keyhold() {
            local -a _keyhold_typed=("${(@Q)words[2,CURRENT]}")
            _keyhold_after ''
        }

        if [[ $funcstack[1] == _keyhold ]]; then _keyhold; else compdef _keyhold keyhold; fi

        """#
    }

    private static func branch(for group: CommandGroup) -> String {
        branch(group.name, setting: "members", to: group.members.map { Shell.zsh.literal("\($0.word):\($0.summary)") })
    }

    private static func branch(for command: Command) -> String {
        let operands = command.operands.map { operand in
            let start = "\(operand.contains("...") ? "*" : ""):\(operand):"
            return switch ValueKind(operand, of: command) {
            case .program: "(-)*:::program:\(action(for: .program))"
            // Free text would take in an option that is half typed.
            case .text: start + "_guard '^-*' '\(operand)'"
            case let kind: start + action(for: kind)
            }
        }
        return branch(
            command.name, setting: "own", to: command.options.flatMap(specifications) + operands.map(Shell.zsh.literal))
    }

    private static func branch(_ name: String, setting array: String, to items: [String]) -> String {
        "    \(Shell.zsh.literal(name))) \(array)=(\(items.map { "\n        \($0)" }.joined())) ;;"
    }

    /// One for each spelling, in the language of `_arguments` (zshcompsys(1)).
    private static func specifications(of option: Option) -> [String] {
        let rule = option.repeats ? "*" : "(\(option.spellings.joined(separator: " ")))"
        let value = ValueKind(option).map { ":\(option.value ?? ""):\(action(for: $0))" } ?? ""
        return option.spellings.map { spelling in
            let sign = option.value != nil && spelling.hasPrefix("--") ? "=" : ""
            return Shell.zsh.literal("\(rule)\(spelling)\(sign)[\(option.help.escaping(#"\[]:"#))]\(value)")
        }
    }

    private static func action(for kind: ValueKind) -> String {
        switch kind {
        case .text: " "
        case .file: "_files"
        case .directory: "_path_files -/"
        case .program: " _normal"
        case .stored(let names): " _keyhold_stored \(names.rawValue)"
        case .oneOf(let words): "(\(words.joined(separator: " ")))"
        }
    }
}
