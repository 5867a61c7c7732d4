import KeyholdFormats

/// What a shell can offer for an operand or an option's value.
enum ValueKind {
    case text
    case file
    case directory
    /// Another program, and then its arguments.
    case program
    case oneOf([String])
    case stored(StoredNames)

    init(_ operand: String, of command: Command) {
        switch operand.filter({ !"[].".contains($0) }) {
        case "NAME" where ["key create", "key import", "key adopt"].contains(command.name): self = .text
        case "NAME": self = .stored(command.words.first == "secret" ? .secrets : .keys)
        default: self.init(operand)
        }
    }

    /// Goes by what help calls the value, such as `DIR` or `[CLAIMS-FILE]`.
    private init(_ placeholder: String) {
        switch placeholder.filter({ !"[].".contains($0) }) {
        case "DIR": self = .directory
        case "PATH", "REQUEST", "SOCKET": self = .file
        case let name where name.hasSuffix("FILE"): self = .file
        case "COMMAND": self = .program
        case "SHELL": self = .oneOf(Shell.allCases.map(\.rawValue))
        case "KIND": self = .oneOf(["recovery-code", "passphrase", "token"])
        default: self = .text
        }
    }

    /// `nil` for a switch.
    init?(_ option: Option) {
        guard let placeholder = option.value else { return nil }
        switch placeholder {
        case _ where !option.choices.isEmpty: self = .oneOf(option.choices)
        // These are not its `choices`, since they would swamp the help, and other spellings are taken too.
        case _ where option == .algorithm:
            self = .oneOf(WebTokenAlgorithm.all.map(\.description) + KeyAlgorithm.allCases.map(\.name))
        case "NAME" where option.name == "key": self = .stored(.keys)
        case "NAME" where option.name == "name": self = .stored(.secrets)
        case "URL" where option.name == "url": self = .stored(.urls)
        case "SERVICE": self = .stored(.services)
        case "VAR=NAME": self = .stored(.variables)
        // As an option's value, a certificate may be a file, and a command is a single word for the shell to run.
        case "CERT": self = .file
        case "COMMAND": self = .text
        default: self.init(placeholder)
        }
    }

    var words: [String] { if case .oneOf(let words) = self { words } else { [] } }
}
