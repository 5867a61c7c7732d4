import KeyholdPKCS11

/// Gives a token a new PIN, and perhaps begins to stretch it.
struct PINChange {
    let token: Token

    var logEntry: LogEntry { LogEntry("change-pin", details: ["token": .text(token.info.label)]) }

    /// A PIN that is stretched stays so.
    func run(to newPIN: PINSource) throws { try token.changePIN(to: newPIN.secret(for: .replacementPIN)) }

    /// The salt comes first, then the settings, and the PIN last. A token with a salt takes a PIN of either form, so
    /// the home opens wherever this is cut short.
    func run(stretching newPIN: PINSource, in home: Home) throws {
        guard let copies = PINSaltCopies(of: token.info, in: home) else { throw KeychainError.cannotStretchPIN }
        let pin = try newPIN.secret(for: .replacementPIN)
        do {
            try home.takingTurn {
                guard token.info.source == (try home.privateToken.source()) else { throw KeychainError.homeHasMovedOn }
                try token.addPINSalt(for: pin)
                try copies.record()
            }
        } catch let error as KeychainError {
            throw error.withUnchangedPIN
        }
        try token.changePIN(to: pin)
    }
}

extension KeychainError {
    fileprivate static var homeHasMovedOn: KeychainError {
        KeychainError(
            .keychainClosed, "the keychain has been recovered onto another token since it was opened",
            nextStep: "open it again, with the PIN that it has now")
    }
}
