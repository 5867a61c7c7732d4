import Keyhold

extension Option {
    fileprivate static let recoveryFile: Option = Option(
        "recovery-file", "FILE", help: "Open the store with the recovery code in this file, not --passphrase-file")
    fileprivate static let ask: Option = Option(
        "ask", "SECRET", choices: ["recovery-code", "passphrase"],
        help: "Open the store with a secret typed at a prompt")
    fileprivate static let withToken: Option = Option(
        "with-token", help: "Seal the private SoftHSM token in it too, so that a restore brings back its keys")
    fileprivate static let withoutToken: Option = Option(
        "without-token", help: "Make a new token although the backup holds one, as when its PIN is forgotten")
    fileprivate static let inPlace: Option = Option(
        "in-place", help: "Mend this home's lost or damaged store, and keep its token and the damaged file")
    fileprivate static let renewedRecoveryFile: Option = Option(
        "new-recovery-file", "FILE",
        help: "With --in-place and a backup from before a rekey, write the new recovery code to this new file")
}

extension Command {
    private static let recoveryOptions: [Option] = [.recoveryFile, .ask] + TokenChoice.options

    static let backup: Command = Command(
        name: "backup", summary: "Write an encrypted copy of the store to a new file", operands: ["FILE"],
        options: [.withToken], example: "keyhold backup keyhold-$(date +%F).backup --with-token"
    ) { invocation in
        let path = invocation.operands[0]
        guard path != "-" else { throw invocation.usageError("a backup goes to a file, not to standard output") }
        try FileSystem.requireUnused(path)
        let keychain = try KeychainAccess(invocation).openWhole()
        let hasToken = invocation.has(.withToken)
        let stranded = try keychain.backup(to: path, includingToken: hasToken, progress: ProgressLine.showing("copied"))
        try invocation.report.done(
            "wrote the backup \(path.quoted)"
                + (hasToken ? "; restoring its token takes a recovery code and the PIN as they are now" : ""),
            ["file": JSON(path), "withToken": .bool(hasToken), "stranded": JSON(stranded)])
        let wrapped = Set(
            try keychain.attributes(of: .privateKeys.location(.wrapped).includingRetired().isSynchronizable(nil)).map(
                \.persistentReference))
        invocation.report.name(
            stranded.filter { !wrapped.contains($0.persistentReference) },
            as: "the backup has only the attributes and public keys of these")
        invocation.report.name(
            stranded.filter { wrapped.contains($0.persistentReference) },
            as: "the backup has these wrapped keys, which work only with this token")
        let lacksWrappingKey = try !hasToken && !invocation.has(.json) && TokenAdministration.hasWrappingKey(keychain)
        if lacksWrappingKey {
            Report.note(
                "the backup lacks the token's wrapping key, which every wrapped key needs, stored here or kept by a program"
            )
        }
        if !hasToken, !invocation.has(.json), lacksWrappingKey || stranded.contains(where: { $0.reason == .tokenKey }),
            try Settings(in: Home(keychain.home)).hasPrivateToken
        {
            Report.note("--with-token would keep the token's keys in it too")
        }
        if try keychain.slots().count == 1 {
            Report.note(
                "warning: only one slot opens this backup; run `keyhold slot add recovery-code`, and back up again")
        }
    }

    static let restore: Command = Command(
        name: "restore", summary: "Make a new keychain from a backup, or mend this one's store", operands: ["FILE"],
        options: recoveryOptions + [.store, .withoutToken, .inPlace, .renewedRecoveryFile, .yes],
        example: "keyhold restore keyhold.backup --recovery-file recovery.txt",
        examplesWith: [(.inPlace, "keyhold restore keyhold.backup --in-place")]
    ) { invocation in
        guard !invocation.has(.inPlace) else { return try invocation.restoreInPlace() }
        guard !invocation.has(.renewedRecoveryFile) else {
            throw invocation.usageError("--new-recovery-file is for --in-place")
        }
        try HomeBuilder(Home(invocation[.home])).requireUnused(toRestore: true)
        var choice = try TokenChoice(invocation)
        choice.setup.restoresToken = !invocation.has(.withoutToken)
        let recovery = try choice.during {
            try Keychain.restore(
                from: invocation.operands[0], using: invocation.recoveryCredential(), home: invocation[.home],
                setup: choice.setup, pin: choice.pin, options: choice.options,
                progress: ProgressLine.showing("restored"))
        }
        try invocation.report(
            recovery, on: choice, as: "restored the keychain\(recovery.hasTokenFromBackup ? " and its token keys" : "")"
        )
    }

