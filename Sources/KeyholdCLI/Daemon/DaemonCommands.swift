import Glibc
import Keyhold
import KeyholdDaemon

extension Option {
    fileprivate static let listen: Option = Option(
        "listen", "SOCKET", help: "Listen here, for every user who has a grant (default: your personal socket)")
    fileprivate static let sshSocket: Option = Option(
        "ssh-socket", "SOCKET",
        help: "Be an SSH agent here (default: beside your personal socket, or with --listen not at all)")
    static let secretService: Option = Option(
        "secret-service", help: "Be the session's keyring too, for secret-tool and every libsecret program")
    fileprivate static let lockAfter: Option = Option(
        "lock-after", "TIME", help: "Lock this long after each unlock, such as 15m or 8h (default: never)")
}

extension Command {
    static let daemon: Command = Command(
        name: "daemon", summary: "Hold the keychain for other programs, in the foreground until a signal ends it",
        options: [.listen, .sshSocket, .secretService, .lockAfter],
        example: "keyhold daemon --listen /run/keyhold/socket --pin-file /etc/keyhold/pin"
    ) { invocation in
        guard !invocation.has(.group) else {
            throw invocation.usageError("the daemon serves every access group, so --group does not apply")
        }
        let (path, sshPath) = (invocation[.listen], invocation[.sshSocket])
        guard path == nil || path != sshPath else {
            throw invocation.usageError("--listen and --ssh-socket name one path")
        }
        try invocation.refuseTogether(.listen, .secretService)
        let inherited = try SocketActivation(expecting: path, sshPath: sshPath)
        let access = try KeychainAccess(invocation)
        var configuration = KeychainKeeper.Configuration(home: try Home(invocation[.home]))
        (configuration.pin, configuration.timeLimit) = (access.pinReadEachTime, try invocation.timeLimit(.lockAfter))
        (configuration.options.passphrase, configuration.options.managementKey) = (
            access.options.passphrase, access.options.managementKey
        )
        configuration.person = try Pinentry.named() ?? Pinentry(program: "pinentry")
        configuration.report = { Report.note($0) }
        allowManyClients()
        // A log that nobody reads any more must not end the service.
        signal(SIGPIPE, SIG_IGN)
        let daemon = try inherited.persisting(report: configuration.report) {
            // Other users who are waiting for a restart would be refused by a socket that is theirs a moment later.
            let mask = umask(0)
            defer { umask(mask) }
            return try Daemon(configuration, at: path, sshAt: sshPath, inherited: inherited)
        }
        Termination.add { daemon.stop() }
        daemon.unlockIfAble()
        do {
            if invocation.has(.secretService) { try daemon.serveSecrets(at: BusAddress.ofSession()) }
        } catch let error as KeychainError where inherited.hasSockets {
            // If it ended, systemd would start it again for each client, and then give up the SSH agent's socket too.
            Report.note("there is no Secret Service until `keyhold unlock --secret-service`: \(error)")
        }
        try invocation.report.done(
            "listening at \(daemon.socket.quoted)" + (daemon.sshSocket.map { ", and for SSH at \($0.quoted)" } ?? "")
                + (daemon.secretServiceBus == nil ? "" : ", and as the Secret Service"),
            ["socket": JSON(daemon.socket), "sshSocket": JSON(daemon.sshSocket), "pid": JSON(Int(getpid()))])
        try daemon.run()
    }

    private static func allowManyClients() {
        let resource = __rlimit_resource_t(RLIMIT_NOFILE.rawValue)
        var limit = rlimit()
        getrlimit(resource, &limit)
        limit.rlim_cur = max(limit.rlim_cur, min(limit.rlim_max, 8192))
        setrlimit(resource, &limit)
    }
}

extension Invocation {
    /// The home, for a `job` on the files that tell its daemon what to serve.
    func daemonsHome(for job: String) throws -> Home {
        let home = try Home(self[.home])
        guard try home.holdsKeychain || DaemonAddress.named() == nil else { throw KeychainError.maintenance(job) }
        _ = try Settings(in: home)
        return home
    }

    /// `KEYHOLD_DAEMON` may name another home's daemon, whose keys must not be written into this home's files.
    func resolverOfDaemonsHome(for job: String) throws -> KeyResolver {
        let resolver = try KeyResolver(self)
        guard try resolver.keychain().home == Home(self[.home]).path else { throw KeychainError.maintenance(job) }
        return resolver
    }

    func timeLimit(_ option: Option) throws -> Duration? {
        let limit = try duration(option)
        guard limit != .zero else { throw usageError("--\(option.name) takes at least 1s; leave it out for no limit") }
        return limit
    }
}
