/// One command. Parsing, help, completions and the manual page all come from these descriptions.
struct Command: Sendable {
    /// The words after `keyhold`, such as `key create`.
    let name: String
    let summary: String
    /// As help shows them: `NAME` is required, `[FILE]` optional, and one with `...` may repeat.
    var operands: [String] = []
    var options: [Option] = []
    /// Sets of `options`, from each of which exactly one must be given.
    var needs: [[Option]] = []
    /// Set on an everyday command that no daemon does.
    var isMaintenance: Bool = false
    let example: String
    /// Examples for options that change how the rest of the command line looks.
    var examplesWith: [(option: Option, example: String)] = []
    let run: @Sendable (Invocation) throws -> Void

    static let all: [Command] = [
        .initialize,
        .keyCreate, .keyList, .keyShow, .keyPublic, .keyImport, .keyExport, .keyAdopt, .keyAttest, .keyRotate,
        .keyDelete,
        .sign, .verify, .encrypt, .decrypt, .ageIdentity, .agePlugin,
        .secretSet, .secretGenerate, .secretGet, .secretList, .secretRename, .secretImport, .secretExport,
        .secretDelete, .exec,
        .certRequest, .certSelfSign, .certIssue, .certRenew, .certRevoke, .certCRL,
        .certImport, .certList, .certShow, .certExport, .certDelete,
        .jwtSign, .jwtVerify, .jwtKeySet, .sshAgent, .sshAdd, .sshList, .sshRemove, .sshSign, .sshCertify, .sshGitSetup,
        .pgpPublic, .pgpSign, .cosign,
        .credentialGit, .credentialDocker,
        .unlock, .lock, .status, .env, .daemon, .grantAdd, .grantList, .grantRemove,
        .tokenList, .tokenShow, .tokenTest, .tokenChangePIN, .tokenClearFailures, .tokenTemp,
        .slotList, .slotAdd, .slotRemove, .backup, .restore, .recover, .rekey, .doctor, .storeMove,
        .logEnable, .logDisable, .logShow,
        .completions, .manual,
    ]

    /// The names under which other programs look for a helper. The packages link each to this program.
    static let byProgramName: [String: Command] = [
        "git-credential-keyhold": .credentialGit, "docker-credential-keyhold": .credentialDocker,
        "age-plugin-keyhold": .agePlugin,
        "sigstore-kms-keyhold": .cosign,
    ]

    var words: [String] { name.split(separator: " ").map(String.init) }

    var examples: [String] { [example] + examplesWith.map(\.example) }

    /// Whether the operands are another program's command line, whose options are not ours.
    var runsAnotherProgram: Bool { operands.last == "COMMAND..." }

    /// Whether the last operand may be given many times.
    var repeatsLastOperand: Bool { operands.last?.contains("...") == true }

    var operandCounts: ClosedRange<Int> {
        operands.count { !$0.hasPrefix("[") }...(repeatsLastOperand ? .max : operands.count)
    }
}

struct Option: Hashable, Sendable {
    let name: String
    /// What help calls the value. A switch has none.
    let value: String?
    let help: String
    var letter: Character?
    var choices: [String] = []
    private(set) var repeats: Bool = false
    private(set) var isMaintenance: Bool = false

    init(_ name: String, _ value: String? = nil, letter: Character? = nil, choices: [String] = [], help: String) {
        self.name = name
        self.value = value
        self.letter = letter
        self.choices = choices
        self.help = help
    }

    /// The same option, which may be given many times.
    var repeating: Option {
        var option = self
        option.repeats = true
        return option
    }

    /// The same option, which asks for something that no daemon does.
    var asMaintenance: Option {
        var option = self
        option.isMaintenance = true
        return option
    }

    /// As help shows it, such as `--home DIR`.
    var synopsis: String { "--\(name)" + (value.map { " \($0)" } ?? "") }

    /// The ways to write it, such as `-o` and `--output`.
    var spellings: [String] { (letter.map { ["-\($0)"] } ?? []) + ["--\(name)"] }

    /// Its help, with what else a user must know to give it.
    var explanation: String {
        help + (repeats ? " (may be repeated)" : "") + (choices.isEmpty ? "" : ": \(choices.joined(separator: ", "))")
    }

    static let home: Option = Option(
        "home", "DIR", help: "The keychain's directory (default: $KEYHOLD_HOME, or ~/.local/share/keyhold)")
    static let pinFile: Option = Option("pin-file", "FILE", help: "Read the PIN from a file")
    static let pinCommand: Option = Option("pin-command", "COMMAND", help: "Read the PIN from a shell command's output")
    static let soPINFile: Option = Option(
        "so-pin-file", "FILE", help: "Read the management key or security officer's PIN from a file")
    static let passphraseFile: Option = Option(
        "passphrase-file", "FILE", help: "Read the passphrase of the keychain or of a key file from a file")
    static let group: Option = Option("group", "GROUP", help: "Work in this access group (default: default)")
    static let json: Option = Option("json", help: "Report in JSON")
    static let help: Option = Option("help", letter: "h", help: "Show help")

    /// The options that every command takes, before or after its name.
    static let common: [Option] = [.home, .pinFile, .pinCommand, .soPINFile, .passphraseFile, .group, .json, .help]

    static let output: Option = Option(
        "output", "FILE", letter: "o", help: "Write to this file, which is replaced only on success")
    static let yes: Option = Option("yes", letter: "y", help: "Do not ask for confirmation")
    static let label: Option = Option("label", "TEXT", help: "The label, a name for people to read")
    static let filePassphraseFile: Option = Option(
        "file-passphrase-file", "FILE", help: "The key file's passphrase, where --passphrase-file is the keychain's")
}
