import KeyholdPKCS11

/// A secret that a person or a ``PINSource`` is asked for.
package struct SecretRequest: Sendable {
    let noun: String
    let question: String
    /// The options that supply it where there is no terminal.
    let alternatives: String
    var credentialName: String?
    var missingCode: KeychainError.Code = .authenticationFailed
    var uri: TokenURI?
    /// Asked twice, since a slip of the finger would lock its owner out.
    var isNew: Bool = false

    package init(noun: String, question: String, alternatives: String, isNew: Bool = false) {
        self.noun = noun
        self.question = question
        self.alternatives = alternatives
        self.isNew = isNew
    }

    var isPIN: Bool { credentialName == "keyhold-pin" }

    package static func pin(for token: TokenInfo, uri: TokenURI?) -> SecretRequest {
        let warning = token.isOnFinalTry ? " (LAST TRY: a wrong PIN locks it)" : ""
        return pin(asking: "PIN for token \(token.label.quoted)\(warning)", uri: uri, isNew: false)
    }

    package static func presencePIN(tokenLabel: String) -> SecretRequest {
        pin(asking: "PIN for token \(tokenLabel.quoted), to allow this use", uri: nil, isNew: false)
    }

    package static func newPIN(uri: TokenURI?) -> SecretRequest {
        pin(asking: "PIN for the new token", uri: uri, isNew: true)
    }

    /// No variable or credential supplies this one: they hold the PIN that it replaces.
    package static var replacementPIN: SecretRequest {
        var request = SecretRequest(noun: "new PIN", question: "New PIN", alternatives: "--new-pin-file", isNew: true)
        request.missingCode = .missingPIN
        return request
    }

    package static var managementKey: SecretRequest {
        var request = SecretRequest(
            noun: "management key or security officer's PIN", question: "Management key or SO PIN",
            alternatives: "--so-pin-file")
        request.credentialName = "keyhold-so-pin"
        request.missingCode = .missingPIN
        return request
    }

    static var keychainPassphrase: SecretRequest { passphrase(isNew: false) }

    static var newPassphrase: SecretRequest { passphrase(isNew: true) }

    private static func passphrase(isNew: Bool) -> SecretRequest {
        var request = SecretRequest(
            noun: "passphrase", question: "Passphrase for the keychain", alternatives: "--passphrase-file", isNew: isNew
        )
        request.credentialName = "keyhold-passphrase"
        return request
    }

    private static func pin(asking question: String, uri: TokenURI?, isNew: Bool) -> SecretRequest {
        var request = SecretRequest(
            noun: "PIN", question: question, alternatives: "--pin-file, --pin-command or KEYHOLD_PIN", isNew: isNew)
        request.credentialName = "keyhold-pin"
        request.missingCode = .missingPIN
        request.uri = uri
        return request
    }

    package func askOnTerminal() throws -> Secret {
        guard let terminal = Terminal() else {
            throw KeychainError(
                missingCode, "no \(noun) was supplied, and there is no terminal to ask on",
                nextStep: "supply it with \(alternatives)")
        }
        return try terminal.inOneTurn {
            let answer = try terminal.askSecret("\(question): ")
            guard try !isNew || answer == terminal.askSecret("Type it again: ") else {
                throw KeychainError(.invalidInput, "the two entries differ", nextStep: "try again")
            }
            return answer
        }
    }
}
