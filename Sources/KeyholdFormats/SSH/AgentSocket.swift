import Glibc

/// A listening Unix socket that only its owner and root can use.
final class AgentSocket: Sendable {
    let file: OpenFile
    private let path: String
    private let inode: ino_t?

    init(path: String) throws {
        var address = sockaddr_un(sun_family: sa_family_t(AF_UNIX), sun_path: sockaddr_un().sun_path)
        let capacity = MemoryLayout.size(ofValue: address.sun_path)
        guard (1..<capacity).contains(path.utf8.count), !path.utf8.contains(0) else {
            throw KeychainError(
                .invalidInput, "a socket's path must have from 1 to \(capacity - 1) bytes",
                nextStep: "choose a short one, for example in $XDG_RUNTIME_DIR")
        }
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8) }
        func call(_ function: (Int32, UnsafePointer<sockaddr>?, socklen_t) -> Int32, on file: OpenFile) -> Int32 {
            withUnsafeBytes(of: address) {
                let start = $0.baseAddress?.assumingMemoryBound(to: sockaddr.self)
                return function(file.descriptor, start, socklen_t($0.count)) == 0 ? 0 : errno
            }
        }
        var status = stat()
        // An agent that was killed leaves its socket behind, with nobody listening.
        if lstat(path, &status) == 0, status.st_mode & S_IFMT == S_IFSOCK,
            try call(connect, on: Self.open()) == ECONNREFUSED
        {
            unlink(path)
        }
        file = try Self.open()
        // Linux gives the file this mode as it makes it, which leaves no moment in which others can connect.
        fchmod(file.descriptor, 0o600)
        let failure = call(bind, on: file)
        guard failure != EADDRINUSE else {
            throw KeychainError(
                .duplicateItem, "\(path.quoted) exists, or another agent listens there",
                nextStep: "stop that one, or choose another path")
        }
        guard failure == 0, listen(file.descriptor, SOMAXCONN) == 0 else {
            throw KeychainError.system("listen at \(path.quoted)", errno: failure == 0 ? errno : failure)
        }
        self.path = FileSystem.absolute(path)
        inode = FileSystem.status(of: path)?.st_ino
    }

    deinit { close() }

    /// Refuses new clients, and removes the file unless something else has taken its name.
    func close() {
        if FileSystem.status(of: path)?.st_ino == inode { unlink(path) }
        shutdown(file.descriptor, Int32(SHUT_RDWR))
    }

    /// The next client that is waiting, if there is one and it is this user or root. Throws when out of descriptors.
    func accept() throws -> OpenFile? {
        let descriptor = Glibc.accept(file.descriptor, nil, nil)
        guard descriptor >= 0 else {
            if [EAGAIN, EINTR, ECONNABORTED].contains(errno) { return nil }
            throw KeychainError.system("accept a client")
        }
        let client = OpenFile(owning: descriptor, name: "a client")
        _ = fcntl(descriptor, F_SETFD, FD_CLOEXEC)
        // A struct ucred, which Swift does not import: the process, the user and the group.
        var peer: [uid_t] = [.max, .max, .max]
        var size = socklen_t(3 * MemoryLayout<uid_t>.size)
        return getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && [0, geteuid()].contains(peer[1])
            ? client : nil
    }

    private static func open() throws -> OpenFile {
        let descriptor = socket(
            AF_UNIX, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue | SOCK_NONBLOCK.rawValue), 0)
        guard descriptor >= 0 else { throw KeychainError.system("make a socket") }
        return OpenFile(owning: descriptor, name: "the agent's socket")
    }
}
