import Glibc
import Keyhold

/// The daemon that `unlock`, `lock` and `status` mean: the one that `KEYHOLD_DAEMON` names, or else the home's.
struct DaemonChoice {
    private let homePath: String?
    private let named: DaemonAddress?

    init(_ invocation: Invocation) throws {
        homePath = invocation[.home]
        named = try homePath == nil ? DaemonAddress.named() : nil
    }

    /// Even where daemons are turned off, since `lock` must never say that one which is unlocked is not there.
    func running(options: Keychain.Options = Keychain.Options()) throws -> DaemonControl? {
        do {
            return try (named ?? DaemonAddress.serving(Home(homePath))).map {
                try DaemonControl(at: $0, options: options)
            }
        } catch let error as KeychainError
            where error.code == .daemonUnavailable && named.map({ !FileSystem.exists($0.path) }) == true
        {
            return nil
        }
    }

    /// Throws if a named daemon is not there, since the home's own may be, and unlocked.
    func namedOrRunning() throws -> DaemonControl? { try named.map { try DaemonControl(at: $0) } ?? running() }

    /// A daemon holds the old PIN, which may no longer be a secret. A shared one is left to go on serving.
    static func noteChangedPIN(for invocation: Invocation) {
        guard invocation.operands.isEmpty, !invocation.has(.token), let home = try? Home(invocation[.home]),
            let socket = try? DaemonClaim.socket(ofDaemonIn: home),
            let daemon = try? DaemonControl(at: DaemonAddress(path: socket)),
            let status = try? daemon.status(), status.isUnlocked
        else { return }
        let isLocked = !status.isShared && (try? daemon.lock()) != nil
        guard !invocation.has(.json) else { return }
        Report.note(
            isLocked
                ? "locked the daemon, which had the old PIN; the next command asks for the new one"
                : "the daemon still has the old PIN; give it the new one, and restart it")
    }

    /// Starts the home's personal daemon, apart from this terminal and with no PIN in its environment.
    func start(options: Keychain.Options) throws -> DaemonControl {
        if let named { return try DaemonControl(at: named, options: options) }
        // This refuses where daemons are turned off, since no later command would use the one that it started.
        _ = try DaemonAddress.usual(for: homePath)
        let home = try Home(homePath)
        _ = try Settings(in: home)
        // The daemon's messages go to a file in memory, since it outlives whoever could read a pipe.
        let (nothing, messages) = (
            try OpenFile(path: "/dev/null", flags: O_RDWR), try OpenFile.inMemory(named: "daemon")
        )
        let child = try ChildProcess(
            [FileSystem.absolute("/proc/self/exe"), "daemon", "--home=\(home.path)", "--json"],
            environment: ChildProcess.withoutPIN.merging(["CREDENTIALS_DIRECTORY": nil]) { $1 },
            detachedWith: [nothing, nothing, messages])
        var backOff = BackOff(from: .milliseconds(2), to: .milliseconds(20), givingUpAfter: .seconds(30))
        var hasEnded = false
        // If it has ended, another `unlock` may have been quicker, and that one's daemon may not listen yet.
        while !hasEnded || DaemonClaim.exists(on: home), try backOff.wait() {
            hasEnded = hasEnded || waitpid(child.id, nil, WNOHANG) != 0
            if let daemon = try running(options: options) { return daemon }
        }
        let error =
            (try? JSONReader.object(in: FileSystem.read(messages.pathInProcess, limit: 1 << 16)))?["error"] ?? .null
        throw KeychainError(
            .daemonUnavailable, "the daemon did not start" + (error["reason"].string.map { ": \($0)" } ?? ""),
            nextStep: error["nextStep"].string ?? "run `keyhold daemon` to see why")
    }
}
