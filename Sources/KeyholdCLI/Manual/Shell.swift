/// A shell that can complete our command lines.
///
/// Its script holds the whole table of commands. It runs `keyhold` only for ``StoredNames``, and never evaluates those.
enum Shell: String, CaseIterable {
    case bash
    case zsh
    case fish

    var completionScript: String {
        switch self {
        case .bash: BashCompletions.script
        case .zsh: ZshCompletions.script
        case .fish: FishCompletions.script
        }
    }

    /// `text` as one word, with nothing in it expanded.
    func literal(_ text: String) -> String {
        switch self {
        case .bash, .zsh: "'\(text.replacing("'", with: #"'\''"#))'"
        case .fish: "'\(text.escaping(#"\'"#))'"
        }
    }
}

extension String {
    /// With a backslash before each of `characters`.
    func escaping(_ characters: String) -> String { map { characters.contains($0) ? "\\\($0)" : "\($0)" }.joined() }
}
