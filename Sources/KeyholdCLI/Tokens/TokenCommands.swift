import Keyhold

extension Option {
    fileprivate static let newPINFile: Option = Option("new-pin-file", "FILE", help: "Read the new PIN from a file")
    fileprivate static let withSecretService: Option = Option(
        "secret-service", help: "Bring a private session bus too, with a daemon as its keyring")
}

extension Command {
    static let tokenList: Command = Command(
        name: "token list",
        summary: "List the keychain's token and those of p11-kit's modules, or those that a URI matches",
        operands: ["[URI]"],
        options: [.token], example: "keyhold token list 'pkcs11:?module-name=opensc-pkcs11'"
    ) { invocation in
        let tokens = try invocation.namedToken().list(note: Report.note)
        try invocation.report.list(
            tokens.map(JSON.init), columns: ["label", "model", "protection", "uri"],
            ifEmpty: "no initialized token is present")
    }

    static let tokenShow: Command = Command(
        name: "token show",
        summary: "Describe the keychain's token, or another, and list its private and wrapping keys",
        operands: ["[URI]"], options: [.token],
        example: "keyhold token show"
    ) { invocation in
        let access = try KeychainAccess(invocation)
        let shown = try invocation.namedToken().show(pin: access.pin, options: access.options)
        let keys: [JSON] = try shown.keys.map { key in
            [
                "label": JSON(key.label), "id": JSON(key.id.hex), "type": JSON(key.publicKey?.type.name),
                "sensitive": .bool(key.isSensitive), "extractable": .bool(key.isExtractable),
                "reserved": .bool(key.isReserved), "fingerprint": JSON(try key.publicKey?.fingerprint),
                "uri": JSON(key.uri),
            ]
        }
        guard case .object(var members) = JSON(shown.token) else { return }
        if let path = shown.configurationPath { members.append(("configuration", JSON(path))) }
        if let isStretched = shown.isPINStretched { members.append(("pinStretched", .bool(isStretched))) }
        try invocation.report.details(.object(members + [("keys", .list(keys))]), omitting: ["keys"])
        guard !invocation.has(.json) else { return }
        try Report.print("\n")
        try invocation.report.list(
            keys, columns: ["label", "id", "type", "extractable", "reserved", "uri"],
            ifEmpty: "the token holds no private keys")
    }

    static let tokenChangePIN: Command = Command(
        name: "token change-pin", summary: "Change the token's PIN", operands: ["[URI]"],
        options: [.token, .newPINFile, .stretchPIN],
        example: "keyhold token change-pin --pin-file old.pin --new-pin-file new.pin"
    ) { invocation in
        let access = try KeychainAccess(invocation)
        let (token, isStretched) = try invocation.namedToken().changePIN(
            from: access.pin, to: invocation[.newPINFile].map(PINSource.file) ?? .prompt,
            stretching: invocation.has(.stretchPIN), options: access.options)
        do {
            try invocation.report.done(
                "changed the PIN of the token \(token.label.quoted)\(isStretched ? ", and stretched it" : "")",
                JSON(token))
        } catch let error as KeychainError {
            throw error.concerning("the PIN has been changed").recoded(as: error.code, nextStep: "use the new PIN")
        }
        DaemonChoice.noteChangedPIN(for: invocation)
        guard invocation.has(.stretchPIN), !invocation.has(.json) else { return }
        Report.note(
            "a copy of the token from before it was stretched is as easy to guess at as ever, and opens later copies too; make a new backup --with-token, and then destroy the older ones and any copies of the home"
        )
    }

    static let tokenClearFailures: Command = Command(
        name: "token clear-failures", summary: "Allow unattended logins again after rejected PINs", operands: ["[URI]"],
        options: [.token],
        example: "keyhold token clear-failures"
    ) { invocation in
        let cleared = try invocation.namedToken().clearFailures()
        try invocation.report.done(
            "forgot \(cleared) rejected PIN\(cleared == 1 ? "" : "s"); the token's own count is reset only by the right PIN",
            ["cleared": .number(cleared)])
    }

