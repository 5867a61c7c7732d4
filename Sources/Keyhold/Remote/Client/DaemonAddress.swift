import Glibc

/// Where a daemon listens, and who may be trusted to listen there.
package struct DaemonAddress: Sendable {
    /// What `KEYHOLD_DAEMON` is set to so that no daemon is used.
    package static let forbidding: String = "none"

    package let path: String
    private let isPersonal: Bool

    package init(path: String) { (self.path, isPersonal) = (FileSystem.absolute(path), false) }

    /// The socket of a home's personal daemon, whether or not it runs.
    package init(personalTo home: Home) throws {
        let runtime = try ProcessEnvironment.path("XDG_RUNTIME_DIR").flatMap {
            $0.hasPrefix("/") && FileSystem.status(of: $0)?.st_uid == geteuid() ? "\($0)/keyhold" : nil
        }
        // A systemd unit must spell the name out, and knows only the usual home.
        let usual = UnixAccounts.homeDirectory(ofUser: geteuid()).map {
            FileSystem.absolute("\($0)/.local/share/keyhold")
        }
        let name =
            try home.path == usual ? "default" : HashAlgorithm.sha256.digest(of: Bytes(home.path.utf8)).prefix(8).hex
        (path, isPersonal) = ("\(runtime ?? "/tmp/keyhold-\(geteuid())")/\(name).sock", true)
    }

    /// Where a personal daemon has its SSH agent. The path is no longer than the socket's own, and so fits if that does.
    package var sshPath: String? { isPersonal ? path.dropLast("sock".count) + "ssh" : nil }

    package static var areForbidden: Bool { ProcessEnvironment["KEYHOLD_DAEMON"] == forbidding }

    /// The daemon that `KEYHOLD_DAEMON` names.
    package static func named() throws -> DaemonAddress? {
        try ProcessEnvironment.path("KEYHOLD_DAEMON").flatMap { areForbidden ? nil : DaemonAddress(path: $0) }
    }

    /// The daemon that serves `home`: the one that runs, or else a personal socket that systemd keeps for one.
    package static func serving(_ home: Home) throws -> DaemonAddress? {
        if let path = try DaemonClaim.socket(ofDaemonIn: home) { return DaemonAddress(path: path) }
        let personal = try DaemonAddress(personalTo: home)
        // Anybody can make a directory of that name, which must not keep its user from their keychain.
        return (try? personal.connect()) == nil ? nil : personal
    }

    /// Where a program goes that names no socket.
    package static func usual(for home: String?) throws -> DaemonAddress {
        guard !areForbidden else {
            throw KeychainError(
                .daemonUnavailable,
                "KEYHOLD_DAEMON is \(forbidding), as it is under `keyhold exec` and in test keychains",
                nextStep: "unset it, name a socket, or open the keychain with its PIN")
        }
        return try named() ?? serving(Home(home)) ?? DaemonAddress(personalTo: Home(home))
    }

    /// Makes the directory of a personal socket, and throws if it is somebody else's.
    package func prepareDirectory() throws {
        guard isPersonal else { return }
        let directory = FileSystem.parent(of: path)
        try FileSystem.makeDirectory(directory)
        var status = stat()
        guard lstat(directory, &status) != 0 || status.st_uid != geteuid() || status.st_mode & 0o022 != 0 else {
            return
        }
        throw KeychainError(
            .notPermitted, "\(directory.quoted) is not a directory that only you can write",
            nextStep: "remove it, or set XDG_RUNTIME_DIR to a directory of your own")
    }

    /// `nil` if nobody listens. Nothing is sent to a listener who could have put the socket there to collect secrets.
    func connect() throws -> (socket: OpenFile, listener: uid_t)? {
        guard let (socket, listener) = try SocketAddress(path).connect() else { return nil }
        var ownsDirectory: Bool {
            FileSystem.status(of: FileSystem.parent(of: path)).map { $0.st_uid == listener && $0.st_mode & 0o022 == 0 }
                == true
        }
        guard listener == geteuid() || (!isPersonal && (listener == 0 || ownsDirectory)) else {
            throw KeychainError(
                .notPermitted,
                "the user \(UnixAccounts.name(ofUser: listener).quoted) listens at \(path.quoted), where anybody could",
                nextStep: "have the daemon listen in a directory that it owns and nobody else can write")
        }
        return (socket, listener)
    }
}
