import Keyhold
import KeyholdPKCS11

extension Option {
    static let token: Option = Option("token", "URI", help: "The token, as a pkcs11: URI")
    static let slot: Option = Option(
        "slot", "SLOT", help: "On a YubiKey, the empty PIV slot to use, such as 9c (default: a retired one)")
    fileprivate static let unlockKey: Option = Option(
        "unlock-key", "URI", help: "Unlock the store with this HMAC or RSA key, where the token cannot make one")
    fileprivate static let usePassphrase: Option = Option(
        "use-passphrase", help: "Unlock the store with a passphrase, where the token can hold no unlock key")
    fileprivate static let newToken: Option = Option(
        "new-token", help: "First initialize a blank token under the URI's label; needs its SO PIN")
    fileprivate static let generatePIN: Option = Option(
        "generate-pin", "FILE", help: "Give the new token a random 128-bit PIN, and write it to this new file")
}

extension Command {
    static let initialize: Command = Command(
        name: "init", summary: "Make a keychain, by default on a SoftHSM token of its own",
        options: [.token, .generatePIN, .unlockKey, .usePassphrase, .newToken, .slot],
        example: "keyhold init --generate-pin ~/keyhold.pin"
    ) { invocation in
        var setup = Keychain.Setup(token: invocation[.token])
        setup.unlockKey = invocation[.unlockKey]
        setup.usesPassphrase = invocation.has(.usePassphrase)
        setup.initializesToken = invocation.has(.newToken)
        setup.pivSlot = try invocation.pivSlot()
        let (options, suppliedPIN) = try invocation.access()
        let home = try Home(invocation[.home])
        try KeychainCreation.check(home: home, setup: setup)
        let isPrivate = setup.token == nil && setup.unlockKey == nil
        guard isPrivate || setup.initializesToken || !invocation.has(.generatePIN) else {
            throw invocation.usageError("--generate-pin is for a new token only")
        }
        let newPIN =
            try isPrivate || invocation.has(.generatePIN) ? chooseNewPIN(invocation, supplied: suppliedPIN) : nil
        let keychain = try Keychain.create(
            home: home.path, setup: setup, pin: newPIN.map(PINSource.value) ?? suppliedPIN, options: options)
        let token = try keychain.core.token.info
        try invocation.report.done(
            "made a keychain in \(home.path.quoted) on the token \(token.label.quoted)",
            ["home": JSON(home.path), "token": JSON(token), "privateToken": .bool(isPrivate)])
        if token.profile.isSoftware {
            Report.note(
                "this token is software, not hardware protection: whoever copies its files and learns or guesses the PIN has its keys"
            )
        }
        if isPrivate, let newPIN, newPIN.count < 20 {
            Report.note(
                "warning: the PIN is short, and a guess against a copy takes about 2 ms; `keyhold token change-pin` sets a longer one"
            )
        }
    }
}

private func chooseNewPIN(_ invocation: Invocation, supplied: PINSource) throws -> Secret {
    let generated = Secret(try Randomness.bytes(count: 16).hex)
    if let path = invocation[.generatePIN] {
        try invocation.refuseTogether(.generatePIN, .pinFile)
        try invocation.refuseTogether(.generatePIN, .pinCommand)
        guard !FileSystem.exists(path) else {
            throw KeychainError(
                .duplicateItem, "\(path.quoted) exists, and may hold another token's PIN",
                nextStep: "name a new file, or use this one with --pin-file")
        }
        // The PIN is on the disk before any token depends on it.
        try FileSystem.makeDirectory(FileSystem.parent(of: path))
        try FileSystem.replace(path, with: Secret(joining: [generated, "\n"]))
        return generated
    }
    let request = SecretRequest.newPIN(uri: nil)
    guard try supplied.unattendedSecret(for: request) == nil, let terminal = Terminal() else {
        return try supplied.secret(for: request)
    }
    let typed = try terminal.askSecret("PIN for the new token (or Enter for a generated 128-bit one): ")
    guard typed.isEmpty else {
        guard try typed == terminal.askSecret("Type it again: ") else {
            throw KeychainError(.invalidInput, "the two entries differ", nextStep: "try again")
        }
        return typed
    }
    try terminal.say(
        "Your PIN is \(generated.revealString() ?? "")\nSave it now. It is not shown again, and nothing opens the token without it.\n"
    )
    return generated
}

extension Invocation {
    func pivSlot() throws -> UInt8? {
        try self[.slot].map { text in
            guard let slot = UInt8(text, radix: 16) else { throw usageError("--slot takes two hex digits, such as 9c") }
            return slot
        }
    }
}
