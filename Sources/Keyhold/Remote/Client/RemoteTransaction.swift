import KeyholdStore

/// One transaction that a daemon holds open on one connection, while its body runs here.
final class RemoteTransaction: ItemTransaction {
    /// The daemon has rolled back, seen to something such as the user's presence, and begun again.
    private struct Restart: Error {}

    private static let current: ThreadLocal<RemoteTransaction> = ThreadLocal()

    private let link: DaemonLink
    private let connection: DaemonConnection
    private let caller: Caller
    private let exports: ExportedKeys
    /// Why the daemon no longer holds the transaction. A body that catches it must not go on as if it did.
    private var ending: (any Error)?

    private init(link: DaemonLink, connection: DaemonConnection, caller: Caller, exports: ExportedKeys) {
        (self.link, self.connection, self.caller, self.exports) = (link, connection, caller, exports)
    }

    static func running(on link: DaemonLink) -> RemoteTransaction? {
        current.value.flatMap { $0.link === link ? $0 : nil }
    }

    static func run<Result>(
        on link: DaemonLink, for caller: Caller, mayRestart: Bool, _ body: (any ItemTransaction) throws -> Result
    ) throws -> Result {
        guard current.value?.link.address.path != link.address.path else { throw KeychainError.nestedWrite }
        let exports = ExportedKeys()
        return try link.withConnection { connection in
            let begin = Message(.begin) {
                $0.put(caller, gate: link.gate)
                $0[flag: .mayRestart] = mayRestart
            }
            _ = try link.exchange(begin, on: connection).requiringSuccess()
            while true {
                let transaction = RemoteTransaction(
                    link: link, connection: connection, caller: caller, exports: exports)
                do {
                    return try transaction.commit(body)
                } catch is Restart {
                    continue
                } catch let error where mayRestart && transaction.ending as? KeychainError == .transactionLost {
                    // Nothing was stored, and this body may run twice.
                    throw error is KeychainError ? DaemonConnection.Lost(wasHeard: false) : error
                }
            }
        }
    }

    func find(_ search: Search, withValues: Bool) throws -> [FoundItem] {
        var items: [Message] = []
        let request = Message(.find) {
            $0.put(search)
            $0[flag: .withValues] = withValues
        }
        try step(request) {
            if $0.kind == .item { items.append($0) }
            return nil
        }
        return try items.map { try $0.item(from: link, for: caller) }
    }

    func count(_ search: Search) throws -> Int { try step(Message(.count) { $0.put(search) })[number: .count] ?? 0 }

    func store<Item>(_ drafts: [Draft], noun: String, replacing: Bool, decode: (FoundItem) throws -> Item) throws
        -> Item
    {
        let request = try Message(.store) {
            try $0.put(drafts, for: link, exports: exports)
            $0[flag: .replaces] = replacing
        }
        var item = try step(request).item(from: link, for: caller)
        // The daemon answers a write with attributes alone.
        item.value = request[secret: .value] ?? ""
        return try decode(item)
    }

    func update(_ search: Search, allowsWholeClass: Bool, _ change: (FoundItem) throws -> Draft) throws -> Int {
        let request = Message(.update) {
            $0.put(search)
            $0[flag: .isBroad] = allowsWholeClass
        }
        var ownFailure: (any Error)?
        do {
            return try step(request) { message in
                guard message.kind == .change else { return nil }
                do {
                    return try Message(.changed) {
                        try $0.put([change(message.item(from: link, for: caller))], for: link, exports: exports)
                    }
                } catch {
                    ownFailure = error
                    if let ending { throw ending }
                    return Message(.decline)
                }
            }[number: .count] ?? 0
        } catch {
            throw ownFailure ?? error
        }
    }

    func delete(_ search: Search, reach: DeletionReach) throws -> Int {
        let request = Message(.delete) {
            $0.put(search)
            ($0[flag: .isBroad], $0[flag: .destroys]) = (reach == .broad, reach == .adopted)
        }
        return try step(request)[number: .count] ?? 0
    }

    /// Lets a call that the body makes have the connection.
    func lend<Result>(_ body: (DaemonConnection) throws -> Result) throws -> Result {
        if let ending { throw ending }
        do {
            return try body(connection)
        } catch is DaemonConnection.Lost {
            ending = KeychainError.transactionLost
            throw KeychainError.transactionLost
        }
    }

    private func commit<Result>(_ body: (any ItemTransaction) throws -> Result) throws -> Result {
        let result: Result
        do {
            result = try Self.current.holding(self) { try body(self) }
            if let ending { throw ending }
            try CallControl.checkpoint()
        } catch {
            if ending == nil, (try? link.exchange(Message(.rollback), on: connection)) == nil { connection.abandon() }
            throw error
        }
        do {
            _ = try link.exchange(Message(.commit), on: connection, isChange: true).requiringSuccess()
        } catch let lost as DaemonConnection.Lost {
            let failure: KeychainError = lost.wasHeard ? .answerLost : .transactionLost
            ending = failure
            throw failure
        }
        return result
    }

    @discardableResult private func step(_ request: Message, onMessage: (Message) throws -> Message? = { _ in nil })
        throws -> Message
    {
        var request = request
        request[flag: .isStep] = true
        let end = try lend { try link.exchange(request, on: $0, onMessage: onMessage) }
        if end.kind == .restart { ending = Restart() }
        if end[flag: .endsTransaction] { ending = KeychainError(end) }
        if let ending { throw ending }
        return try end.requiringSuccess()
    }
}

extension KeychainError {
    fileprivate static var transactionLost: KeychainError {
        KeychainError(
            .daemonUnavailable, "the daemon went away during the transaction, so nothing was stored",
            nextStep: "make it again once the daemon is back")
    }
}
