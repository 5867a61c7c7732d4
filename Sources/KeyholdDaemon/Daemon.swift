import Glibc
import Keyhold
import Synchronization

/// Holds one home's keychain, and serves it on a Unix socket.
package final class Daemon: Sendable {
    package let keeper: KeychainKeeper
    /// Whether it listens anywhere but at the home's personal socket, and so for other users too.
    package let isShared: Bool
    let connections: ConnectionTable = ConnectionTable()
    private let listener: UnixListener
    private let agent: DaemonAgent?
    private let secretService: Mutex<SecretService?> = Mutex(nil)
    /// Apart from the service's own lock, so that a bus which hangs cannot keep the daemon from locking or stopping.
    private let secretServiceTurn: InterruptibleLock = InterruptibleLock()
    private let claim: DaemonClaim
    private let isStopped: Atomic<Bool> = Atomic(false)

    package var socket: String { listener.path }
    package var sshSocket: String? { agent?.listener.path }
    /// The address of the bus on which it is the Secret Service.
    package var secretServiceBus: String? { secretService.withLock { $0?.isServing == true ? $0?.address.text : nil } }

    /// Listens on `inherited`, or else at the paths, or else at the personal sockets. Clients wait until ``run()`` is called.
    package init(
        _ configuration: KeychainKeeper.Configuration, at path: String?, sshAt sshPath: String? = nil,
        inherited: SocketActivation = SocketActivation()
    ) throws {
        let home = configuration.home
        _ = try Settings(in: home)
        claim = try DaemonClaim(on: home)
        let personal = try DaemonAddress(personalTo: home)
        isShared =
            (inherited.main?.path ?? path).map { FileSystem.absolute($0) != FileSystem.absolute(personal.path) }
            ?? false
        if !isShared { try personal.prepareDirectory() }
        listener = try inherited.main ?? UnixListener(path: path ?? personal.path, admitsOthers: isShared)
        let sshListener =
            try inherited.ssh
            ?? (sshPath ?? (isShared ? nil : personal.sshPath)).map { [isShared] in
                try UnixListener(path: $0, admitsOthers: isShared)
            }
        try claim.announce(socket: listener.path)
        var configuration = configuration
        // A server that wakes must go on serving.
        if !isShared, configuration.timeAsleep == nil { configuration.timeAsleep = UnlockPeriod.machinesTimeAsleep }
        configuration.remembersLock = isShared && inherited.main != nil
        keeper = KeychainKeeper(configuration)
        agent = try sshListener.map { [keeper] in try DaemonAgent(on: $0, keeper: keeper) }
    }

    /// Tries the daemon's own PIN, so that a fault in it is reported now and not at the first request.
    package func unlockIfAble() {
        do {
            try keeper.openUnattended()
        } catch {
            keeper.configuration.report("the keychain cannot be opened yet: \(error)")
        }
    }

    /// Becomes the Secret Service of a bus, unless it is that already.
    package func serveSecrets(at address: BusAddress) throws {
        guard !isShared else {
            throw KeychainError(
                .unsupported, "a shared daemon has no Secret Service, which is for one user's session",
                nextStep: "use a personal daemon, which has no --listen")
        }
        try secretServiceTurn.holding {
            guard secretServiceBus == nil else { return }
            let service = try SecretService(at: address, keeper: keeper)
            secretService.withLock { $0 = service }
        }
    }

    /// The daemon connects to no address that a client names, so the client's bus must be its own.
    func serveSecrets(toClientOn bus: String) throws {
        if secretServiceBus == bus { return }
        guard secretServiceBus == nil, let own = try? BusAddress.ofSession(), own.text == bus else {
            throw KeychainError(
                .unsupported, "the daemon was not started on this session's bus",
                nextStep: "end it with `keyhold lock --stop`, and run this again")
        }
        try serveSecrets(at: own)
    }

    /// Serves until ``stop()`` is called, or until nobody could find the daemon any more.
    package func run() throws {
        defer {
            stop()
            // The program ends when this returns, and a request that was under way still deserves its answer.
            connections.awaitEmpty(upTo: .seconds(2))
        }
        // On a thread of its own, since closing a keychain waits for the token.
        guard startThread({ [self] in keepHouse() }) else {
            throw KeychainError.system("start a thread", errno: EAGAIN)
        }
        try agent?.start { [keeper] in keeper.configuration.report("the SSH agent has ended: \($0)") }
        while !isStopped.load(ordering: .acquiring) {
            var waiting = pollfd(fd: listener.file.descriptor, events: Int16(POLLIN), revents: 0)
            guard poll(&waiting, 1, 500) > 0 else { continue }
            do {
                if let (socket, user) = try listener.accept() { admit(socket, of: user) }
            } catch {
                // Out of descriptors, or stopped. Either passes.
                usleep(20_000)
            }
        }
    }

    /// Locks the keychain, and drops every client.
    package func stop() {
        isStopped.store(true, ordering: .releasing)
        listener.close()
        agent?.stop()
        connections.dropAll()
        keeper.close()
        secretService.withLock { $0 }?.stop()
        claim.release()
    }

    private func keepHouse() {
        while !isStopped.load(ordering: .acquiring) {
            keeper.tidy()
            secretService.withLock { $0 }?.noticeLock()
            // Logging out removes the runtime directory. A daemon that stayed would hold the keys, and could not be locked.
            if !claim.stillHolds || !listener.isReachable, !isStopped.load(ordering: .acquiring) {
                keeper.configuration.report("the socket or the home has been removed, so the daemon ends")
                stop()
            }
            usleep(500_000)
        }
    }

    private func admit(_ socket: OpenFile, of user: uid_t) {
        // A client that is turned away tries again for a while.
        guard let seat = connections.admit(SocketStream(socket), of: user) else { return }
        let hasThread = startThread { [self] in
            defer { connections.remove(seat) }
            // Here, since reading about another process can wait for that process.
            guard let peer = try? Peer(of: socket), !isStopped.load(ordering: .acquiring) else { return }
            let channel = Channel(socket, sizeLimit: seat.allowance.frameLimit)
            ClientConnection(channel: channel, peer: peer, seat: seat, daemon: self).serve()
        }
        if !hasThread { connections.remove(seat) }
    }
}
