import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

/// A way to become root, so that a test can then become any user.
private enum Root {
    static let launcher: [String]? = [
        [], ["unshare", "--map-auto", "--map-root-user"], ["sudo", "--non-interactive"],
    ]
    .first { (try? Program.run($0 + ["setpriv", "--reuid=60600", "--regid=60600", "--clear-groups", "true"])) != nil }

    /// Under CI it is always true, so that the tests fail and never skip.
    static let shouldBeTried: Bool = ProcessInfo.processInfo.environment["CI"] == "true" || launcher != nil

    static func run(_ script: String, _ arguments: [String]) throws {
        let launcher = try #require(launcher, "these tests need root, subordinate user IDs, or sudo with no password")
        let python = ["/usr/bin/python3", "-B", "\(repositoryRoot)/Tests/DaemonTests/Users/\(script)"]
        let program = try Program(launcher + python + arguments)
        #expect(program.status == 0, "\(program.text)\(program.errors.suffix(10_000))")
    }
}

/// The scripts in `Users` run the real daemon, and talk to it with a client that knows only the protocol's page.
@Suite(.blocking, .enabled(if: Root.shouldBeTried, "this user cannot become others")) struct OtherUsersTests {
    @Test("Other users get what they are granted, and learn nothing else") func grantsHold() throws {
        try Root.run("grants.py", [Program.keyhold])
    }

    @Test("Idle, slow and malformed clients hold up nobody") func crowdsHoldUpNobody() throws {
        try Root.run("load.py", [Program.buildDirectory, "crowd", "320"])
    }

    @Test("nginx serves TLS with a granted key, through a restart and a rotation") func nginxServes() throws {
        try Root.run("nginx.py", [Program.keyhold, ModuleTests.module.get()])
    }

    @Test("A killed daemon loses no acknowledged write, and its clients carry on") func killsLoseNothing() throws {
        try Root.run("load.py", [Program.buildDirectory, "kills", "5"])
    }
}

@Suite struct ProtocolPageTests {
    /// The test of grants takes its kinds from those tables, so a new request cannot escape it.
    @Test("Every kind of frame is on the protocol's page, and every request in a table") func kindsAreListed() throws {
        let page = try String(contentsOfFile: "\(repositoryRoot)/docs/protocol.md", encoding: .utf8)
        let cells = page.split(separator: "\n").filter { $0.hasPrefix("| `") }.map { $0.split(separator: "|")[0] }
        for kind in Message.Kind.allCases {
            let isInProse = [.item, .damage, .change, .changed, .ask].contains(kind)
            #expect((isInProse ? page : cells.joined()).contains("`\(kind.rawValue)`"), "\(kind)")
        }
    }
}
