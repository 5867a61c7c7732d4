import Glibc
import Keyhold

/// One login for all the processes that a run of cosign starts, so that the PIN is asked for once.
///
/// The first of them starts a keeper, which has the same terminal and answers them all. Public keys in a file would
/// serve too, but would show names without the PIN, and go stale at each rotation.
struct CosignLogin {
    /// Set for the keeper alone, to cosign's process ID.
    private static let variable: String = "KEYHOLD_COSIGN_PROCESS"
    /// A program that uses cosign's library may never end.
    private static let longestLife: Duration = .seconds(600)

    let isKeeper: Bool
    private let invocation: Invocation
    private let cosign: pid_t
    private let address: SocketAddress

    /// `nil` where no login is needed, or a process can make its own without asking.
    init?(for request: CosignRequest, in invocation: Invocation) throws {
        let served = ProcessEnvironment[Self.variable].flatMap { pid_t($0) }
        if served == nil {
            guard request.needsKey, try !PINSource.isPINInEnvironment(),
                try TokenAdministration.isURI(request.keyName) || KeychainAccess(invocation).daemon() == nil
            else { return nil }
        }
        (self.invocation, isKeeper, cosign) = (invocation, served != nil, served ?? getppid())
        let home = try Home(invocation[.home])
        let personal = try DaemonAddress(personalTo: home)
        try personal.prepareDirectory()
        let subject = JSON(["\(cosign)", home.path, invocation[.group] ?? "", request.keyName]).serialized
        let name = try HashAlgorithm.sha256.digest(of: Bytes(subject.utf8)).prefix(5).hex
        address = try SocketAddress("\(FileSystem.parent(of: personal.path))/\(Self.prefix(for: home))\(name).kms")
    }

    /// Ends the keepers of a home by removing their sockets, and returns whether there were any.
    static func endAll(for home: Home) throws -> Bool {
        let (directory, prefix) = try (FileSystem.parent(of: DaemonAddress(personalTo: home).path), prefix(for: home))
        let names = ((try? FileSystem.entries(of: directory)) ?? []).filter {
            $0.hasPrefix(prefix) && $0.hasSuffix(".kms")
        }
        for name in names { try FileSystem.remove("\(directory)/\(name)") }
        return !names.isEmpty
    }

    private static func prefix(for home: Home) throws -> String {
        try HashAlgorithm.sha256.digest(of: Bytes(home.path.utf8)).prefix(3).hex
    }

    // MARK: In each process

    func answer(_ request: CosignRequest, message: OpenFile) throws -> JSON {
        do {
            var socket = try address.connect()?.socket
            if socket == nil {
                let complaint = try startKeeper().readAll(limit: CosignRequest.sizeLimit)
                // If it has failed, one that another process started at the same time may be there.
                socket = try address.connect()?.socket
                if socket == nil, let failure = try? JSONReader.object(in: Bytes(copying: complaint)) { return failure }
            }
            guard let socket else { throw SocketStream.Failure.ended }
            let stream = SocketStream(socket)
            try Self.send(request.json, on: stream)
            do {
                if request.hasMessage { try message.forEachChunk { try stream.write($0, until: nil) } }
            } catch is SocketStream.Failure {
                // The keeper has answered without the message, as it does when there is a digest.
            }
            stream.stopWriting()
            return try JSONReader.object(in: Self.receive(from: stream))
        } catch is SocketStream.Failure {
            throw KeychainError(
                .systemFailure, "the process that keeps the login for cosign gave no answer",
                nextStep: "try again, or run `keyhold unlock` first")
        }
    }

    /// Returns the keeper's output, which ends once it listens or has failed.
    private func startKeeper() throws -> OpenFile {
        let options = Option.common.filter { $0.value != nil }.compactMap { option in
            invocation[option].map { "--\(option.name)=\($0)" }
        }
        let (ours, theirs) = try SocketStream.pairOfSockets(blocking: true)
        _ = try ChildProcess(
            [FileSystem.absolute("/proc/self/exe")] + invocation.command.words + options + ["--"] + invocation.operands,
            environment: [Self.variable: "\(cosign)"], output: theirs)
        return ours
    }

    // MARK: In the keeper

    /// Answers cosign's own children until cosign ends, or the key cannot be had.
    func keep(keyNamed name: String) throws {
        let responder = try CosignResponder(invocation, asking: CosignUser(running: cosign, with: name))
        let listener = try UnixListener(path: address.path)
        Termination.add { listener.close() }
        try endWithCosign()
        try Self.releaseStandardStreams()
        while (try? SocketStream(listener.file).awaitInput(until: nil)) != nil {
            guard let socket = try listener.accept()?.socket, (try? Peer(of: socket))?.parentProcess == cosign,
                let request = try? CosignRequest(Self.receive(from: SocketStream(socket)))
            else { continue }
            let answer: JSON
            do {
                answer = try responder.answer(request, message: socket)
            } catch let error as KeychainError {
                answer = CosignResponder.answer(for: error)
            }
            // Before the answer, so that a second try starts a new keeper.
            if responder.key == nil { listener.close() }
            try? Self.send(Bytes(answer.serialized.utf8), on: SocketStream(socket))
            if responder.key == nil { return }
        }
    }

    /// cosign waits for a plug-in's pipes to close. Messages such as the call for a touch go to the terminal.
    private static func releaseStandardStreams() throws {
        let nothing = try OpenFile(path: "/dev/null", flags: O_RDWR)
        let messages = (try? OpenFile(path: "/dev/tty", flags: O_WRONLY | O_NOCTTY)) ?? nothing
        for (file, number) in [(nothing, STDIN_FILENO), (messages, STDERR_FILENO), (nothing, STDOUT_FILENO)] {
            withExtendedLifetime(file) { _ = dup2(file.descriptor, number) }
        }
    }

    /// Ends when cosign does, when the time is up, or when `keyhold lock` has removed the socket. It does so
    /// by a signal, which also ends a prompt that is open, puts the terminal back and logs the token out.
    private func endWithCosign() throws {
        let end = Duration.sinceBoot + Self.longestLife
        let isWatching = startThread { [cosign, path = address.path] in
            var isListening = true
            while kill(cosign, 0) == 0 || errno == EPERM, Duration.sinceBoot < end, isListening {
                // The pause comes after the look, so a keeper that removed the socket itself can send its last answer.
                isListening = FileSystem.exists(path)
                usleep(isListening ? 20_000 : 200_000)
            }
            kill(getpid(), SIGTERM)
        }
        guard isWatching else { throw KeychainError.system("start a thread", errno: EAGAIN) }
    }

    // MARK: Between them

    private static func send(_ json: Bytes, on stream: SocketStream) throws {
        try stream.write(Bytes(bigEndian: UInt32(json.count)) + json, until: nil)
    }

    private static func receive(from stream: SocketStream) throws -> Bytes {
        var header = ByteReader(Bytes(copying: try stream.read(4, until: nil)))
        guard let size = header.integer(UInt32.self), size <= CosignRequest.sizeLimit else {
            throw SocketStream.Failure.ended
        }
        return Bytes(copying: try stream.read(Int(size), until: nil))
    }
}
