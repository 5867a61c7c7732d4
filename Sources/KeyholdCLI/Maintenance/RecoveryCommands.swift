import Keyhold

extension Option {
    fileprivate static let recoveryFile: Option = Option(
        "recovery-file", "FILE", help: "Open the store with the recovery code in this file, not --passphrase-file")
    fileprivate static let ask: Option = Option(
        "ask", "SECRET", choices: ["recovery-code", "passphrase"],
        help: "Open the store with a secret typed at a prompt")
}

extension Command {
    private static let recoveryOptions: [Option] = [.recoveryFile, .ask] + TokenChoice.options

    static let backup: Command = Command(
        name: "backup", summary: "Write an encrypted copy of the store to a new file", operands: ["FILE"],
        example: "keyhold backup keyhold-$(date +%F).backup"
    ) { invocation in
        let path = invocation.operands[0]
        guard path != "-" else { throw invocation.usageError("a backup goes to a file, not to standard output") }
        try FileSystem.requireUnused(path)
        let keychain = try KeychainAccess(invocation).openWhole()
        let stranded = try keychain.backup(to: path, progress: ProgressLine.showing("copied"))
        try invocation.report.done("wrote the backup \(path.quoted)", ["file": JSON(path), "stranded": JSON(stranded)])
        invocation.report.name(stranded, as: "the backup has only the attributes and public keys of these")
        if try keychain.slots().count == 1 {
            Report.note(
                "warning: only one slot opens this backup; run `keyhold slot add recovery-code`, and back up again")
        }
    }

    static let restore: Command = Command(
        name: "restore", summary: "Make a new keychain from a backup", operands: ["FILE"],
        options: recoveryOptions + [.store],
        example: "keyhold restore keyhold.backup --recovery-file recovery.txt"
    ) { invocation in
        try HomeBuilder(Home(invocation[.home])).requireUnused()
        let choice = try TokenChoice(invocation)
        let recovery = try Keychain.restore(
            from: invocation.operands[0], using: invocation.recoveryCredential(), home: invocation[.home],
            setup: choice.setup, pin: choice.pin,
            options: choice.options, progress: ProgressLine.showing("restored"))
        try invocation.report(recovery, on: choice, as: "restored the keychain")
    }

    static let recover: Command = Command(
        name: "recover", summary: "Move the keychain to another token, when its own is lost or its PIN forgotten",
        options: recoveryOptions,
        example: "keyhold recover --recovery-file recovery.txt"
    ) { invocation in
        let choice = try TokenChoice(invocation)
        let home = try Home(invocation[.home])
        let hasOnlyLostSettings = (try? Settings(in: home)) == nil && !home.privateTokenNames().isEmpty
        let recovery = try Keychain.recover(
            using: invocation.recoveryCredential(isOptional: hasOnlyLostSettings), home: invocation[.home],
            setup: choice.setup, pin: choice.pin,
            options: choice.options)
        try invocation.report(recovery, on: choice, as: "recovered the keychain")
    }
}

extension RecoveryCode {
    init(contentsOf path: String) throws { self = try Input.parse(path, RecoveryCode.init) }
}

extension Invocation {
    /// `nil` when the token is to open the store itself.
    fileprivate func recoveryCredential(isOptional: Bool = false) throws -> SlotCredential? {
        try refuseTogether(.recoveryFile, .ask)
        if let path = self[.recoveryFile] { return .recoveryCode(try RecoveryCode(contentsOf: path)) }
        if self[.ask] == "passphrase" { return .passphrase(.prompt) }
        if !has(.ask), let path = self[.passphraseFile] { return .passphrase(.file(path)) }
        if !has(.ask), isOptional || has(.token), !has(.newToken) { return nil }
        return .recoveryCode(
            try RecoveryCode(
                SecretRequest(noun: "recovery code", question: "Recovery code", alternatives: "--recovery-file")
                    .askOnTerminal()))
    }

    fileprivate func report(_ recovery: Keychain.Recovery, on choice: TokenChoice, as action: String) throws {
        let members = [
            ("stranded", JSON(recovery.strandedItems)), ("formerSettings", JSON(recovery.formerSettingsPath)),
        ]
        try choice.report(recovery.keychain, as: action, adding: members, to: report)
        report.name(recovery.strandedItems, as: "these could not come along; their attributes and public keys are kept")
        guard let path = recovery.formerSettingsPath, !report.isJSON else { return }
        Report.note(
            "should the former token turn up, copying \(path.quoted) to settings.json returns to it; if it was stolen, run `keyhold rekey`"
        )
    }
}

extension Report {
    fileprivate func name(_ items: [StrandedItem], as heading: String) {
        guard !isJSON, !items.isEmpty else { return }
        Self.note("\(heading):" + items.map { "\n  the \($0) (\($0.reason))" }.joined())
    }
}

extension JSON {
    fileprivate init(_ items: [StrandedItem]) {
        self = .list(items.map { ["item": JSON($0.description), "reason": JSON($0.reason.description)] })
    }
}
