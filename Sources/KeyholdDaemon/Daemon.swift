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
    private let claim: DaemonClaim
    private let isStopped: Atomic<Bool> = Atomic(false)

    package var socket: String { listener.path }
    package var sshSocket: String? { agent?.listener.path }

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
        claim.release()
    }

    private func keepHouse() {
        while !isStopped.load(ordering: .acquiring) {
            keeper.tidy()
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
