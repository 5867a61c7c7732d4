import Dispatch
import Glibc
import Keyhold

/// A Unix socket that only its owner can reach. It stands in for a real server's network library.
struct Listener: Sendable {
    private let descriptor: Int32
    private let path: String

    init(path: String) throws {
        var address = sockaddr_un()
        address.sun_family = sa_family_t(AF_UNIX)
        guard path.utf8.count < MemoryLayout.size(ofValue: address.sun_path) else {
            throw KeychainError(.invalidInput, "the socket's path is too long", nextStep: "choose a shorter one")
        }
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8) }
        umask(0o077)
        let descriptor = socket(AF_UNIX, Int32(SOCK_STREAM.rawValue), 0)
        let status = withUnsafeBytes(of: address) {
            bind(descriptor, $0.assumingMemoryBound(to: sockaddr.self).baseAddress, socklen_t($0.count))
        }
        guard status == 0, listen(descriptor, 1_024) == 0 else {
            throw KeychainError(
                .systemFailure, "cannot listen: \(String(cString: strerror(errno)))",
                nextStep: "check the socket's path, and that no file has it")
        }
        self.descriptor = descriptor
        self.path = path
    }

    /// Ends after ``stop()``, once it has given every client that had connected by then.
    func connections() -> AsyncStream<Connection> {
        AsyncStream { stream in
            DispatchQueue(label: "accept").async {
                while true {
                    let client = accept(descriptor, nil, nil)
                    if client >= 0 {
                        stream.yield(Connection(descriptor: client))
                    } else if errno == EINVAL {
                        return stream.finish()
                    } else {
                        // Out of descriptors, most likely, until some requests end.
                        usleep(10_000)
                    }
                }
            }
        }
    }

    func stop() {
        unlink(path)
        shutdown(descriptor, Int32(SHUT_RDWR))
    }
}

/// One line in, one line out.
struct Connection: Sendable {
    private static let sizeLimit: Int = 1 << 16
    fileprivate let descriptor: Int32

    /// Empty if the line is too long, or the client falls silent for five seconds.
    func request() async -> String {
        await withCheckedContinuation { continuation in
            // A queue of its own gets a thread of its own, so that a slow client holds up no other.
            DispatchQueue(label: "read").async { continuation.resume(returning: readLine()) }
        }
    }

    func send(_ reply: String) {
        _ = Glibc.send(descriptor, reply + "\n", reply.utf8.count + 1, Int32(MSG_NOSIGNAL | MSG_DONTWAIT))
        close(descriptor)
    }

    private func readLine() -> String {
        var patience = timeval(tv_sec: 5, tv_usec: 0)
        setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, socklen_t(MemoryLayout<timeval>.size))
        var line: [UInt8] = []
        var chunk = [UInt8](repeating: 0, count: 4_096)
        while line.count < Self.sizeLimit {
            let count = read(descriptor, &chunk, chunk.count)
            guard count > 0 else { return "" }
            line += chunk.prefix(count)
            if let end = line.firstIndex(of: UInt8(ascii: "\n")) {
                return String(decoding: line[..<end], as: UTF8.self)
            }
        }
        return ""
    }
}
