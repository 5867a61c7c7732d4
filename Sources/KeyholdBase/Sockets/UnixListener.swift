internal import CLinux
import Glibc

/// A listening Unix socket. No call on it, or on a client's socket, blocks.
package final class UnixListener: Sendable {
    package let file: OpenFile
    package let path: String
    /// `nil` for a socket that another process made, and goes on owning.
    private let inode: ino_t?

    /// Makes the socket. Unless it `admitsOthers`, only this user and root can connect.
    package init(path: String, admitsOthers: Bool = false) throws {
        let address = try SocketAddress(path)
        var status = stat()
        // A server that was killed leaves its socket behind, with nobody listening.
        if lstat(path, &status) == 0, status.st_mode & S_IFMT == S_IFSOCK,
            try address.call(connect, on: address.newSocket()) == ECONNREFUSED
        {
            unlink(path)
        }
        file = try address.newSocket()
        // Linux gives the file this mode, less the umask, as it makes it. So there is no moment in which it has another.
        fchmod(file.descriptor, admitsOthers ? 0o666 : 0o600)
        let failure = address.call(bind, on: file)
        guard failure != EADDRINUSE else {
            throw KeychainError(
                .duplicateItem, "\(path.quoted) exists, or another program listens there",
                nextStep: "stop that one, or choose another path")
        }
        guard failure == 0, !admitsOthers || chmod(path, 0o666) == 0, listen(file.descriptor, SOMAXCONN) == 0 else {
            throw KeychainError.system("listen at \(path.quoted)", errno: failure == 0 ? errno : failure)
        }
        self.path = FileSystem.absolute(path)
        inode = FileSystem.status(of: path)?.st_ino
    }

    /// Takes over a socket that this process was started with, as systemd hands them on.
    package init(inheriting descriptor: Int32) throws {
        var address = sockaddr_un()
        var size = socklen_t(MemoryLayout.size(ofValue: address))
        var (isListening, flagSize) = (Int32(0), socklen_t(MemoryLayout<Int32>.size))
        let status = withUnsafeMutableBytes(of: &address) {
            getsockname(descriptor, $0.baseAddress?.assumingMemoryBound(to: sockaddr.self), &size)
        }
        let name = withUnsafeBytes(of: address.sun_path) { String(decoding: $0.prefix { $0 != 0 }, as: UTF8.self) }
        guard status == 0, address.sun_family == AF_UNIX, !name.isEmpty,
            getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &isListening, &flagSize) == 0, isListening != 0
        else {
            throw KeychainError(
                .invalidInput, "descriptor \(descriptor) is not a listening Unix socket with a path",
                nextStep: "give the socket unit a ListenStream path, and Accept=no")
        }
        _ = fcntl(descriptor, F_SETFD, FD_CLOEXEC)
        _ = fcntl(descriptor, F_SETFL, O_NONBLOCK)
        (file, path, inode) = (OpenFile(owning: descriptor, name: name.quoted), FileSystem.absolute(name), nil)
    }

    deinit { close() }

    /// False once the file has been removed, or another socket has been made in its place, as systemd does unasked.
    package var isReachable: Bool { FileSystem.status(of: path).map { inode ?? $0.st_ino == $0.st_ino } == true }

    /// Refuses new clients, and removes the file unless something else has taken its name.
    package func close() {
        guard let inode else { return }
        if FileSystem.status(of: path)?.st_ino == inode { unlink(path) }
        shutdown(file.descriptor, Int32(SHUT_RDWR))
    }

    /// The next client that is waiting, if there is one. Throws when out of descriptors.
    package func accept() throws -> (socket: OpenFile, user: uid_t)? {
        let descriptor = keyhold_accept(file.descriptor)
        guard descriptor >= 0 else {
            if [EAGAIN, EINTR, ECONNABORTED].contains(errno) { return nil }
            throw KeychainError.system("accept a client")
        }
        let socket = OpenFile(owning: descriptor, name: "a client")
        return (try? Peer.credentials(of: socket)).map { (socket, $0.user) }
    }
}
