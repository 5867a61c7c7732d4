import Glibc

/// The path of a Unix socket.
package struct SocketAddress: Sendable {
    package let path: String
    private let address: sockaddr_un

    package init(_ path: String) throws {
        var address = sockaddr_un(sun_family: sa_family_t(AF_UNIX), sun_path: sockaddr_un().sun_path)
        let capacity = MemoryLayout.size(ofValue: address.sun_path)
        guard (1..<capacity).contains(path.utf8.count), !path.utf8.contains(0) else {
            throw KeychainError(
                .invalidInput, "a socket's path must have from 1 to \(capacity - 1) bytes",
                nextStep: "choose a short one, for example in $XDG_RUNTIME_DIR")
        }
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8) }
        (self.path, self.address) = (path, address)
    }

    /// A connection on which no call blocks, with the user who listens there. `nil` if nobody does.
    package func connect() throws -> (socket: OpenFile, listener: uid_t)? {
        let socket = try newSocket()
        var backOff = BackOff(from: .milliseconds(1), to: .milliseconds(50), givingUpAfter: .seconds(10))
        while true {
            switch call(Glibc.connect, on: socket) {
            case 0: return (socket, try Peer.credentials(of: socket).user)
            case ENOENT, ECONNREFUSED: return nil
            // The listener's queue is full.
            case EAGAIN where try backOff.wait(): continue
            case let failure: throw KeychainError.system("connect to \(path.quoted)", errno: failure)
            }
        }
    }

    func newSocket() throws -> OpenFile {
        let descriptor = socket(
            AF_UNIX, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue | SOCK_NONBLOCK.rawValue), 0)
        guard descriptor >= 0 else { throw KeychainError.system("make a socket") }
        return OpenFile(owning: descriptor, name: "the socket \(path.quoted)")
    }

    /// Calls `bind` or `connect`, and returns the error's number or zero.
    func call(_ function: (Int32, UnsafePointer<sockaddr>?, socklen_t) -> Int32, on socket: OpenFile) -> Int32 {
        withUnsafeBytes(of: address) {
            let start = $0.baseAddress?.assumingMemoryBound(to: sockaddr.self)
            return function(socket.descriptor, start, socklen_t($0.count)) == 0 ? 0 : errno
        }
    }
}
