import FoundationEssentials
import Glibc

/// A connected socket on which every wait has an end: a deadline on ``Duration/sinceBoot``, or the current call's.
package struct SocketStream: Sendable {
    package enum Failure: Error {
        case ended
        case late
    }

    private let file: OpenFile

    package init(_ file: OpenFile) { self.file = file }

    /// Two sockets that are connected to each other.
    package static func pairOfSockets(blocking: Bool) throws -> (OpenFile, OpenFile) {
        var ends: [Int32] = [0, 0]
        let type = SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue | (blocking ? 0 : SOCK_NONBLOCK.rawValue)
        guard socketpair(AF_UNIX, Int32(type), 0, &ends) == 0 else { throw KeychainError.system("make a socket") }
        return (OpenFile(owning: ends[0], name: "a socket"), OpenFile(owning: ends[1], name: "a socket"))
    }

    /// Whether the other side will send no more, or ``stopReading()`` was called.
    package var hasEnded: Bool {
        let readHangUp: Int16 = 0x2000  // POLLRDHUP, which Swift's Glibc module hides.
        var request = pollfd(fd: file.descriptor, events: readHangUp, revents: 0)
        return poll(&request, 1, 0) > 0
    }

    package func stopReading() { shutdown(file.descriptor, Int32(SHUT_RD)) }

    package func stopWriting() { shutdown(file.descriptor, Int32(SHUT_WR)) }

    package func awaitInput(until deadline: Duration?) throws { try wait(for: POLLIN, until: deadline) }

    /// Exactly `count` bytes.
    package func read(_ count: Int, until deadline: Duration?) throws -> Secret {
        try Secret(capacity: count) { start in
            try transfer(count, waitingFor: POLLIN, until: deadline) {
                recv(file.descriptor, start + $0, count - $0, Int32(MSG_DONTWAIT))
            }
            return count
        }
    }

    package func write(_ bytes: some ContiguousBytes, until deadline: Duration?) throws {
        try bytes.withPointerAndCount { start, count in
            try transfer(count, waitingFor: POLLOUT, until: deadline) {
                send(file.descriptor, start + $0, count - $0, Int32(MSG_DONTWAIT | MSG_NOSIGNAL))
            }
        }
    }

    private func transfer(_ count: Int, waitingFor event: Int32, until deadline: Duration?, from step: (Int) -> Int)
        throws
    {
        var done = 0
        while done < count {
            let moved = retryingInterruptions { step(done) }
            guard moved > 0 || (moved < 0 && errno == EAGAIN) else { throw Failure.ended }
            if moved > 0 { done += moved } else { try wait(for: event, until: deadline) }
        }
    }

    private func wait(for event: Int32, until deadline: Duration?) throws {
        let longestNap: Duration = CallControl.current == nil ? .seconds(60) : .milliseconds(20)
        while true {
            let left = deadline.map { $0 - .sinceBoot } ?? longestNap
            guard left > .zero else { throw Failure.late }
            var request = pollfd(fd: file.descriptor, events: Int16(event), revents: 0)
            try CallControl.checkpoint()
            if poll(&request, 1, 1 + Int32(min(left, longestNap) / .milliseconds(1))) > 0 { return }
        }
    }
}
