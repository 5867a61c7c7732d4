/// keyhold(1), in the man(7) macros.
enum ManualPage {
    private static let conventions: [String] = [
        """
        A keychain is one token and one store. Keys that are made on the token never leave it. Exportable keys,
        passwords and certificates are kept encrypted in the store. Unless another token is named, init makes a private
        SoftHSM token, which is software and only as strong as its PIN.
        """,
        Help.pinSources + " It is never an argument. With no source and no terminal, a command fails at once.",
        """
        A key is named as NAME, as NAME@VERSION, or by a pkcs11: URI, which needs no keychain. A missing FILE, or -, is
        standard input. Data goes to standard output, and messages to standard error.
        """,
    ]

    private static let variables: KeyValuePairs<String, String> = [
        "KEYHOLD_HOME": "The keychain's directory, unless --home is given.",
        "XDG_DATA_HOME": "Without either, the keychain is the directory keyhold in this one.",
        "KEYHOLD_PIN": "The PIN, unless --pin-file or --pin-command is given.",
        "KEYHOLD_PIN_FILE": "A file that holds the PIN, unless KEYHOLD_PIN is set.",
        "KEYHOLD_PIN_VERBATIM": "If 1, send a PIN as it is, even if it looks like text in the wrong encoding.",
        "KEYHOLD_DAEMON": "The socket of the daemon to use, in place of a home and a PIN; or none, to use no daemon.",
        "KEYHOLD_PINENTRY":
            "The program that asks for a PIN where there is no terminal. The daemon's default is pinentry.",
        "XDG_RUNTIME_DIR": "Where your personal daemon listens.",
        "CREDENTIALS_DIRECTORY": "Where systemd puts the credential keyhold-pin.",
        "KEYHOLD_TRUST_HOME": "If 1, accept a keychain that another user owns or can write, as on a container volume.",
        "KEYHOLD_SOFTHSM_MODULE": "The path of libsofthsm2.so, if it is in an unusual place.",
        "KEYHOLD_YUBIKEY_MODULE, KEYHOLD_TPM_MODULE": "The modules that --token yubikey and --token tpm use.",
        "KEYHOLD_PKCS11_MODULE": "Set by env to the path of the module through which other programs use the keys.",
        "KEYHOLD_PKCS11_DEBUG": "If 1, that module prints the cause of each failure.",
        "SOFTHSM2_CONF": "The configuration of SoftHSM tokens other than a keychain's private one.",
        "TMPDIR": "Where throw-away tokens are made.",
        "KEYHOLD_TOKEN_URI, KEYHOLD_TOKEN_LABEL, PKCS11_MODULE_PATH":
            "Set by token temp for its command, along with KEYHOLD_HOME, KEYHOLD_PIN and SOFTHSM2_CONF.",
    ]

    private static let files: KeyValuePairs<String, String> = [
        "~/.local/share/keyhold": "The default keychain. It keeps working when it is moved, and holds the following.",
        "settings.json": "Which token and which store to trust. It names a module to load, and holds no secret.",
        "store.db": "The encrypted store, unless that is in PostgreSQL.",
        "grants.json": "What other users may do through the daemon.",
        "softhsm/": "The private SoftHSM token, if there is one.",
    ]

    private static let firstSteps: String = """
        keyhold init
        keyhold key create release
        keyhold sign --key release app.tar -o app.tar.sig
        keyhold key public release -o release.pem
        openssl dgst -sha256 -verify release.pem -signature app.tar.sig app.tar
        """

    static var text: String {
        #"""
        .TH KEYHOLD 1 "" "Keyhold \#(Help.version)" "User Commands"
        .\" A name or a path that is hyphenated cannot be searched for or copied.
        .nr HY 0
        .nh
        .ds AD l
        .ad l
        .SH NAME
        keyhold \- keep keys and secrets behind a PKCS#11 token
        .SH SYNOPSIS
        \fBkeyhold\fR \fICOMMAND\fR [\fIOPTIONS\fR]
        .br
        \fBkeyhold\fR \fB\-\-help\fR | \fBhelp all\fR | \fB\-\-version\fR
        .SH DESCRIPTION
        \#(([Help.purpose] + conventions).map(escaped).joined(separator: "\n.PP\n"))
        .SH OPTIONS
        Every command takes these, before or after its name.
        \#(Option.common.map(entry).joined(separator: "\n"))
        .SH COMMANDS
        \#(Command.all.map(section).joined(separator: "\n"))
        .SH "EXIT STATUS"
        \#(Help.exitCodes.enumerated().map { entry("\($0)", $1) }.joined(separator: "\n"))
        .PP
        A command that runs another program ends with the status of that program.
        .SH ENVIRONMENT
        \#(variables.map { entry($0, $1) }.joined(separator: "\n"))
        .SH FILES
        \#(files.map { entry($0, $1) }.joined(separator: "\n"))
        .SH EXAMPLES
        Make a keychain and a key, sign a file, and have OpenSSL check the signature:
        \#(example(firstSteps))
        .SH "SEE ALSO"
        .BR openssl (1),
        .BR p11\-kit (8),
        .BR softhsm2\-util (1),
        .BR ssh\-keygen (1)

        """#
    }

    /// `text` as roff that prints it unchanged. Left alone, these characters may come out as typographers' look-alikes,
    /// which a shell does not understand (groff_man_style(7), "Portability").
    static func escaped(_ text: String) -> String {
        let names: [Unicode.Scalar: String] = [
            "\\": #"\e"#, "-": #"\-"#, "'": #"\(aq"#, "\"": #"\(dq"#, "`": #"\(ga"#, "~": #"\(ti"#, "^": #"\(ha"#,
        ]
        return text.split(separator: "\n").map { line in
            // A line that starts with a dot would be a request.
            (line.hasPrefix(".") ? #"\&"# : "") + line.unicodeScalars.map { names[$0] ?? String($0) }.joined()
        }.joined(separator: "\n")
    }

    private static func section(for command: Command) -> String {
        let head = [
            ".SS \"\(escaped(command.name))\"", bold(Help.usage(of: command)), ".PP", escaped(command.summary + "."),
        ]
        return
            (head + command.options.map(entry) + [".PP", "Example:", example(command.examples.joined(separator: "\n"))])
            .joined(separator: "\n")
    }

    private static func entry(for option: Option) -> String {
        let value = option.value.map { #" \fI\#(escaped($0))\fR"# } ?? ""
        return ".TP\n\(option.spellings.map(bold).joined(separator: ", "))\(value)\n\(escaped(option.explanation))"
    }

    private static func entry(_ term: String, _ meaning: String) -> String { ".TP\n\(bold(term))\n\(escaped(meaning))" }

    private static func example(_ lines: String) -> String { ".RS 4\n.EX\n\(escaped(lines))\n.EE\n.RE" }

    private static func bold(_ text: String) -> String { #"\fB\#(escaped(text))\fR"# }
}
