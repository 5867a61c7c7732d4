import Keyhold

extension Option {
    static let store: Option = Option(
        "store", "URL", help: "Keep the store in PostgreSQL, as postgresql://user@host/database")
}

extension Command {
    static let initialize: Command = Command(
        name: "init", summary: "Make a keychain, by default on a SoftHSM token of its own",
        options: TokenChoice.options + [.store, .newRecoveryFile],
        example: "keyhold init --generate-pin ~/keyhold.pin --recovery-file /media/stick/recovery.txt"
    ) { invocation in
        try HomeBuilder(Home(invocation[.home])).requireUnused()
        var choice = try TokenChoice(invocation)
        let delivery = try RecoveryCodeDelivery(invocation)
        choice.setup.deliverRecoveryCode = delivery.deliver
        let keychain = try delivery.during {
            try choice.during {
                try Keychain.create(
                    home: invocation[.home], setup: choice.setup, pin: choice.pin, options: choice.options)
            }
        }
        try choice.report(keychain, as: "made a keychain", adding: delivery.json, to: invocation.report)
        delivery.remind()
    }

    static let storeMove: Command = Command(
        name: "store move", summary: "Move the store to a postgresql:// URL, or back to \"sqlite\" in the home",
        operands: ["URL"],
        example: "keyhold store move postgresql://keyhold@db.example.com/keys"
    ) { invocation in
        let keychain = try KeychainAccess(invocation).openWhole()
        try keychain.moveStore(to: invocation.operands[0], progress: ProgressLine.showing("moved and checked"))
        try invocation.report.done(
            "moved the store, and checked it there; any other machine now needs this home's settings.json",
            ["home": JSON(keychain.home), "store": JSON(invocation.operands[0])])
        try Report.warnOfTwins(in: keychain.home)
    }
}
