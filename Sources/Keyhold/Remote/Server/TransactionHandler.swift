/// Holds a transaction open for a client, and carries out its steps until it commits, gives up or runs out of time.
final class TransactionHandler {
    private struct RolledBack: Error {}

    /// A closure that changes items may itself make calls, whose closures may again.
    private static let depthLimit: Int = 8

    private let requests: RequestHandler
    private let caller: Caller
    private let mayRestart: Bool
    private var hasBegun: Bool = false
    private var deadline: Duration = .zero
    private var depth: Int = 0
    private var isCommitting: Bool = false

    private var channel: Channel { requests.channel }
    /// Every other writer waits for as long as a transaction lasts.
    private var timeLimit: Duration { .seconds(requests.visitor.grants == nil ? 60 : 10) }

    init(requests: RequestHandler, caller: Caller, mayRestart: Bool) {
        (self.requests, self.caller, self.mayRestart) = (requests, caller, mayRestart)
    }

    /// Returns the answer to the client's last message.
    func run() throws -> Message {
        do {
            try requests.engine.write(mayRestart: mayRestart, for: caller) { transaction in
                deadline = .sinceBoot + timeLimit
                let outer = CallControl.current
                try CallControl.running(under: CallControl(timeout: timeLimit) { outer?.interruption != nil }) {
                    try channel.send(Message(exchange(&hasBegun, with: true) ? .restart : .done))
                    guard try serve(transaction, until: [.commit, .rollback]).kind == .commit else {
                        throw RolledBack()
                    }
                    try CallControl.checkpoint()
                    isCommitting = true
                }
            }
        } catch is RolledBack {
        } catch let error where hasBegun {
            guard var end = explained(error)?.message() else { throw error }
            end[flag: .endsTransaction] = true
            return end
        }
        return Message(.done)
    }

    private func explained(_ error: any Error) -> KeychainError? {
        let failure = error as? KeychainError
        guard !isCommitting, failure?.code == .timedOut || error as? SocketStream.Failure == .late,
            deadline <= .sinceBoot
        else {
            return failure
        }
        return KeychainError(
            .timedOut,
            "the transaction took more than the daemon's \(timeLimit.components.seconds) seconds, so nothing was stored",
            nextStep: "do slow work before the transaction, or split it")
    }

    /// Answers requests until one of `ends` comes, and returns that.
    private func serve(_ transaction: any ItemTransaction, until ends: [Message.Kind]) throws -> Message {
        depth += 1
        defer { depth -= 1 }
        guard depth <= Self.depthLimit else { throw KeychainError.malformedMessage("updates are nested too deeply") }
        while true {
            if depth == 1 { requests.visitor.results?.release() }
            let request = try channel.receive(until: deadline)
            if let kind = request.kind, ends.contains(kind) {
                try request.requireUnderstood()
                return request
            }
            let isStep = request[flag: .isStep] || [.store, .update, .delete].contains(request.kind)
            do {
                try CallControl.checkpoint()
                try request.requireUnderstood()
                try channel.send(isStep ? step(request, of: transaction) : requests.answer(request))
            } catch let error as KeychainError {
                // Where the body may run again, a step that fails is not undone by itself.
                guard channel.isSound, !(isStep && mayRestart), deadline > .sinceBoot else { throw error }
                try channel.send(error.message())
            }
        }
    }

    private func step(_ request: Message, of transaction: any ItemTransaction) throws -> Message {
        let count: Int
        switch request.kind {
        case .find:
            try requests.send(transaction.find(ClientRequest(request).search(), withValues: request[flag: .withValues]))
            return Message(.done)
        case .store:
            let drafts = try drafts(in: request)
            let kind = try ItemKind(of: drafts.first?.fields, withKey: drafts.count > 1)
            return try transaction.store(drafts, noun: kind.noun, replacing: request[flag: .replaces]) {
                try kind.check($0)
                return Message.written($0)
            }
        case .count: count = try transaction.count(ClientRequest(request).search())
        case .update:
            count = try transaction.update(ClientRequest(request).search(), allowsWholeClass: request[flag: .isBroad]) {
                try change($0, in: transaction)
            }
        case .delete:
            let search = try ClientRequest(request).search()
            if search.recordClass == .privateKey || search.keySelection != nil {
                var first = search
                first.limit = min(search.limit, DeletedKeys.limit)
                // A damaged key cannot be opened, and must still be deleted.
                requests.deletedKeys.remember(
                    (try? transaction.find(first, withValues: true)) ?? [], deletedBy: requests.visitor.peer)
            }
            count = try transaction.delete(
                search, reach: request[flag: .destroys] ? .adopted : request[flag: .isBroad] ? .broad : .narrow)
        default: throw KeychainError.malformedMessage("it is no step of a transaction")
        }
        return Message(.done) { $0[number: .count] = count }
    }

    private func change(_ item: FoundItem, in transaction: any ItemTransaction) throws -> Draft {
        try channel.send(Message(.change) { $0.put(item) })
        let reply = try serve(transaction, until: [.changed, .decline])
        guard reply.kind == .changed else {
            throw KeychainError(
                .cancelled, "the client gave up the update", nextStep: "make it again if it is still wanted")
        }
        let drafts = try drafts(in: reply)
        guard drafts.map(\.fields.recordClass) == [item.attributes.fields.recordClass] else {
            throw KeychainError.malformedMessage("it changes an item's class")
        }
        return drafts[0]
    }

    private func drafts(in message: Message) throws -> [Draft] {
        try ClientRequest(message).drafts { try requests.key(givenIn: message, for: caller) }
    }
}
