import Glibc
import Synchronization

/// An SSH agent that signs with the keys that it was given, for any number of clients at once.
///
/// Clients cannot add, remove or lock keys. Only processes of the same user, and root, are served. Past 512
/// connections, a new one takes the place of the one that has been stalled or idle the longest.
public final class SSHAgent: Sendable {
    private static let clientLimit: Int = 512
    /// For each other user, who could otherwise take every thread.
    private static let requestLimit: Int = 32

    private let keys: AgentKeys
    private let socket: UnixListener
    /// Whether it serves whoever can connect, and leaves it to `keys` what each of them may have.
    private let admitsOthers: Bool
    private let hasStarted: Atomic<Bool> = Atomic(false)
    /// Finished replies, by client.
    private let replies: Mutex<[Int: Bytes]> = Mutex([:])
    private let replyEvent: PollableEvent
    private let stopEvent: PollableEvent

    /// Makes the socket, which is what `SSH_AUTH_SOCK` should name. Clients wait there until `run()` is called.
    ///
    /// - Throws: `duplicateItem` if the path is taken by anything but the socket of an agent that has died.
    public init(keys: [PrivateKey], socketPath: String) throws {
        for key in keys { try key.requireFitForSSHAgent() }
        (self.keys, admitsOthers) = (AgentKeys(current: { _ in keys.map { AgentKey($0) } }), false)
        socket = try UnixListener(path: socketPath)
        (replyEvent, stopEvent) = try (PollableEvent(), PollableEvent())
    }

    /// Makes an agent that follows a keychain: each request is served by the keys that have these names then.
    ///
    /// So a rotation is served at once, and a deleted key no longer. `NAME@N` stays with one version.
    ///
    /// - Throws: `duplicateItem` if the path is taken by anything but the socket of an agent that has died.
    public convenience init(keysNamed names: [String], in keychain: Keychain, socketPath: String) throws {
        try self.init(socketPath: socketPath) { try names.compactMap { try keychain.first(.privateKeys.named($0)) } }
    }

    package convenience init(socketPath: String, keys: @escaping @Sendable () throws -> [PrivateKey]) throws {
        try self.init(
            AgentKeys(current: { _ in try keys().map { AgentKey($0) } }), on: UnixListener(path: socketPath),
            admitsOthers: false)
    }

    /// Makes the daemon's agent, which asks `keys` what each client may have, and which each user can lock for themselves.
    package convenience init(
        on socket: UnixListener, keys: @escaping @Sendable (Peer) throws -> [AgentKey],
        onFailure: @escaping @Sendable (any Error, Peer) -> Void
    ) throws {
        try self.init(
            AgentKeys(current: keys, locks: AgentLocks(), onFailure: onFailure), on: socket, admitsOthers: true)
    }

    private init(_ keys: AgentKeys, on socket: UnixListener, admitsOthers: Bool) throws {
        (self.keys, self.socket, self.admitsOthers) = (keys, socket, admitsOthers)
        (replyEvent, stopEvent) = try (PollableEvent(), PollableEvent())
    }

    /// Serves until ``stop()`` is called, and then removes the socket. An agent runs only once.
    public func run() throws {
        guard !hasStarted.exchange(true, ordering: .relaxed) else {
            throw KeychainError(.notPermitted, "the agent has been run already", nextStep: "make another")
        }
        defer { socket.close() }
        var clients: [Int: AgentClient] = [:]
        for newClientID in 0... {
            let present = Array(clients)
            var events =
                [stopEvent.reader, replyEvent.reader, socket.file].map {
                    pollfd(fd: $0.descriptor, events: Int16(POLLIN), revents: 0)
                }
                + present.map(\.value.interest)
            guard retryingInterruptions({ poll(&events, nfds_t(events.count), -1) }) >= 0 else {
                throw KeychainError.system("wait for clients")
            }
            if events[0].revents != 0 { return }
            for ((id, client), event) in zip(present, events.dropFirst(3)) where event.revents != 0 {
                switch client.advance() {
                case .waiting: break
                case .ended: clients[id] = nil
                case .request(let request):
                    let isOverShare =
                        admitsOthers && client.user != geteuid()
                        && clients.values.count { $0.user == client.user && $0.answering != nil } >= Self.requestLimit
                    answer(isOverShare ? .refused : request, of: client, id: id)
                }
            }
            if events[1].revents != 0 {
                replyEvent.reset()
                for (id, reply) in replies.withLock({ exchange(&$0, with: [:]) }) { clients[id]?.reply(reply) }
            }
            if events[2].revents != 0 { try admit(as: newClientID, to: &clients) }
        }
    }

    /// Serves until ``stop()`` is called or the task is cancelled, without blocking the caller's thread.
    public func run() async throws {
        defer { if Task.isCancelled { socket.close() } }
        try await withTaskCancellationHandler {
            try await WorkerPool.general.run(.awaitOutcome) { try self.run() }
        } onCancel: {
            stop()
        }
    }

    /// Makes `run()` return, and drops every client. It does not wait.
    public func stop() { stopEvent.signal() }

    /// Writing a byte here stops the agent, which a signal handler may do.
    package var stopDescriptor: Int32 { stopEvent.writer.descriptor }

    private func answer(_ request: AgentRequest, of client: AgentClient, id: Int) {
        guard request != .refused else { return client.reply(AgentKeys.failure) }
        client.answering = Task(executorPreference: OwnThreads.shared) { [self, file = client.file] in
            let reply = await keys.reply(to: request, on: file)
            replies.withLock { $0[id] = reply }
            replyEvent.signal()
        }
    }

    private func admit(as id: Int, to clients: inout [Int: AgentClient]) throws {
        // The token and the store need descriptors too.
        var limit = rlimit()
        getrlimit(__rlimit_resource_t(RLIMIT_NOFILE.rawValue), &limit)
        let room = min(Self.clientLimit, Int(clamping: limit.rlim_cur / 2))
        let accepted = Result {
            try socket.accept().flatMap {
                admitsOthers || [0, geteuid()].contains($0.user) ? AgentClient($0.socket, user: $0.user) : nil
            }
        }
        if case .success(nil) = accepted { return }
        let client = try? accepted.get()
        if client == nil || clients.count >= room {
            // The user who has the most connections gives one up, so that nobody can crowd another out.
            let crowd = Dictionary(grouping: clients) { admitsOthers ? $0.value.user : 0 }.values.max {
                $0.count < $1.count
            }
            guard let dropped = crowd?.min(by: { $0.value.keepPriority < $1.value.keepPriority }) else {
                _ = try accepted.get()
                return
            }
            clients[dropped.key] = nil
        }
        clients[id] = client
    }
}

/// Runs the steps of an answer, so that clients are served even while the program keeps Swift's shared threads busy.
private final class OwnThreads: TaskExecutor {
    static let shared: OwnThreads = OwnThreads()

    func enqueue(_ job: UnownedJob) {
        if !startThread({ job.runSynchronously(on: self.asUnownedTaskExecutor()) }) {
            globalConcurrentExecutor.enqueue(job)
        }
    }
}

/// Wakes a thread that is polling `reader`.
private struct PollableEvent: Sendable {
    let reader: OpenFile
    let writer: OpenFile

    init() throws {
        (reader, writer) = try SocketStream.pairOfSockets(blocking: false)
    }

    /// The write fails only when the socket is full, and then the reader will wake anyway.
    func signal() { _ = write(writer.descriptor, [0] as Bytes, 1) }

    func reset() {
        var signals = Bytes(repeating: 0, count: 1024)
        _ = read(reader.descriptor, &signals, signals.count)
    }
}
