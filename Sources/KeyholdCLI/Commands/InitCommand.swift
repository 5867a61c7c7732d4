import Keyhold

extension Command {
    static let initialize: Command = Command(
        name: "init", summary: "Make a keychain, by default on a SoftHSM token of its own",
        options: TokenChoice.options + [.newRecoveryFile],
        example: "keyhold init --generate-pin ~/keyhold.pin --recovery-file /media/stick/recovery.txt"
    ) { invocation in
        try Home(invocation[.home]).requireUnused()
        var choice = try TokenChoice(invocation)
        let delivery = try RecoveryCodeDelivery(invocation)
        choice.setup.deliverRecoveryCode = delivery.deliver
        let keychain = try delivery.during {
            try Keychain.create(home: invocation[.home], setup: choice.setup, pin: choice.pin, options: choice.options)
        }
        try choice.report(keychain, as: "made a keychain", adding: delivery.json, to: invocation.report)
        delivery.remind()
    }
}
