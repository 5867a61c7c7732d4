import Keyhold

/// How a command reaches the keychain: the PIN and the options that its command line gives.
struct KeychainAccess {
    let invocation: Invocation
    private(set) var pin: PINSource
    /// For a daemon, which must not keep the PIN once it is locked.
    let pinReadEachTime: PINSource
    private(set) var options: Keychain.Options = Keychain.Options()
    /// `nil` where none is named.
    var accessGroup: String?

    /// A run of the program is one use, so a PIN that was supplied for it also answers a demand for presence. That is
    /// not so if it `servesOthers`, as an agent does. Then failures are logged too, since its clients learn no reason.
    init(_ invocation: Invocation, servesOthers: Bool = false) throws {
        try invocation.refuseTogether(.pinFile, .pinCommand)
        let source = invocation[.pinFile].map(PINSource.file) ?? invocation[.pinCommand].map(PINSource.command)
        pinReadEachTime = source ?? .automatic
        (self.invocation, pin) = (invocation, pinReadEachTime.remembering())
        accessGroup = invocation[.group]
        options.reconnectTimeout = .seconds(2)
        options.managementKey = invocation[.soPINFile].map(PINSource.file) ?? .automatic
        options.passphrase = invocation[.passphraseFile].map(PINSource.file) ?? .automatic
        let answer = servesOthers ? PINSource.prompt : pin
        options.presencePrompt = { request in
            var question = SecretRequest.presencePIN(tokenLabel: request.tokenLabel)
            question.summary = request.explanation
            if request.needsTouch { Report.note("touch the token") }
            return request.needsPIN ? try answer.secret(for: question) : nil
        }
        guard servesOthers else { return }
        options.onEvent = { event in
            guard event.operation == .sign, let failure = event.failure else { return }
            let advice =
                "; the token was given a wrong PIN, perhaps by another program: run `keyhold token show` with the right one, and restart this program if it has changed"
            Report.note("cannot sign: \(failure)\([.incorrectPIN, .pinLocked].contains(failure) ? advice : "")")
        }
    }

    /// The same access, which turns to `person` where it would ask on the terminal.
    func asking(_ person: any Person) -> KeychainAccess {
        var access = self
        (access.pin, access.options.passphrase) = (pin.asking(person), options.passphrase.asking(person))
        access.options.presencePrompt = { [pin] request in
            let question = SecretRequest.presencePIN(tokenLabel: request.tokenLabel)
            return try (request.needsPIN ? pin.unattendedSecret(for: question) : nil) ?? person.approve(request)
        }
        return access
    }

    /// The keychain, confined to the access group. Listings see every group unless one is named.
    func open(forListing: Bool = false, forKeys: Bool = false) throws -> Keychain {
        let daemon = try daemon()
        WarmUp(opening: daemon == nil ? try? Home(invocation[.home]) : nil, usesKeys: forKeys).start()
        let keychain = try daemon.map(connect) ?? openDirectly(forKeys: forKeys)
        if forListing, accessGroup == nil { return keychain }
        return try keychain.confined(to: [accessGroup ?? Keychain.defaultAccessGroup])
    }

    /// The keychain with all its access groups, for work on the whole store, which no daemon does.
    func openWhole() throws -> Keychain {
        guard !invocation.has(.group) else {
            throw invocation.usageError("this works on every access group, so --group does not apply")
        }
        return try openDirectly()
    }

    /// The daemon that everyday commands go through. A PIN that is supplied goes first, unless only the environment
    /// supplies it and also names a daemon.
    func daemon() throws -> DaemonAddress? {
        guard !invocation.has(.pinFile), !invocation.has(.pinCommand), !DaemonAddress.areForbidden else { return nil }
        let hasPIN = try PINSource.isPINInEnvironment()
        if let named = try DaemonAddress.named(), !(hasPIN && invocation.has(.home)) { return named }
        // A daemon that is named refuses maintenance. Going to the home instead could reach another keychain.
        let command = invocation.command
        let isMaintenance = command.isMaintenance || command.options.contains { $0.isMaintenance && invocation.has($0) }
        return hasPIN || isMaintenance ? nil : try DaemonAddress.serving(Home(invocation[.home]))
    }

    /// No supplied PIN answers for presence here: the daemon has a person asked.
    private func connect(to daemon: DaemonAddress) throws -> Keychain {
        var options = options
        options.presencePrompt = nil
        return try Keychain(at: daemon, options: options)
    }

    private func openDirectly(forKeys: Bool = false) throws -> Keychain {
        var options = options
        options.expectsKeyUse = forKeys
        do {
            return try Keychain.open(home: invocation[.home], pin: pin, options: options)
        } catch let error as KeychainError where error.code == .keychainNotFound {
            // Without this, a daemon's client would be told to make a keychain of their own.
            throw try DaemonAddress.named() == nil || invocation.has(.home) || invocation.has(.pinFile)
                || invocation.has(.pinCommand)
                ? error : KeychainError.maintenance()
        } catch let error as KeychainError where error.code == .missingPIN && DaemonAddress.areForbidden {
            throw error.advising("no daemon is used, since KEYHOLD_DAEMON is none, as `keyhold exec` sets it")
        }
    }

    /// Lists what `items` finds in the keychain. Damaged items are left out, and then the command fails.
    func list(columns: [String], ifEmpty message: String, items: (Keychain) throws -> [JSON]) throws {
        let damage = Monitor<[KeychainError]>([])
        let keychain = try open(forListing: true).skippingDamagedItems { error in
            damage.withLock { $0.append(error) }
        }
        try invocation.report.list(items(keychain), columns: columns, ifEmpty: message)
        if let error = damage.withLock({ $0.first }) { throw error.concerning("the list is incomplete") }
    }
}

extension Invocation {
    /// The variable that supplies the PIN, unless an option goes before it.
    var pinVariable: String? {
        guard !has(.pinFile), !has(.pinCommand) else { return nil }
        return ["KEYHOLD_PIN", "KEYHOLD_PIN_FILE"].first { ProcessEnvironment.secret($0) != nil }
    }
}
