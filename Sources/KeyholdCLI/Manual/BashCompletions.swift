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

        # Sets `text` to a word without its quoting, and `quote` to the quote that is still open. It expands nothing.
        _keyhold_unquote() {
            local i letter
            text='' quote=''
            for ((i = 0; i < ${#1}; i++)); do
                letter=${1:i:1}
                if [[ $letter == "$quote" ]]; then
                    quote=''
                elif [[ ! $quote && $letter == [\'\"] ]]; then
                    quote=$letter
                elif [[ $letter == \\ && (! $quote || ($quote == \" && ${1:i+1:1} == [\$\`\"\\])) ]]; then
                    i=$((i + 1))
                    text+=${1:i:1}
                else
                    text+=$letter
                fi
            done
        }

        # Offers names from the keychain. It takes their kind, the end of the last word that bash will replace, and
        # the words. Bash puts a reply on the line as it is, so each is quoted here.
        _keyhold_stored() {
            local kind=$1 end=$2 last=${!#} typed=() option='' text quote word name
            [[ $last == *"$end" ]] || return 0
            for word in "${@:3}"; do
                _keyhold_unquote "$word"
                typed+=("$text")
            done
            word=$text
            [[ $word != --*=* ]] || option=${word%%=*}=
            _keyhold_unquote "${last%"$end"}"
            while IFS= read -r name; do
                name=$option$name
                [[ $name == "$word"* ]] || continue
                name=${name:${#text}}
                case $quote in
                \') [[ $name != *\'* ]] || continue ;;
                \") [[ $name != *[\$\`\"\\!]* ]] || continue ;;
                *) [[ ! $name ]] || printf -v name %q "$name" ;;
                esac
                COMPREPLY+=("$name")
            done < <(command keyhold \#(StoredNames.flag) "$kind" "${typed[@]}" < /dev/null 2> /dev/null)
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
            stored-*) _keyhold_stored "${kind#stored-}" "$2" "${words[@]:1}" ;;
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
        let operands = command.operands.map { code(for: ValueKind($0, of: command)) }.joined(separator: " ")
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
        case .stored(let names): "stored-\(names.rawValue)"
        case .oneOf(let words): Shell.bash.literal((["one-of"] + words).joined(separator: " "))
        }
    }
}
