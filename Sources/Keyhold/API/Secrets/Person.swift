/// A way to reach the user other than this process's terminal.
package protocol Person: Sendable {
    func answer(_ request: SecretRequest) throws -> PersonsAnswer
    /// As ``Keychain/Options/presencePrompt`` does.
    func approve(_ request: PresenceRequest) throws -> Secret?
}

package struct PersonsAnswer {
    let secret: Secret
    /// False if it came from a file or a variable, and so may not spend a token's last try.
    let wasTyped: Bool

    package init(secret: Secret, wasTyped: Bool) { (self.secret, self.wasTyped) = (secret, wasTyped) }
}

/// Stands in where no person may be asked. A touch needs no prompt, and so still works.
package struct Nobody: Person {
    package init() {}

    package func answer(_ request: SecretRequest) throws -> PersonsAnswer {
        throw KeychainError(
            request.missingCode, "the daemon was given no \(request.noun)",
            nextStep: "have the daemon's own user do this, who can be asked for it")
    }

    package func approve(_ request: PresenceRequest) throws -> Secret? {
        guard request.needsPIN else { return nil }
        throw KeychainError.needsPresence(
            "only the daemon's own user is asked for the PIN",
            nextStep: "use an item that needs no presence, or only a touch")
    }
}
