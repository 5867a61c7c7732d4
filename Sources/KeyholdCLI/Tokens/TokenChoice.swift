import Glibc
import Keyhold

extension Option {
    static let token: Option = Option("token", "URI", help: "The token: yubikey, tpm, or a pkcs11: URI")
    static let slot: Option = Option(
        "piv-slot", "SLOT", help: "On a YubiKey, the empty PIV slot to use, such as 9c (default: a retired one)"
    ).asMaintenance
    static let unlockKey: Option = Option(
        "unlock-key", "URI", help: "Unlock the store with this HMAC or RSA key, where the token cannot make one")
    static let newToken: Option = Option(
        "new-token", help: "First initialize a blank token under the URI's label, or on the tpm; needs its SO PIN")
    static let stretchPIN: Option = Option(
        "stretch-pin", help: "Derive the private token's PIN with scrypt, so that each guess at it costs 128 MiB")
    fileprivate static let usePassphrase: Option = Option(
        "use-passphrase", help: "Unlock the store with a passphrase, where the token can hold no unlock key")
    fileprivate static let generatePIN: Option = Option(
        "generate-pin", "FILE", help: "Give the new token a random 128-bit PIN, and write it to this new file")
}

/// The token that `init`, `restore` or `recover` puts a keychain on, with its PIN.
struct TokenChoice {
    static let options: [Option] = [.token, .generatePIN, .stretchPIN, .unlockKey, .usePassphrase, .newToken, .slot]

    var setup: Keychain.Setup
    let options: Keychain.Options
    /// A new token's PIN is chosen only when it is needed, so that an earlier failure leaves no PIN file behind.
    let pin: PINSource
    private let isPrivate: Bool
    private let pinPath: String?
    private let pinVariable: String?
    private let chosenPIN: Monitor<Secret?> = Monitor(nil)

    init(_ invocation: Invocation) throws {
        setup = try invocation.tokenSetup()
        setup.usesPassphrase = invocation.has(.usePassphrase)
        setup.stretchesPIN = invocation.has(.stretchPIN)
        isPrivate = try TokenAdministration.makesPrivateToken(setup)
        let access = try KeychainAccess(invocation)
        options = access.options
        let pinPath = invocation[.generatePIN]
        if let pinPath {
            guard isPrivate || setup.initializesToken else {
                throw invocation.usageError("--generate-pin is for a new token only")
            }
            try invocation.refuseTogether(.generatePIN, .pinFile)
            try invocation.refuseTogether(.generatePIN, .pinCommand)
            try FileSystem.requireUnused(pinPath)
            try Home(invocation[.home]).requireForeign(pinPath)
        }
        self.pinPath = pinPath
        pinVariable = pinPath == nil ? invocation.pinVariable : nil
        setup.restoredTokenPIN =
            pinPath == nil
            ? access.pin
            : .callback { throw KeychainError(.missingPIN, "--generate-pin is for a new token only", nextStep: "") }
        let choosing = PINSource.callback { [chosenPIN, supplied = access.pin] in
            let pin = try Self.choosePIN(savingTo: pinPath, supplied: supplied)
            chosenPIN.withLock { $0 = pin }
            return pin
        }
        pin = isPrivate || pinPath != nil ? choosing : access.pin
    }

    /// Runs the work that makes the token. A generated PIN's file stays if that fails, since a token may have the PIN.
    func during<Result>(_ work: () throws -> Result) throws -> Result {
        do {
            return try work()
        } catch let error as KeychainError {
            guard let pinPath, chosenPIN.withLock({ $0 != nil }) else { throw error }
            throw error.advising("the PIN was written to \(pinPath.quoted), so give that as --pin-file next time")
        }
    }

    /// Reports the keychain that was made, and what its token does not protect against.
    func report(
        _ keychain: Keychain, as action: String, adding members: [(name: String, value: JSON)], to report: Report
    ) throws {
        let token = try TokenAdministration.summary(of: keychain)
        try report.done(
            "\(action) in \(keychain.home.quoted) on the token \(token.label.quoted)",
            .object(
                [("home", JSON(keychain.home)), ("token", JSON(token)), ("privateToken", .bool(isPrivate))] + members))
        if token.profile.isSoftware {
            Report.note(
                "this token is software, not hardware protection: whoever copies its files and learns or guesses the PIN has its keys"
            )
        }
        try Report.warnOfTwins(in: keychain.home)
        guard let pin = chosenPIN.withLock({ $0 }) else { return }
        // A person expects to be asked, and may have set the variable for another keychain.
        if let pinVariable, isatty(STDERR_FILENO) == 1 {
            Report.note("its PIN is the one that \(pinVariable) supplies; `keyhold token change-pin` sets another")
        }
        if try TokenAdministration.isPINStretched(of: keychain) {
            guard pin.count < 12 else { return }
            Report.note(
                "warning: the PIN is short even for a stretched one, since a guess against a copy takes under a second; `keyhold token change-pin` sets a longer one"
            )
        } else if pin.count < 20 {
            let remedy =
                isPrivate
                ? "`keyhold token change-pin --stretch-pin` sets a longer one, and makes each guess hundreds of times dearer"
                : "`keyhold token change-pin` sets a longer one"
            Report.note("warning: the PIN is short, and a guess against a copy takes about 2 ms; \(remedy)")
        }
    }

    private static func choosePIN(savingTo path: String?, supplied: PINSource) throws -> Secret {
        let generated = Secret(try Randomness.bytes(count: 16).hex)
        if let path {
            // The PIN is on the disk before any token depends on it.
            try FileSystem.makeDirectory(FileSystem.parent(of: path))
            try FileSystem.create(path, with: Secret(joining: [generated, "\n"]))
            return generated
        }
        let request = SecretRequest.newPIN(uri: nil)
        guard try supplied.unattendedSecret(for: request) == nil, let terminal = Terminal() else {
            return try supplied.secret(for: request)
        }
        let typed = try terminal.inOneTurn {
            let typed = try terminal.askSecret("PIN for the new token (or Enter for a generated 128-bit one): ")
            guard try typed.isEmpty || typed == terminal.askSecret("Type it again: ") else {
                throw KeychainError(.invalidInput, "the two entries differ", nextStep: "try again")
            }
            return typed
        }
        guard typed.isEmpty else { return typed }
        try terminal.say(
            "Your PIN is \(generated.revealString() ?? "")\nSave it now. It is not shown again, and nothing opens the token without it.\n"
        )
        return generated
    }
}

extension Invocation {
    func tokenSetup() throws -> Keychain.Setup {
        var setup = Keychain.Setup(
            token: try self[.token].map { has(.newToken) ? $0 : try tokens.namingModule(in: $0) })
        setup.unlockKey = try self[.unlockKey].map { has(.token) ? $0 : try tokens.namingModule(in: $0) }
        setup.initializesToken = has(.newToken)
        setup.store = self[.store]
        setup.pivSlot = try pivSlot()
        return setup
    }
}

extension Report {
    static func warnOfTwins(in home: String) throws {
        guard try Settings(in: Home(home)).mayHaveTwins else { return }
        note(
            "warning: the store can be shared, but this token cannot: a token key works only in the copy of the home that made it, so give every machine the same token, or make shared keys --exportable"
        )
    }
}
