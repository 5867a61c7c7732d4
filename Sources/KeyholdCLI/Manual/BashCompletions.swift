/// The script for bash 4 or later. It works without the bash-completion package.
enum BashCompletions {
    static var script: String {
        #"""
        # Completions for keyhold \#(Help.version), from `keyhold completions bash`.

        # Sets what may follow the words of a command or a group. Fails if they are neither.
        _keyhold_describe() {
            case $1 in
        \#((CommandGroup.all.map(branch) + Command.all.map(branch)).joined(separator: "\n"))
            *) return 1 ;;
            esac
        }

        _keyhold() {
            local -A options=(\#(entries(Option.common)))
            local words=() operands=() rest=$COMP_LINE next='' command='' kind='' repeats='' ended='' count=0 word i

            # Bash splits words at = and :, of which URIs are full, so join those with no space between them.
            for ((i = 0; i <= COMP_CWORD; i++)); do
                word=${COMP_WORDS[i]}
                if ((i == 0)) || [[ $rest == [[:space:]]* ]]; then words+=("$word"); else words[-1]+=$word; fi
                rest=${rest#*"$word"}
            done

            _keyhold_describe ''
            for word in "${words[@]:1:${#words[@]}-2}"; do
                if [[ $kind ]]; then
                    kind=''
                elif [[ ! $ended && $word == -- ]]; then
                    ended=1
                elif [[ ! $ended && $word == -?* ]]; then
                    kind=${options[$word]-}
                elif [[ $next ]]; then
                    next='' command+=${command:+ }$word
                    _keyhold_describe "$command" || return 0
                elif [[ ${operands[count]-} == program ]]; then
                    compopt -o default
                    return 0
                elif [[ ! $repeats ]] || ((count + 1 < ${#operands[@]})); then
                    count=$((count + 1))
                fi
            done

            word=${words[-1]}
            if [[ $kind ]]; then
                :
            elif [[ ! $ended && $word == -*=* ]]; then
                kind=${options[${word%%=*}]-}
            elif [[ ! $ended && $word == -* ]]; then
                kind="one-of ${!options[*]}"
            elif [[ $next ]]; then
                kind="one-of $next"
            else
                kind=${operands[count]-}
            fi

            case $kind in
            file) compopt -o default ;;
            directory) compopt -o dirnames ;;
            program) compopt -o default && mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
            one-of*) mapfile -t COMPREPLY < <(compgen -W "${kind#one-of}" -- "$2") ;;
            esac
        }

        complete -F _keyhold keyhold

        """#
    }

    private static func branch(for group: CommandGroup) -> String {
        "    \(Shell.bash.literal(group.name))) next=\(Shell.bash.literal(group.nextWords.joined(separator: " "))) ;;"
    }

    private static func branch(for command: Command) -> String {
        let operands = command.operands.map { code(for: ValueKind($0)) }.joined(separator: " ")
        return "    \(Shell.bash.literal(command.name))) options+=(\(entries(command.options))) operands=(\(operands))"
            + (command.repeatsLastOperand ? " repeats=1 ;;" : " ;;")
    }

    private static func entries(_ options: [Option]) -> String {
        options.flatMap { option in option.spellings.map { "[\($0)]=\(code(for: ValueKind(option)))" } }
            .joined(separator: " ")
    }

    private static func code(for kind: ValueKind?) -> String {
        switch kind {
        case nil: "''"
        case .text: "text"
        case .file: "file"
        case .directory: "directory"
        case .program: "program"
        case .oneOf(let words): Shell.bash.literal((["one-of"] + words).joined(separator: " "))
        }
    }
}
