import Keyhold
import KeyholdDaemon

extension Option {
    fileprivate static let stop: Option = Option("stop", help: "End the daemon too, as before an upgrade")
    fileprivate static let unlockFor: Option = Option(
        "for", "TIME", help: "Lock again after this long, such as 15m or 8h")
}

extension Command {
    static let unlock: Command = Command(
        name: "unlock", summary: "Give the PIN once, so that later commands need none; starts your daemon",
        options: [.unlockFor, .secretService], example: "keyhold unlock --for 8h"
    ) { invocation in
        let (access, limit) = (try KeychainAccess(invocation), try invocation.timeLimit(.unlockFor))
        let choice = try DaemonChoice(invocation)
        let bus = try invocation.has(.secretService) ? BusAddress.ofSession().text : nil
        let running = try choice.running(options: access.options)
        let daemon = try running ?? choice.start(options: access.options)
        do {
            try daemon.unlock(pin: access.pin, for: limit, servingSecretsOn: bus)
        } catch let error as KeychainError where error.code == .missingPIN {
            throw error.advising("or supply it with --pin-file or --pin-command")
        }
        let status = try daemon.status()
        guard bus == nil || status.secretService != nil else {
            throw KeychainError(
                .unsupported, "the daemon is unlocked, but is of a version that has no Secret Service",
                nextStep: "end it with `keyhold lock --stop`, and run this again")
        }
        let ends = (status.isShared ? "`keyhold lock`" : "`keyhold lock` or a suspend")
        try invocation.report.done(
            "unlocked \(status.secondsLeft.map { "for \(describeTime($0)), or " } ?? "")until \(ends)",
            JSON(status, of: daemon))
    }

    static let lock: Command = Command(
        name: "lock", summary: "Have the daemon close the keychain and forget the PIN", options: [.stop],
        example: "keyhold lock"
    ) { invocation in
        let choice = try DaemonChoice(invocation)
        let hadKeeper = (try? CosignLogin.endAll(for: Home(invocation[.home]))) == true
        guard let daemon = try choice.namedOrRunning() else {
            return try invocation.report.done(
                hadKeeper ? "ended the login that was kept for cosign" : "no daemon runs, so nothing was unlocked",
                JSON(nil, of: nil))
        }
        try daemon.lock(andStop: invocation.has(.stop))
        try invocation.has(.stop)
            ? invocation.report.done("locked, and stopped the daemon", JSON(nil, of: nil))
            : invocation.report.done("locked", JSON(daemon.status(), of: daemon))
    }

    static let status: Command = Command(
        name: "status", summary: "Show whether the daemon runs, and whether it is unlocked", example: "keyhold status"
    ) { invocation in
        let daemon = try DaemonChoice(invocation).running()
        try invocation.report.details(JSON(daemon?.status(), of: daemon))
    }

    private static func describeTime(_ seconds: Int) -> String {
        let units = [(86_400, "d"), (3600, "h"), (60, "m")]
        return units.first { seconds.isMultiple(of: $0.0) }.map { "\(seconds / $0.0)\($0.1)" } ?? "\(seconds)s"
    }
}

extension JSON {
    fileprivate init(_ status: DaemonControl.Status?, of daemon: DaemonControl?) {
        self = [
            "running": .bool(status != nil), "unlocked": .bool(status?.isUnlocked == true),
            "mode": JSON(status.map { $0.isShared ? "shared" : "personal" }), "secondsLeft": JSON(status?.secondsLeft),
            "socket": JSON(daemon?.socket), "sshSocket": JSON(status?.sshSocket), "pid": JSON(status?.process),
            "secretService": JSON(status?.secretService),
        ]
    }
}
