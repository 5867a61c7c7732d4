import Synchronization

/// A client's connections to one daemon. It makes them as they are needed, and again when the daemon has been away.
final class DaemonLink: Sendable {
    private static let idleLimit: Int = 16

    let address: DaemonAddress
    let gate: Gate
    /// The keychain's directory, which only the daemon's own user is told.
    let home: String
    let workers: WorkerPool
    /// Things that must live as long as the keychain and its keys, such as a test's daemon.
    let attachments: Mutex<[any Sendable]> = Mutex([])
    private let idle: Mutex<[DaemonConnection]>
    private let outages: OutageWatch = OutageWatch(of: .daemon)

    init(to address: DaemonAddress, gate: Gate) throws {
        let first: DaemonConnection
        do {
            first = try DaemonConnection(to: address)
        } catch is DaemonConnection.Lost {
            throw KeychainError.noDaemon(at: address)
        }
        (self.address, self.gate, home) = (address, gate, first.greeting[text: .home] ?? "")
        workers = WorkerPool(threads: Self.idleLimit, queueLimit: gate.options.maximumQueuedCalls)
        idle = Mutex([first])
    }

    func close() {
        gate.close()
        idle.withLock { $0 = [] }
    }

    /// Makes one request, and returns its `done`. `onMessage` gets what comes before that, and `onRetry` discards it.
    ///
    /// A change is made again only if the daemon cannot have heard it. `pin` answers if the daemon is locked.
    @discardableResult func call(
        _ request: Message, for caller: Caller, isChange: Bool = false, pin: PINSource = .prompt,
        onRetry: () -> Void = {}, onMessage: (Message) -> Void = { _ in }
    ) throws -> Message {
        var request = request
        request.put(caller, gate: gate)
        let attempt = { (connection: DaemonConnection, onMessage: (Message) -> Void) in
            try self.exchange(request, on: connection, isChange: isChange, pin: pin) {
                onMessage($0)
                return nil
            }.requiringSuccess()
        }
        // On another connection, the call would not see the transaction's writes, and might wait for its end.
        if let transaction = RemoteTransaction.running(on: self) {
            return try transaction.lend { try attempt($0, onMessage) }
        }
        return try withConnection(isChange: isChange) { connection in
            onRetry()
            return try attempt(connection, onMessage)
        }
    }

    /// Runs `body` with a connection of its own, and again with another if that one is lost.
    func withConnection<Result>(isChange: Bool = false, _ body: (DaemonConnection) throws -> Result) throws -> Result {
        var backOff = BackOff(
            from: .milliseconds(2), to: .milliseconds(100), givingUpAfter: gate.options.reconnectTimeout)
        for attempt in 0... {
            do {
                let connection = try idle.withLock { $0.popLast() } ?? connect()
                defer { giveBack(connection) }
                return try body(connection)
            } catch let lost as DaemonConnection.Lost {
                // The others have been idle for longer, or led to the same daemon.
                idle.withLock { $0 = [] }
                if lost.wasHeard { outages.noteLoss() }
                guard !(isChange && lost.wasHeard) else { throw KeychainError.answerLost }
                // The daemon may only have dropped an idle connection, so there is always one more try.
                guard try attempt == 0 || backOff.wait() else { break }
            }
        }
        throw KeychainError.noDaemon(at: address)
    }

    /// One exchange, in which the daemon's questions are put to this process's user.
    func exchange(
        _ request: Message, on connection: DaemonConnection, isChange: Bool = false, pin: PINSource = .prompt,
        onMessage: (Message) throws -> Message? = { _ in nil }
    ) throws -> Message {
        let wasLocked = gate.isLocked
        var ownFailure: (any Error)?
        let end = try connection.exchange(request, isChange: isChange) { message in
            guard message.kind == .ask else { return try onMessage(message) }
            do {
                guard connection.isOwn else { return Message(.pass) }
                let reply = try ClientPrompts(options: gate.options, pin: pin).reply(to: message)
                // The daemon goes by the lock as it was before the user thought.
                if gate.isLocked, !wasLocked { throw KeychainError.locked }
                return reply
            } catch {
                ownFailure = error
                return Message(.decline)
            }
        }
        if let ownFailure, end.kind == .failure { throw ownFailure }
        return end
    }

    private func connect() throws -> DaemonConnection {
        do {
            let connection = try DaemonConnection(to: address)
            outages.noteConnection()
            return connection
        } catch let lost as DaemonConnection.Lost {
            outages.noteLoss()
            throw lost
        }
    }

    private func giveBack(_ connection: DaemonConnection) {
        guard connection.isSound, (try? gate.requireOpen()) != nil else { return }
        idle.withLock { if $0.count < Self.idleLimit { $0.append(connection) } }
    }
}

extension Message {
    func requiringSuccess() throws -> Message {
        guard kind == .done else { throw KeychainError(self) }
        return self
    }
}

extension KeychainError {
    static func noDaemon(at address: DaemonAddress) -> KeychainError {
        KeychainError(
            .daemonUnavailable, "no daemon answers at \(address.path.quoted)",
            nextStep:
                "start a shared one with systemctl or `keyhold daemon --listen`; for your personal one, unset KEYHOLD_DAEMON and run `keyhold unlock`"
        )
    }

    static var answerLost: KeychainError {
        KeychainError(
            .outcomeUnknown, "the daemon went away before it answered, so the change may or may not have been made",
            nextStep: "look at the item once the daemon is back, before you repeat the change")
    }

    /// `job` completes "… is maintenance".
    package static func maintenance(_ job: String = "work on the whole keychain") -> KeychainError {
        KeychainError(
            .unsupported, "\(job) is maintenance, which the daemon does not do",
            nextStep: "do it as the keychain's owner, with KEYHOLD_DAEMON unset; in Swift, with Keychain.open")
    }
}
