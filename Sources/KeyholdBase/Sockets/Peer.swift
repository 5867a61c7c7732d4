import Glibc

/// The process at the other end of a Unix socket, as it was when it connected.
///
/// The user and the groups are the kernel's word. The rest is a hint for people, since a process can call itself anything.
package struct Peer: Hashable, Sendable {
    package let user: uid_t
    /// The primary group first.
    package let groups: [gid_t]
    package let process: pid_t
    package let program: String?
    /// The program that started it, which says more where the peer is only a helper such as `keyhold` or `ssh`.
    package let parentProgram: String?

    /// This process.
    package static var current: Peer { Peer(user: geteuid(), groups: [getegid()], process: getpid()) }

    package init(user: uid_t, groups: [gid_t], process: pid_t) {
        (self.user, self.groups, self.process) = (user, groups, process)
        let own = Self.nameAndParent(of: process)
        (program, parentProgram) = (own?.name, own.flatMap { Self.nameAndParent(of: $0.parent)?.name })
    }

    package init(of socket: OpenFile) throws {
        let (process, user, group) = try Self.credentials(of: socket)
        try self.init(user: user, groups: [group] + Self.furtherGroups(of: socket), process: process)
    }

    package var isThisUser: Bool { user == geteuid() }

    /// As it is now, and `nil` once the process has gone.
    package var parentProcess: pid_t? { Self.nameAndParent(of: process)?.parent }

    /// Such as `"ssh" (process 4242 of "alice", started by "git")`.
    package var summary: String {
        let parent = parentProgram.map { ", started by \($0.quoted)" } ?? ""
        return
            "\(program?.quoted ?? "a program") (process \(process) of \(UnixAccounts.name(ofUser: user).quoted)\(parent))"
    }

    static func credentials(of socket: OpenFile) throws -> (process: pid_t, user: uid_t, group: gid_t) {
        // A struct ucred, which Swift does not import.
        var words: [UInt32] = [0, .max, .max]
        var size = socklen_t(3 * MemoryLayout<UInt32>.size)
        guard getsockopt(socket.descriptor, SOL_SOCKET, SO_PEERCRED, &words, &size) == 0 else {
            throw KeychainError.system("learn who is at the other end of a socket")
        }
        return (pid_t(bitPattern: words[0]), words[1], words[2])
    }

    private static func furtherGroups(of socket: OpenFile) throws -> [gid_t] {
        // The first call fails unless there are none, and says how much room they take.
        var size: socklen_t = 0
        guard getsockopt(socket.descriptor, SOL_SOCKET, SO_PEERGROUPS, nil, &size) != 0 else { return [] }
        var groups = [gid_t](repeating: .max, count: Int(size) / MemoryLayout<gid_t>.size)
        guard getsockopt(socket.descriptor, SOL_SOCKET, SO_PEERGROUPS, &groups, &size) == 0 else {
            throw KeychainError.system("learn the groups of a client")
        }
        return groups
    }

    /// The file reads `PID (NAME) STATE PARENT …`, and the name may itself hold brackets and spaces.
    private static func nameAndParent(of process: pid_t) -> (name: String, parent: pid_t)? {
        var line = Bytes(repeating: 0, count: 128)
        guard let count = try? OpenFile(path: "/proc/\(process)/stat").read(into: &line, count: line.count),
            let start = line[..<count].firstIndex(of: UInt8(ascii: "(")),
            let end = line[start..<count].lastIndex(of: UInt8(ascii: ")"))
        else { return nil }
        let parent = line[end..<count].split(separator: UInt8(ascii: " ")).dropFirst(2).first ?? []
        return (
            String(decoding: line[start + 1..<end], as: UTF8.self), pid_t(String(decoding: parent, as: UTF8.self)) ?? 0
        )
    }
}
