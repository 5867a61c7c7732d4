import Glibc
import Keyhold

/// The listening sockets that a service manager has started this process with, as `sd_listen_fds(3)` describes.
package struct SocketActivation: Sendable {
    private static let firstDescriptor: Int32 = 3
    /// The `FileDescriptorName` of the SSH agent's socket.
    private static let sshName: Substring = "ssh"

    private(set) var main: UnixListener?
    private(set) var ssh: UnixListener?

    package var hasSockets: Bool { main != nil || ssh != nil }

    /// No sockets.
    package init() {}

    /// Takes the sockets, and removes the variables that tell of them. So call it before any thread is started.
    ///
    /// The paths are those that the command line names, if it does.
    package init(expecting mainPath: String?, sshPath: String?) throws {
        let variables = ["LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"]
        let values = variables.map { ProcessEnvironment[$0] ?? "" }
        for name in variables { unsetenv(name) }
        // Otherwise they were meant for a process that started this one.
        guard pid_t(values[0]) == getpid() else { return }
        guard let count = Int32(values[1]), (0...2).contains(count) else {
            throw Self.misfit("LISTEN_FDS is \(values[1].quoted), and the daemon takes one socket or two")
        }
        let names = values[2].split(separator: ":", omittingEmptySubsequences: false)
        for position in 0..<count {
            let listener = try UnixListener(inheriting: Self.firstDescriptor + position)
            let isSSH =
                names.dropFirst(Int(position)).first == Self.sshName
                || sshPath.map(FileSystem.absolute) == listener.path
            guard (isSSH ? ssh : main) == nil else {
                throw Self.misfit("the daemon was started with two sockets for one purpose")
            }
            if let path = isSSH ? sshPath : mainPath, FileSystem.absolute(path) != listener.path {
                throw KeychainError(
                    .invalidInput, "the daemon was started with the socket \(listener.path.quoted), not \(path.quoted)",
                    nextStep: "leave out \(isSSH ? "--ssh-socket" : "--listen"), or change the unit's ListenStream")
            }
            if isSSH { ssh = listener } else { main = listener }
        }
    }

    /// Calls `start` until it succeeds, as it will once the keychain has been made, and meanwhile tells clients why not.
    ///
    /// If the process ended instead, the waiting client would have it started again and again, until the service
    /// manager gave up the socket for good. Without inherited sockets, the first failure is thrown.
    package func persisting(report: (String) -> Void, _ start: () throws -> Daemon) throws -> Daemon {
        let listeners = [main, ssh].compactMap { $0 }
        var waiting: [UnixListener] = []
        var lastReason: String?
        while true {
            do {
                return try start()
            } catch let error as KeychainError where !listeners.isEmpty {
                if exchange(&lastReason, with: error.reason) != error.reason { report("cannot serve yet: \(error)") }
                // Only those who came before this attempt, since the keychain may be there for any later one.
                for listener in waiting { turnAwayClient(of: listener, because: error) }
            }
            var events = listeners.map { pollfd(fd: $0.file.descriptor, events: Int16(POLLIN), revents: 0) }
            poll(&events, nfds_t(events.count), 2000)
            waiting = zip(listeners, events).filter { $1.revents != 0 }.map(\.0)
        }
    }

    /// The SSH agent's protocol has no place for a reason.
    private func turnAwayClient(of listener: UnixListener, because error: KeychainError) {
        guard let (socket, user) = try? listener.accept(), listener === main else { return }
        let forOthers = KeychainError(
            .daemonUnavailable, "the daemon cannot serve its keychain yet",
            nextStep: "ask its owner to read the service's journal")
        try? Channel(socket, sizeLimit: 0).send((user == geteuid() ? error : forOthers).message(), until: .sinceBoot)
    }

    private static func misfit(_ reason: String) -> KeychainError {
        KeychainError(
            .invalidInput, reason,
            nextStep: "give each socket unit one ListenStream, and the SSH agent's FileDescriptorName=ssh")
    }
}
