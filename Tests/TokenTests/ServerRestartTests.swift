import Foundation
import Harness
import Keyhold
import Synchronization
import Testing
import TokenSupport

struct ServerRestartTests {
    private final class Progress: Sendable {
        let signatures = Atomic(0)
        let isOver = Atomic(false)
    }

    @Test("A thousand tasks sign through twenty restarts") func aThousandTasksSignThroughTwentyRestarts() async throws {
        let served = try await WorkerPool.general.run(.awaitOutcome) { try ServedKeychain() }
        let progress = Progress()

        try await withThrowingTaskGroup(of: Void.self) { group in
            defer { progress.isOver.store(true, ordering: .relaxed) }
            for task in 0..<1000 {
                group.addTask {
                    let message = Data("from task \(task)".utf8)
                    repeat {
                        try await served.key.publicKey.verify(served.key.sign(message), for: message)
                        progress.signatures.add(1, ordering: .relaxed)
                    } while !progress.isOver.load(ordering: .relaxed)
                }
            }
            try await WorkerPool.general.run(.awaitOutcome) {
                for _ in 0..<20 {
                    try served.server.restartServer()
                    let before = progress.signatures.load(ordering: .relaxed)
                    try waitUntil { progress.signatures.load(ordering: .relaxed) > before + 50 }
                }
            }
            progress.isOver.store(true, ordering: .relaxed)
            try await group.waitForAll()
        }
    }

    @Test("A server that stays down is an absent token") func aServerThatStaysDownIsAnAbsentToken() throws {
        let served = try ServedKeychain(reconnectTimeout: .milliseconds(100))
        served.server.killServer()
        try waitUntil { failure { try served.keychain.checkHealth() } != nil }
        #expect(failure { try served.key.sign([1]) }?.code == .tokenAbsent)
        try served.server.restartServer()
        try served.key.publicKey.verify(served.key.sign([1]), for: [1])
    }
}

/// A keychain with one key, on a `p11-kit server` of its own.
private final class ServedKeychain: Sendable {
    let server: RealToken
    let keychain: Keychain
    let key: PrivateKey
    private let home: TemporaryDirectory

    init(reconnectTimeout: Duration = .seconds(60)) throws {
        server = try RealToken.restartable()
        home = try TemporaryDirectory()
        var options = Keychain.Options()
        options.reconnectTimeout = reconnectTimeout
        keychain = try Keychain.create(
            home: home.path, setup: Keychain.Setup(token: server.uri), pin: .value(Secret(server.pin)), options: options
        )
        key = try keychain.createKey()
    }

    deinit { keychain.close() }
}
