import KeyholdBase
import KeyholdPKCS11
import Synchronization
import Testing
import TokenSupport

struct ServerRestartTests {
    private final class Progress: Sendable {
        let signatures = Atomic(0)
        let isOver = Atomic(false)
    }

    @Test func aThousandTasksSignThroughTwentyRestarts() async throws {
        let server = try RealToken.restartable()
        var policy = TokenPolicy()
        policy.reconnectPatience = .seconds(60)
        let login = try TokenLogin(server, policy: policy)
        defer { login.close() }
        let key = try login.makeKey()
        let progress = Progress()

        try await withThrowingTaskGroup(of: Void.self) { group in
            defer { progress.isOver.store(true, ordering: .relaxed) }
            for _ in 0..<1000 {
                group.addTask {
                    repeat {
                        let isCorrect = try await login.token.workers.run(.abandon) { try key.signsCorrectly() }
                        if !isCorrect { Issue.record("a signature was wrong") }
                        progress.signatures.add(1, ordering: .relaxed)
                    } while !progress.isOver.load(ordering: .relaxed)
                }
            }
            try await WorkerPool.general.run(.awaitOutcome) {
                for _ in 0..<20 {
                    try server.restartServer()
                    let before = progress.signatures.load(ordering: .relaxed)
                    try waitUntil { progress.signatures.load(ordering: .relaxed) > before + 50 }
                }
            }
            progress.isOver.store(true, ordering: .relaxed)
            try await group.waitForAll()
        }
    }

    @Test func aServerThatStaysDownIsAnAbsentToken() throws {
        let server = try RealToken.restartable()
        var policy = TokenPolicy()
        policy.reconnectPatience = .milliseconds(100)
        let login = try TokenLogin(server, policy: policy)
        defer { login.close() }
        let key = try login.makeKey()
        server.killServer()
        try waitUntil { failure { try key.signsCorrectly() } != nil }
        #expect(failure { try key.signsCorrectly() }?.code == .tokenAbsent)
        try server.restartServer()
        try waitUntil { (try? key.signsCorrectly()) == true }
    }
}