    static let tokenTest: Command = Command(
        name: "token test", summary: "Try what a token can do, without harming it, and print a report fit to share",
        operands: ["[URI]"], options: [.token, .yes],
        example: "keyhold token test --token yubikey --so-pin-file management.key"
    ) { invocation in
        let access = try KeychainAccess(invocation)
        try invocation.namedToken().survey(pin: access.pin, options: access.options) { info in
            guard !info.pin.isOnFinalTry else {
                throw KeychainError(
                    .pinLocked, "one more wrong PIN would lock the token, so it is not tested",
                    nextStep: "first run `keyhold token show '\(info.uri)'` on a terminal, and type the PIN")
            }
            let remark =
                info.profile.leavesFillers ? " It will keep a filler in one empty slot, which Keyhold uses again." : ""
            try invocation.confirm(
                "This makes a few keys on \(info.label.quoted) and removes them again. It touches no other key.\(remark)\nGo ahead?"
            )
        } progress: { subject in
            ProgressLine.show("tried \(subject)")
        } report: { token, findings in
            ProgressLine.show(nil)
            try invocation.printReport(on: token, findings)
        }
    }

    static let tokenTemp: Command = Command(
        name: "token temp", summary: "Run a command with a throw-away SoftHSM token and keychain in its environment",
        operands: ["COMMAND..."], options: [.withSecretService],
        example: "keyhold token temp -- pytest"
    ) { invocation in
        let status = try Signals.heldOff {
            let directory = try TemporaryDirectory()
            defer { directory.remove() }
            let pin = try Randomness.bytes(count: 16).hex
            let keychain = try Keychain.create(home: directory.path, pin: .value(Secret(pin)))
            let token = try TokenAdministration.summary(of: keychain)
            keychain.close()
            let environment: [String: String?] = [
                "KEYHOLD_HOME": directory.path, "KEYHOLD_PIN": pin, "KEYHOLD_TOKEN_URI": token.uri,
                "KEYHOLD_TOKEN_LABEL": token.label, "PKCS11_MODULE_PATH": token.module.path,
                "SOFTHSM2_CONF": try TokenAdministration(home: directory.path).softHSMConfigurationPath(),
                "KEYHOLD_DAEMON": DaemonAddress.forbidding,
            ]
            let session =
                try invocation.has(.withSecretService) ? ThrowAwaySession(home: directory.path, pin: Secret(pin)) : nil
            defer { session?.end() }
            return try ChildProcess(
                invocation.operands, environment: environment.merging(session?.environment ?? [:]) { $1 }
            ).waitRelayingSignals()
        }
        if status != 0 { throw ChildStatus(status: status) }
    }
}

extension Invocation {
    var tokens: TokenAdministration { TokenAdministration(home: self[.home]) }

    /// The token that the command line names, or else the keychain's.
    fileprivate func namedToken() throws -> TokenAdministration {
        guard operand(0) == nil || !has(.token) else { throw usageError("the token is named twice") }
        return TokenAdministration(token: operand(0) ?? self[.token], home: self[.home])
    }

    fileprivate func printReport(on token: TokenAdministration.Summary, _ findings: [TokenAdministration.Finding])
        throws
    {
        let checks: [JSON] = findings.map { finding in
            let microseconds = finding.duration.map { Int($0 / .microseconds(1)) }
            return [
                "check": JSON(finding.subject), "result": JSON(finding.outcome),
                "milliseconds": microseconds.map { .numeral("\($0 / 1000).\($0 % 1000 / 100)") } ?? .null,
                "detail": JSON(finding.detail),
            ]
        }
        try report.details(
            [
                "keyhold": JSON(Help.version), "module": JSON(token.module.fileName), "library": JSON(token.library),
                "manufacturer": JSON(token.manufacturer), "model": JSON(token.model), "firmware": JSON(token.firmware),
                "profile": JSON(token.profile.name), "checks": .list(checks),
            ], omitting: ["checks"])
        guard !has(.json) else { return }
        try Report.print("\n")
        try report.list(checks, columns: ["check", "result", "milliseconds", "detail"], ifEmpty: "nothing was tried")
    }
}

extension JSON {
    init(_ token: TokenAdministration.Summary) {
        let pinState =
            !token.pin.isNeeded
            ? "not-checked"
            : token.pin.isLocked
                ? "locked" : token.pin.isOnFinalTry ? "final-try" : token.pin.wasRecentlyWrong ? "recent-failure" : "ok"
        self = [
            "label": JSON(token.label), "manufacturer": JSON(token.manufacturer), "model": JSON(token.model),
            "serial": JSON(token.serial),
            "protection": JSON(token.profile.isSoftware ? "software" : "device"), "profile": JSON(token.profile.name),
            "pin": JSON(pinState), "module": JSON(token.module.path), "uri": JSON(token.uri),
        ]
    }
}
