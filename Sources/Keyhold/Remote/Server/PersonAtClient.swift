/// The user of one of the daemon's clients. The client asks them, or passes, and then `fallback` does.
package struct PersonAtClient: Person {
    private let channel: Channel
    private let fallback: any Person

    package init(_ channel: Channel, fallback: any Person) { (self.channel, self.fallback) = (channel, fallback) }

    package func answer(_ request: SecretRequest) throws -> PersonsAnswer {
        let reply = try ask {
            ($0[text: .subject], $0[text: .question]) = (request.subject?.rawValue, request.question)
            ($0[text: .summary], $0[text: .complaint]) = (request.summary, request.complaint)
        }
        return try reply.map { PersonsAnswer(secret: $0[secret: .value] ?? "", wasTyped: $0[flag: .wasTyped]) }
            ?? fallback.answer(request)
    }

    package func approve(_ request: PresenceRequest) throws -> Secret? {
        let reply = try ask {
            ($0[text: .subject], $0[text: .summary], $0[text: .reason]) = ("presence", request.summary, request.reason)
            $0[text: .tokenLabel] = request.tokenLabel
            ($0[flag: .needsPIN], $0[flag: .needsTouch]) = (request.needsPIN, request.needsTouch)
        }
        guard let reply else { return try fallback.approve(request) }
        return reply[secret: .value]
    }

    /// `nil` if the client passes.
    private func ask(_ fill: (inout Message) -> Void) throws -> Message? {
        do {
            try channel.send(Message(.ask, fill))
            let reply = try channel.receive(until: .sinceBoot + Pinentry.patience)
            guard reply.kind == .answer || reply.kind == .pass else { throw KeychainError.dismissedPrompt }
            try reply.requireUnderstood()
            return reply.kind == .answer ? reply : nil
        } catch let failure as SocketStream.Failure {
            throw failure == .late ? KeychainError.promptUnanswered : KeychainError.dismissedPrompt
        }
    }
}
