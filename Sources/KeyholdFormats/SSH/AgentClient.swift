import Glibc

/// One connection to the agent. No call waits, and it holds one request at a time, which bounds its memory.
final class AgentClient {
    enum Progress {
        case waiting
        case request(AgentRequest)
        case ended
    }

    let file: OpenFile
    let user: uid_t
    /// Set while its reply is being made.
    var answering: Task<Void, Never>?
    private var input: Bytes = []
    private var output: ArraySlice<UInt8> = []
    private var lastReply: ContinuousClock.Instant = .now
    private var hasBeenServed: Bool = false

    init(_ file: OpenFile, user: uid_t) { (self.file, self.user) = (file, user) }

    deinit { answering?.cancel() }

    /// What to poll for. While answering that is nothing, but `poll` still reports a hang-up.
    var interest: pollfd {
        pollfd(fd: file.descriptor, events: Int16(answering != nil ? 0 : output.isEmpty ? POLLIN : POLLOUT), revents: 0)
    }

    /// When the agent is full it drops the lowest: stalled clients first, then idle ones, then those being answered.
    var keepPriority: (Int, ContinuousClock.Instant) {
        (answering != nil ? 2 : hasBeenServed && input.isEmpty && output.isEmpty ? 1 : 0, lastReply)
    }

    func reply(_ message: Bytes) {
        (answering, output, lastReply, hasBeenServed) = (nil, Bytes.sshString(message)[...], .now, true)
    }

    /// Does what the socket has become ready for.
    func advance() -> Progress {
        guard answering == nil else { return .ended }
        guard output.isEmpty else {
            let count = output.withPointerAndCount { send(file.descriptor, $0, $1, Int32(MSG_DONTWAIT | MSG_NOSIGNAL)) }
            output = output.dropFirst(max(count, 0))
            return count < 0 ? Self.progressAfterFailure : .waiting
        }
        while true {
            var reader = ByteReader(Bytes(input.prefix(4)))
            let length = reader.integer(UInt32.self).map(Int.init) ?? 0
            guard length <= AgentRequest.sizeLimit else { return .ended }
            guard input.count < 4 + length else {
                var message = exchange(&input, with: [])
                // It may hold a password, or a private key that `ssh-add` offers.
                defer { message.wipe() }
                message.removeFirst(4)
                return .request(AgentRequest(message))
            }
            var piece = Bytes(repeating: 0, count: min(4 + length - input.count, 1 << 14))
            defer { piece.wipe() }
            let count = recv(file.descriptor, &piece, piece.count, Int32(MSG_DONTWAIT))
            guard count > 0 else { return count == 0 ? .ended : Self.progressAfterFailure }
            input += piece.prefix(count)
        }
    }

    private static var progressAfterFailure: Progress { errno == EAGAIN || errno == EINTR ? .waiting : .ended }
}
