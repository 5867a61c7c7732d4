import KeyholdPKCS11

/// A secret that a person or a ``PINSource`` is asked for.
package struct SecretRequest: Sendable {
    /// The secrets that open a keychain or manage its token, which a daemon may ask its client for.
    enum Subject: String {
        case pin, passphrase
        case managementKey = "management-key"

        var credentialName: String { self == .managementKey ? "keyhold-so-pin" : "keyhold-\(rawValue)" }
    }

    let noun: String
    private(set) var question: String
    /// The options that supply it where there is no terminal.
    let alternatives: String
    private(set) var subject: Subject?
    /// Who wants it, and for what.
    package var summary: String?
    /// What was wrong with the last answer.
    var complaint: String?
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

    init(_ subject: Subject, question: String) {
        switch subject {
        case .pin: self = .pin(asking: question, uri: nil, isNew: false)
        case .passphrase: self = .keychainPassphrase
        case .managementKey: self = .managementKey
        }
        self.question = question
    }

    package var isForPIN: Bool { subject == .pin }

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
        request.subject = .managementKey
        request.missingCode = .missingPIN
        return request
    }

    static var keychainPassphrase: SecretRequest { passphrase(isNew: false) }

    static var newPassphrase: SecretRequest { passphrase(isNew: true) }

    private static func passphrase(isNew: Bool) -> SecretRequest {
        var request = SecretRequest(
            noun: "passphrase", question: "Passphrase for the keychain", alternatives: "--passphrase-file", isNew: isNew
        )
        request.subject = .passphrase
        return request
    }

    private static func pin(asking question: String, uri: TokenURI?, isNew: Bool) -> SecretRequest {
        var request = SecretRequest(
            noun: "PIN", question: question, alternatives: "--pin-file, --pin-command or KEYHOLD_PIN", isNew: isNew)
        request.subject = .pin
        request.missingCode = .missingPIN
        request.uri = uri
        return request
    }

    /// All that the person is told, for a prompt that takes one text.
    package var wholeText: String { [summary, complaint, "\(question):"].compactMap { $0 }.joined(separator: "\n") }

    /// Without a terminal, a pinentry stands in only if the user has named one, since scripts rely on failing at once.
    package func askOnTerminal() throws -> Secret {
        guard let terminal = Terminal() else {
            if let pinentry = try Pinentry.named() { return try pinentry.answer(self).secret }
            throw KeychainError(
                missingCode, "no \(noun) was supplied, and there is no terminal to ask on",
                nextStep: "supply it with \(alternatives)")
        }
        return try terminal.inOneTurn {
            for line in [summary, complaint].compactMap({ $0 }) { try terminal.say("\(line)\n") }
            let answer = try terminal.askSecret("\(question): ")
            guard try !isNew || answer == terminal.askSecret("Type it again: ") else {
                throw KeychainError.entriesDiffer
            }
            return answer
        }
    }
}

extension KeychainError {
    static var entriesDiffer: KeychainError {
        KeychainError(.invalidInput, "the two entries differ", nextStep: "try again")
    }
}
