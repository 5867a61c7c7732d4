import Foundation
import Harness
import Keyhold
import Synchronization
import TestSupport
import Testing
import TokenSupport

extension Trait where Self == ConditionTrait {
    static var needsNamespaces: Self { .enabled(if: Namespaces.shouldBeTried, "this user may not make namespaces") }
}

/// Both ykcs11 and OpenSC number the slots in this order.
func keyURI(inSlot slot: Int) -> String {
    String(format: "pkcs11:id=%%%02X", [0x9A: 1, 0x9C: 2, 0x9D: 3, 0x9E: 4][slot] ?? slot - 0x82 + 5)
}

extension VirtualCard {
    /// Checks that everything of the owner's is as it was, that no try is spent, and that nobody is logged in.
    func expectNoHarm(at: SourceLocation = #_sourceLocation) throws {
        #expect(try memory.losses(since: original) == [], sourceLocation: at)
        #expect(try memory.pinTries == 3, sourceLocation: at)
        #expect(try login == .loggedOut, sourceLocation: at)
    }

    var filledSlots: [String] { get throws { try memory.slotsFilled(since: original) } }
}

extension Workspace {
    /// A module that keeps its transaction would stop every other card program for good.
    static let timeLimit = ["timeout", "--kill-after", "5", "60"]

    /// Someone with the card's PIN, and with its management key as a systemd credential.
    init(holding card: VirtualCard) throws {
        try self.init(environment: card.environment, pin: VirtualCard.pin)
        launcher = Self.timeLimit
        environment["CREDENTIALS_DIRECTORY"] = directory.path
        try write(VirtualCard.managementKey + "\n", to: "keyhold-so-pin")
    }

    /// The same, with a keychain on the card.
    static func withKeychain(on card: VirtualCard) throws -> Workspace {
        let user = try Workspace(holding: card)
        try user.run(keyhold: "init", "--token", "yubikey")
        return user
    }

    func withPassphrase() throws -> Workspace {
        var user = self
        user.environment["CREDENTIALS_DIRECTORY"] = directory.path
        try write("correct horse\n", to: "keyhold-passphrase")
        return user
    }
}

/// `keyhold ssh agent`, which stands for any process that keeps a keychain open.
struct RunningAgent {
    let server: BackgroundServer
    private let socket: String
    private let directory: TemporaryDirectory

    init(of user: Workspace, serving key: String) throws {
        directory = try TemporaryDirectory()
        try user.run(keyhold: "key", "public", key, "--format", "ssh", "-o", "\(directory.path)/key.pub")
        let socket = "\(directory.path)/socket"
        self.socket = socket
        server = try BackgroundServer(
            [Program.keyhold, "ssh", "agent", "--socket", socket, key], environment: user.environment
        ) { BackgroundServer.isListening(at: socket) }
    }

    /// Whether it gives a signature that `ssh-add` accepts. It throws if there is no answer at all.
    func signs() throws -> Bool {
        let check = try Program(
            Workspace.timeLimit + ["ssh-add", "-T", "\(directory.path)/key.pub"],
            environment: ["SSH_AUTH_SOCK": socket])
        try #require(check.status <= 1, "\(check.errors) \(server.log)")
        return check.status == 0
    }
}

/// Runs each piece of work on a thread of its own, and throws the first failure once all have ended.
func atOnce(_ works: [@Sendable () throws -> Void]) throws {
    final class Failures: Sendable { let list = Mutex<[any Error]>([]) }
    let (group, failures) = (DispatchGroup(), Failures())
    for work in works {
        group.enter()
        Thread.detachNewThread {
            do { try work() } catch { failures.list.withLock { $0.append(error) } }
            group.leave()
        }
    }
    group.wait()
    if let first = failures.list.withLock({ $0.first }) { throw first }
}