    static let recover: Command = Command(
        name: "recover", summary: "Move the keychain to another token, when its own is lost or its PIN forgotten",
        options: recoveryOptions,
        example: "keyhold recover --recovery-file recovery.txt"
    ) { invocation in
        let choice = try TokenChoice(invocation)
        let home = try Home(invocation[.home])
        let hasLostSettings = (try? Settings(in: home)) == nil
        let hasOnlyLostSettings = hasLostSettings && !home.privateTokenNames().isEmpty
        let recovery = try choice.during {
            try Keychain.recover(
                using: invocation.recoveryCredential(isOptional: hasOnlyLostSettings), home: invocation[.home],
                setup: choice.setup, pin: choice.pin,
                options: choice.options)
        }
        try invocation.report(recovery, on: choice, as: "recovered the keychain")
        guard !invocation.has(.json) else { return }
        guard hasLostSettings else {
            guard let path = recovery.formerSettingsPath else { return }
            return Report.note(
                "should the former token turn up, copying \(path.quoted) to settings.json returns to it; if it was stolen, run `keyhold rekey`"
            )
        }
        Report.note(
            "if store.db is an older copy or a backup, its recovery codes work again and newer ones do not; then run `keyhold rekey`"
        )
        if hasOnlyLostSettings, recovery.strandedItems.contains(where: { $0.reason == .tokenKey }) {
            Report.note("if the PIN was only mistyped, move settings.json aside, and recover again with the right one")
        }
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

    fileprivate func restoreInPlace() throws {
        for option in TokenChoice.options + [.store, .withoutToken] { try refuseTogether(.inPlace, option) }
        let access = try KeychainAccess(self)
        let delivery = try RecoveryCodeDelivery(self, to: .renewedRecoveryFile, replacesOtherCodes: true)
        // Where the keychain itself has a passphrase, that is what --passphrase-file holds.
        let usesPassphrase = (try? Settings(in: Home(self[.home])))?.usesPassphrase == true
        let isGiven = has(.recoveryFile) || has(.ask) || (has(.passphraseFile) && !usesPassphrase)
        let mending = try delivery.during {
            try Keychain.restoreInPlace(
                from: operands[0], using: isGiven ? recoveryCredential() : nil, home: self[.home], pin: access.pin,
                options: access.options,
                confirm: { risk in
                    try confirm("Restore it all the same?", because: risk.description)
                    return true
                }, deliverRecoveryCode: { try delivery.deliver($0) }, progress: ProgressLine.showing("checked"))
        }
        let members: [(name: String, value: JSON)] = [
            ("home", JSON(mending.keychain.home)), ("stranded", JSON(mending.strandedItems)),
            ("formerStore", JSON(mending.formerStore)), ("formerSettings", JSON(mending.formerSettingsPath)),
            ("slotsFromBackup", .bool(mending.hasSlotsOfBackup)),
            ("onlyInFormerStore", .list(mending.itemsOnlyInFormerStore.map { ["item": JSON($0.description)] })),
            ("unlistedKeys", .list(mending.unlistedKeys.map { ["label": JSON($0.label), "uri": JSON($0.uri)] })),
        ]
        try report.done(
            "restored the store of \(mending.keychain.home.quoted)"
                + (mending.formerStore.map { ", and kept the former one as \($0.quoted)" } ?? ""),
            .object(members + delivery.json))
        report.name(
            mending.strandedItems,
            as:
                "these are listed again, but cannot be used here; if the backup was made --with-token, keep it, since restoring it into another home brings back the token's keys"
        )
        report.name(
            mending.itemsOnlyInFormerStore.map { "the \($0)" }, as: "only the former store has these as they were last")
        report.name(
            mending.unlistedKeys.map { "\($0.label.quoted): \($0.uri)" },
            as:
                "the token also has these keys, which `keyhold key adopt NAME URI` lists again, or `keyhold key rotate NAME --to URI` if it is a newer version"
        )
        if mending.hasSlotsOfBackup, !report.isJSON {
            Report.note(
                "the ways into the store are those of the backup, so add again any recovery code, passphrase or spare token that is newer; `keyhold slot list` shows them"
            )
        }
        delivery.remind()
    }

    fileprivate func report(_ recovery: Keychain.Recovery, on choice: TokenChoice, as action: String) throws {
        let members = [
            ("stranded", JSON(recovery.strandedItems)), ("formerSettings", JSON(recovery.formerSettingsPath)),
        ]
        try choice.report(recovery.keychain, as: action, adding: members, to: report)
        report.name(recovery.strandedItems, as: "these could not come along; their attributes and public keys are kept")
    }
}

extension Report {
    fileprivate func name(_ items: [StrandedItem], as heading: String) {
        name(items.map { "the \($0) (\($0.reason))" }, as: heading)
    }

    fileprivate func name(_ lines: [String], as heading: String) {
        guard !isJSON, !lines.isEmpty else { return }
        Self.note("\(heading):" + lines.map { "\n  \($0)" }.joined())
    }
}

extension JSON {
    fileprivate init(_ items: [StrandedItem]) {
        self = .list(items.map { ["item": JSON($0.description), "reason": JSON($0.reason.description)] })
    }
}
