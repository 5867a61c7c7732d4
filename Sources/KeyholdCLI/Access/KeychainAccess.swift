import Keyhold

/// How a command reaches the keychain: the PIN and the options that its command line gives.
struct KeychainAccess {
    let invocation: Invocation
    let pin: PINSource
    private(set) var options: Keychain.Options = Keychain.Options()

    /// A run of the program is one use, so a PIN that was supplied for it also answers a demand for presence. That is
    /// not so if it `servesOthers`, as an agent does. Then failures are logged too, since its clients learn no reason.
    init(_ invocation: Invocation, servesOthers: Bool = false) throws {
        try invocation.refuseTogether(.pinFile, .pinCommand)
        let source = invocation[.pinFile].map(PINSource.file) ?? invocation[.pinCommand].map(PINSource.command)
        (self.invocation, pin) = (invocation, (source ?? .automatic).remembering())
        options.reconnectTimeout = .seconds(2)
        options.managementKey = invocation[.soPINFile].map(PINSource.file) ?? .automatic
        options.passphrase = invocation[.passphraseFile].map(PINSource.file) ?? .automatic
        let answer = servesOthers ? PINSource.prompt : pin
        options.presencePrompt = { request in
            if request.needsTouch { Report.note("touch the token") }
            return request.needsPIN ? try answer.secret(for: .presencePIN(tokenLabel: request.tokenLabel)) : nil
        }
        guard servesOthers else { return }
        options.onEvent = { event in
            guard event.operation == .sign, let failure = event.failure else { return }
            let advice =
                "; the token was given a wrong PIN, perhaps by another program: run `keyhold token show` with the right one, and restart this program if it has changed"
            Report.note("cannot sign: \(failure)\([.incorrectPIN, .pinLocked].contains(failure) ? advice : "")")
        }
    }

    /// The keychain, confined to the access group. Listings see every group unless one is named.
    func open(forListing: Bool = false) throws -> Keychain {
        let keychain = try Keychain.open(home: invocation[.home], pin: pin, options: options)
        if forListing, !invocation.has(.group) { return keychain }
        return try keychain.confined(to: [invocation[.group] ?? Keychain.defaultAccessGroup])
    }

    /// The keychain with all its access groups, for work on the whole store.
    func openWhole() throws -> Keychain {
        guard !invocation.has(.group) else {
            throw invocation.usageError("this works on every access group, so --group does not apply")
        }
        return try open(forListing: true)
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
