import Glibc
import Keyhold
import Synchronization

/// Serves one client, on a thread of its own, from its hello until it leaves or is dropped.
struct ClientConnection {
    private static let idlePatience: Duration = .seconds(60)

    let channel: Channel
    let peer: Peer
    let seat: ConnectionTable.Seat
    let daemon: Daemon

    private var keeper: KeychainKeeper { daemon.keeper }

    func serve() {
        do {
            let size = try channel.awaitFrame(until: .sinceBoot + .seconds(10))
            guard size <= Allowance.smallFrame else { throw KeychainError.malformedMessage("the hello is too long") }
            try channel.send(greeting(for: channel.receive(size: size)))
            while channel.isSound, try serveRequest() {}
        } catch let error as KeychainError {
            try? channel.send(error.message(), until: .sinceBoot)
        } catch {}
        // This tells the client that whatever it has sent since the last answer had no effect.
        try? channel.send(Message(.goodbye), until: .sinceBoot)
    }

    private func greeting(for hello: Message) throws -> Message {
        guard hello.kind == .hello, let version = hello[number: .version], version >= 1 else {
            throw KeychainError.malformedMessage("it does not begin with a hello")
        }
        return Message(.done) {
            ($0[number: .version], $0[number: .sizeLimit]) = (min(version, Message.version), seat.allowance.frameLimit)
            $0[text: .home] = peer.isThisUser ? keeper.configuration.home.path : nil
        }
    }

    /// False if the connection has been dropped to make room.
    private func serveRequest() throws -> Bool {
        let size = try channel.awaitFrame(until: .sinceBoot + Self.idlePatience)
        if size > Allowance.smallFrame, keeper.grants(of: peer)?.isEmpty == true { throw KeychainError.noGrant(to: []) }
        let departure = Departure(from: channel.stream)
        defer { daemon.connections.mark(seat, isAtWork: false) }
        return try CallControl.running(under: CallControl(timeout: nil) { departure.hasHappened }) {
            try seat.allowance.holding(frameOf: size) {
                let request = try channel.receive(size: size)
                guard daemon.connections.mark(seat, isAtWork: true) else { return false }
                let end = try outcome { try answerInTurn(request) }
                try CallControl.uninterrupted { try channel.send(end) }
                return true
            }
        }
    }

    private func outcome(of body: () throws -> Message) throws -> Message {
        do {
            return try body()
        } catch let error as KeychainError {
            return error.message()
        }
    }

    private func answerInTurn(_ request: Message) throws -> Message {
        try request.requireUnderstood()
        return try seat.allowance.changes.holding(if: request.isChange) {
            try seat.allowance.requests.holding { try answer(request) }
        }
    }

    private func answer(_ request: Message) throws -> Message {
        let person = PersonAtClient(channel, fallback: keeper.configuration.person)
        switch request.kind {
        case .status:
            let (isUnlocked, timeLeft) = keeper.status
            return DaemonControl.Status(
                isUnlocked: isUnlocked, isShared: daemon.isShared, process: Int(getpid()),
                secondsLeft: timeLeft.map { Int(($0 / .seconds(1)).rounded(.up)) }, sshSocket: daemon.sshSocket,
                secretService: daemon.secretServiceBus
            ).message
        case .lock:
            try requireOwner()
            try keeper.lock(for: peer)
            if request[flag: .stops] { daemon.stop() }
        case .unlock:
            try requireOwner()
            if let bus = request[text: .secretService] { try daemon.serveSecrets(toClientOn: bus) }
            try keeper.unlock(
                for: peer, asking: person,
                timeLimit: request[number: .seconds].map { .seconds(min(max($0, 0), 1 << 40)) })
        default:
            let keychain = try keeper.keychain(
                for: peer, asking: ClientRequest(request).allowsInteraction ? person : nil,
                results: seat.allowance.results)
            let handler = try RequestHandler(
                channel: channel, keychain: keychain, person: person, deletedKeys: keeper.deletedKeys)
            let requests = keeper.requests
            var end = try outcome { try requests.run(isChange: request.isChange) { try handler.answer(request) } }
            if let failure = requests.explanation(of: end[text: .code], isChange: request.isChange) { end.put(failure) }
            return end
        }
        return Message(.done)
    }

    /// Others could guess the PIN, or spend the token's tries.
    private func requireOwner() throws {
        guard !peer.isThisUser else { return }
        throw KeychainError(
            .notPermitted, "only the daemon's own user may lock or unlock it",
            nextStep: "run this as the user \(UnixAccounts.name(ofUser: geteuid()).quoted)")
    }
}

/// Notices that a client has left. It is asked at every record of a search, so it asks the kernel only now and then.
private final class Departure: Sendable {
    private static let interval: Duration = .milliseconds(10)

    private let stream: SocketStream
    private let last: Mutex<(time: Duration, hasLeft: Bool)> = Mutex((.sinceBoot, false))

    init(from stream: SocketStream) { self.stream = stream }

    var hasHappened: Bool {
        last.withLock { last in
            if !last.hasLeft, .sinceBoot - last.time > Self.interval { last = (.sinceBoot, stream.hasEnded) }
            return last.hasLeft
        }
    }
}

extension Message {
    fileprivate var isChange: Bool { kind == .begin || kind == .makeKey }
}
