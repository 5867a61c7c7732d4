import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

/// Several copies of the example server on one keychain, in each way that they can share it.
@Suite(.blocking, .serialized) struct ReplicaTests {
    private static let message = Data("ship it".utf8)
    private static let signing = "sign \(message.base64EncodedString())"

    @Test("Four replicas that start at once make one key between them", arguments: StoreKind.allCases, [false, true])
    func startingAtOnce(store: StoreKind, throughDaemon: Bool) throws {
        let site = try Site(store, throughDaemon: throughDaemon)
        let replicas = try site.start(4)
        let publicKey = try site.publicKey(version: 1)
        for replica in replicas {
            #expect(
                try Client(replica.socket).ask("public-key")
                    == "ok 1 \(publicKey.export(as: .der).base64EncodedString())")
            #expect(try Self.version(of: Client(replica.socket).ask(Self.signing), among: [1: publicKey]) == 1)
        }
        #expect(try site.owner.count(.privateKeys.includingRetired()) == 1)
        // A replica that lost the race must have destroyed the key that it made.
        let uri = try #require(site.owner.first(.privateKeys.named("api"))?.uri)
        let byLabel = uri.replacing(#/\bid=[^;?]*/#, with: "object=api")
        #expect(
            try PrivateKey(uri: byLabel, pin: .value(Secret(Workspace.pin)), home: site.user.home).publicKey
                == publicKey)
    }

    @Test(
        "No signature fails while the key is rotated and its old versions deleted", arguments: StoreKind.allCases,
        [false, true])
    func rotationUnderLoad(store: StoreKind, throughDaemon: Bool) throws {
        let site = try Site(store, throughDaemon: throughDaemon)
        let replicas = try site.start(2)
        var publicKeys = [1: try site.publicKey(version: 1)]
        let loads = replicas.map { Load(on: $0.socket) }
        for version in 2...4 {
            for load in loads { try load.wait(forVersion: version - 1) }
            publicKeys[version] = try site.owner.rotateKey(named: "api").publicKey
            // The first rotation is found by looking, and the others by finding the old key gone.
            if version > 2 { #expect(try site.owner.deleteKey(named: "api@\(version - 1)") == 1) }
        }
        for load in loads {
            try load.wait(forVersion: 4)
            let (replies, refusals) = load.stop()
            #expect(refusals == 0)
            #expect(try Set(replies.map { try Self.version(of: $0, among: publicKeys) }) == [1, 2, 3, 4])
        }
    }

    @Test("A shutdown answers every client that had connected", arguments: StoreKind.allCases, [false, true])
    func shutdown(store: StoreKind, throughDaemon: Bool) throws {
        let site = try Site(store, throughDaemon: throughDaemon)
        let replica = try site.start(1)[0]
        let publicKeys = [1: try site.publicKey(version: 1)]
        let load = Load(on: replica.socket)
        try load.wait(forVersion: 1)
        let clients = try (0..<40).map { _ in try Client(replica.socket) }
        for client in clients[..<20] { client.send(Self.signing) }

        let status = Monitor<Int32?>(nil)
        let server = replica.server
        Thread.detachNewThread {
            let ended = server.terminate()
            status.withLock { $0 = ended }
        }
        try waitUntil { !FileSystem.exists(replica.socket) }
        for client in clients[20...] { client.send(Self.signing) }
        let replies = clients.map { $0.reply() }
        try waitUntil { status.withLock { $0 != nil } }

        for reply in replies + load.stop().replies { #expect(try Self.version(of: reply, among: publicKeys) == 1) }
        #expect(status.withLock { $0 } == 0)
    }

    @Test("A process that makes a key still finds the one that another made just before", arguments: [false, true])
    func keysOfOthers(behindServer: Bool) throws {
        let token = try behindServer ? RealToken.restartable() : nil
        let pin = token?.pin ?? Workspace.pin
        let user = try Workspace(environment: token?.environment ?? [:], pin: pin)
        let keychain = try Keychain.create(home: user.home, setup: .init(token: token?.uri), pin: .value(Secret(pin)))
        defer { withExtendedLifetime(token) { keychain.close() } }
        try user.run(keyhold: "key", "create", "theirs")
        try keychain.createKey(named: "ours")
        let theirs = try keychain.findOrCreateKey(named: "theirs")
        try theirs.publicKey.verify(theirs.sign(Self.message), for: Self.message)
    }

    /// The version that made the signature in `reply`, which must verify.
    private static func version(of reply: String, among publicKeys: [Int: PublicKey]) throws -> Int {
        let words = reply.split(separator: " ").map(String.init)
        try #require(words.count == 3 && words[0] == "ok", "the server answered \(reply.quoted)")
        let version = try #require(Int(words[1]))
        try #require(publicKeys[version]).verify(#require(Data(base64Encoded: words[2])), for: message)
        return version
    }

    /// A keychain with no keys, perhaps behind a daemon, and its owner in this process.
    private final class Site {
        let user: Workspace
        let owner: Keychain
        private let daemon: BackgroundServer?
        private let environment: [String: String]

        init(_ store: StoreKind, throughDaemon: Bool) throws {
            user = try Workspace(environment: ["KEYHOLD_DAEMON": "none"], pin: Workspace.pin)
            var setup = Keychain.Setup()
            setup.store = try store.newStore()
            owner = try Keychain.create(home: user.home, setup: setup, pin: .value(Secret(Workspace.pin)))
            let socket = user.path("daemon.sock")
            daemon =
                try throughDaemon
                ? BackgroundServer([Program.keyhold, "daemon", "--listen", socket], environment: user.environment) {
                    BackgroundServer.isListening(at: socket)
                } : nil
            environment = user.environment.merging(throughDaemon ? ["KEYHOLD_DAEMON": socket, "KEYHOLD_PIN": ""] : [:])
            { $1 }
        }

        deinit { owner.close() }

        func start(_ count: Int) throws -> [(socket: String, server: BackgroundServer)] {
            let replicas = try (0..<count).map { index in
                let socket = user.path("replica-\(index)")
                let command = ["\(Program.buildDirectory)/ServerExample", socket, "api"]
                return (socket: socket, server: try BackgroundServer(command, environment: environment) { true })
            }
            for (socket, server) in replicas {
                try #require((try? waitUntil { BackgroundServer.isListening(at: socket) }) != nil, "\(server.log)")
            }
            return replicas
        }

        func publicKey(version: Int) throws -> PublicKey {
            try #require(try owner.first(.privateKeys.named("api@\(version)"))).publicKey
        }
    }

    /// Three clients who each ask for one signature after another.
    private final class Load: Sendable {
        private let state = Monitor((replies: [String](), refusals: 0, running: 0, isStopped: false))

        init(on socket: String) {
            for _ in 0..<3 where startThread({ self.run(on: socket) }) { state.withLock { $0.running += 1 } }
        }

        func wait(forVersion version: Int) throws {
            func last() -> String { state.withLock { $0.replies.last ?? "" } }
            let delay = failure { try waitUntil { last().hasPrefix("ok \(version) ") } }
            try #require(delay == nil, "version \(version) never signed; the last answer was \(last().quoted)")
        }

        /// What each client that could connect was told, and how many could not.
        func stop() -> (replies: [String], refusals: Int) {
            state.withLock { $0.isStopped = true }
            try? waitUntil { state.withLock { $0.running == 0 } }
            return state.withLock { ($0.replies, $0.refusals) }
        }

        private func run(on socket: String) {
            defer { state.withLock { $0.running -= 1 } }
            while !state.withLock({ $0.isStopped }) {
                guard let reply = try? Client(socket).ask(ReplicaTests.signing) else {
                    return state.withLock { $0.refusals += 1 }
                }
                state.withLock { $0.replies.append(reply) }
                usleep(2_000)
            }
        }
    }

    private final class Client {
        private let descriptor = socket(AF_UNIX, Int32(SOCK_STREAM.rawValue) | Int32(SOCK_CLOEXEC.rawValue), 0)

        init(_ path: String) throws {
            var address = sockaddr_un()
            address.sun_family = sa_family_t(AF_UNIX)
            withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8.prefix($0.count - 1)) }
            let status = withUnsafeBytes(of: address) { [descriptor] in
                connect(descriptor, $0.assumingMemoryBound(to: sockaddr.self).baseAddress, socklen_t($0.count))
            }
            guard status == 0 else { throw KeychainError.system("connect") }
        }

        deinit { close(descriptor) }

        func send(_ request: String) {
            _ = Glibc.send(descriptor, request + "\n", request.utf8.count + 1, Int32(MSG_NOSIGNAL))
        }

        /// Empty if the server hangs up without one.
        func reply() -> String {
            var buffer = [UInt8](repeating: 0, count: 4_096)
            let count = recv(descriptor, &buffer, 4_096, Int32(MSG_WAITALL))
            return String(decoding: buffer.prefix(max(count, 0)), as: UTF8.self).trimmed
        }

        func ask(_ request: String) -> String {
            send(request)
            return reply()
        }
    }
}
