/// The program that runs a plug-in, such as age or sops. It also stands for its user, whom it can ask for a PIN.
///
/// It is only ever used by one thread at a time, since a plug-in does one thing after another.
package final class AgeClient: Person, @unchecked Sendable {
    static let messageLimit: Int = 4096

    private var reader: AgeStanza.Reader
    private let write: Age.Write

    package init(input: AgeInput, output: @escaping Age.Write) {
        reader = AgeStanza.Reader(input, called: "the plug-in's input", limit: 2 * AgeHeader.sizeLimit)
        write = output
    }

    /// All that the client says before it is the plug-in's turn.
    func commands() throws -> [AgeStanza] {
        var commands: [AgeStanza] = []
        while case let command = try receive(), command.type != "done" {
            guard commands.count < Self.messageLimit else {
                throw malformed("it has more than the limit of \(Self.messageLimit) messages")
            }
            commands.append(command)
        }
        return commands
    }

    /// Sends a command, and returns the client's reply.
    @discardableResult func send(_ type: String, _ arguments: [String] = [], body: Bytes = []) throws -> AgeStanza {
        var message = AgeStanza(type: type, arguments: arguments, body: body).encoded
        defer { message.wipe() }
        try message.withUnsafeBytes(write)
        return try receive()
    }

    func show(_ text: String) throws { try send("msg", body: Bytes(text.utf8)) }

    func finish() throws { try AgeStanza(type: "done").encoded.withUnsafeBytes(write) }

    func malformed(_ fault: String) -> KeychainError { reader.malformed(fault) }

    package func answer(_ request: SecretRequest) throws -> PersonsAnswer {
        PersonsAnswer(secret: try secret(for: request), wasTyped: true)
    }

    package func approve(_ request: PresenceRequest) throws -> Secret? {
        var question = SecretRequest.presencePIN(tokenLabel: request.tokenLabel)
        question.summary = request.explanation
        let pin = request.needsPIN ? try secret(for: question) : nil
        if request.needsTouch { try show("touch the token") }
        return pin
    }

    private func secret(for request: SecretRequest) throws -> Secret {
        var reply = try send("request-secret", body: Bytes(request.wholeText.utf8))
        defer { reply.body.wipe() }
        if reply.type == "ok", !reply.body.isEmpty { return Secret(reply.body) }
        // Where the client could not ask, a pinentry may, or else the error says how to supply it.
        guard reply.type == "unsupported" || (reply.type == "fail" && Terminal() == nil) else {
            throw KeychainError.dismissedPrompt
        }
        return try request.askOnTerminal()
    }

    private func receive() throws -> AgeStanza {
        let first = try reader.line()
        return try reader.stanza(startingWith: first)
    }
}
