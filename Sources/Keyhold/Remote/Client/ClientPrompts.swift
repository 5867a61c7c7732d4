/// Answers a daemon's question in the client: from what the program supplied, or on its terminal.
struct ClientPrompts {
    let options: Keychain.Options
    let pin: PINSource

    /// Without a terminal it passes, and the daemon finds the user by itself.
    func reply(to question: Message) throws -> Message {
        let summary = question[text: .summary]?.printable ?? ""
        guard let subject = question[text: .subject].flatMap(SecretRequest.Subject.init) else {
            return try question[text: .subject] == "presence" ? approve(question, summary: summary) : Message(.pass)
        }
        var request = SecretRequest(subject, question: question[text: .question]?.printable ?? "")
        request.complaint = question[text: .complaint]?.printable
        let source =
            switch subject {
            case .pin: pin
            case .passphrase: options.passphrase
            case .managementKey: options.managementKey
            }
        if let supplied = try source.unattendedSecret(for: request) {
            return Message(.answer) { $0[secret: .value] = supplied }
        }
        guard Terminal() != nil else { return Message(.pass) }
        return try Message(.answer) {
            $0[secret: .value] = try WorkerPool.waitingForPerson { try request.askOnTerminal() }
            $0[flag: .wasTyped] = true
        }
    }

    private func approve(_ question: Message, summary: String) throws -> Message {
        let request = PresenceRequest(
            summary: summary, reason: question[text: .reason], tokenLabel: question[text: .tokenLabel] ?? "",
            needsPIN: question[flag: .needsPIN], needsTouch: question[flag: .needsTouch])
        guard options.presencePrompt != nil || Terminal() != nil else { return Message(.pass) }
        let pin = try WorkerPool.waitingForPerson {
            try (options.presencePrompt ?? { try $0.askOnTerminal(with: .presencePIN(tokenLabel: $0.tokenLabel)) })(
                request)
        }
        guard pin != nil || !request.needsPIN else { return Message(.decline) }
        return Message(.answer) { $0[secret: .value] = request.needsPIN ? pin : nil }
    }
}
