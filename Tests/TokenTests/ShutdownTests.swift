import Foundation
import Harness
import Keyhold
import KeyholdTesting
import TestSupport
import Testing
import TokenSupport

/// Closing a keychain that has calls waiting, and what its observer is told.
struct ShutdownTests {
    @TaskLocal static var request: String = "-"

    let faults: TokenFaults
    let message = Data("ship it".utf8)
    let seen = Monitor<[String]>([])

    init() throws { faults = try TokenFaults() }

    private var observed: Keychain.Options {
        var options = Keychain.Options()
        options.observer = { [seen] event in
            let words = [Self.request, event.operation.name, event.key, event.failure?.name]
            seen.withLock { $0.append(words.compactMap { $0 }.joined(separator: " ")) }
        }
        return options
    }

    private func blocking<Value: Sendable>(_ body: @escaping @Sendable () throws -> Value) async throws -> Value {
        try await WorkerPool.general.run(.awaitOutcome, body)
    }

    /// Starts a call, and returns once that has suspended, by which time the keychain has accepted or refused it.
    private func accepted(_ call: @escaping @Sendable () async throws -> Void) async -> Task<KeychainError.Code?, Never>
    {
        let task = Task(executorPreference: OneThread.shared) { await asyncFailure(of: call)?.code }
        await Task(executorPreference: OneThread.shared) {}.value
        return task
    }

    private final class OneThread: TaskExecutor {
        static let shared = OneThread()
        private let queue = DispatchQueue(label: "calls")

        func enqueue(_ job: UnownedJob) { queue.async { job.runSynchronously(on: self.asUnownedTaskExecutor()) } }
    }

    @Test("Closing lets every waiting call finish, and refuses new ones", .alsoThroughDaemon) func draining()
        async throws
    {
        let faults = try TokenFaults()
        try await withTestKeychain(faults: faults) { keychain in
            let key = try await keychain.createKey(named: "release")
            faults.hang()
            var calls = [await accepted { _ = try await key.sign(batch: Array(repeating: message, count: 20)) }]
            for _ in 0..<40 { calls.append(await accepted { _ = try await key.sign(message) }) }
            let closing = await accepted { await keychain.close() }
            await expectAsyncFailure(.keychainClosed) { try await key.sign(message) }
            await expectAsyncFailure(.keychainClosed) { try await blocking { try keychain.count(.privateKeys) } }
            faults.resume()
            for call in calls + [closing] { #expect(await call.value == nil) }
        }
    }

    @Test("The blocking form waits for a blocking call") func drainingBlockingCalls() async throws {
        try await withTestKeychain(faults: faults) { keychain in
            let key = try await keychain.createKey(named: "release")
            faults.hang()
            async let signatures = blocking { try key.sign(batch: [message, message, message]) }
            try await blocking { try waitUntil { faults.hungCallCount == 1 } }
            async let isClean = blocking { keychain.close(within: .seconds(60)) }
            try await blocking { try waitUntil { failure { try keychain.count(.privateKeys) } != nil } }
            faults.resume()
            let (count, wasClean) = try await (signatures.count, isClean)
            #expect(count == 3 && wasClean && faults.openSessionCount == 0)
        }
    }

    @Test("A hung token holds up neither the closing nor the callers", .alsoThroughDaemon) func hungToken() async throws
    {
        let faults = try TokenFaults()
        try await withTestKeychain(faults: faults) { keychain in
            let key = try await keychain.createKey(named: "release")
            faults.hang()
            var calls: [Task<KeychainError.Code?, Never>] = []
            for _ in 0..<20 { calls.append(await accepted { _ = try await key.sign(message) }) }
            #expect(await !keychain.close(within: .milliseconds(100)))
            for call in calls { #expect(await call.value == .keychainClosed) }
        }
    }

    @Test("The observer hears once of each call, as its caller saw it and in its context") func observing() async throws
    {
        let test = try await blocking { try TestKeychain(faults: faults) }
        defer { test.remove() }
        try await test.keychain.createKey(named: "release")
        await test.keychain.close()
        var options = observed
        let worked = Monitor<[String]>([])
        options.onEvent = { event in worked.withLock { $0.append(event.failure?.name ?? event.operation.name) } }
        (options.maximumSessions, options.maximumQueuedCalls, options.timeout) = (1, 1, .seconds(30))
        let pin = PINSource.asyncCallback {
            await Task.yield()
            return test.pin
        }
        let keychain = try await Self.$request.withValue("start") {
            try await Keychain.open(home: test.home, pin: pin, options: options)
        }
        let key = try await keychain.findOrCreateKey(named: "release")
        _ = try await blocking { try Self.$request.withValue("blocking") { try key.sign(message) } }

        faults.hang()
        let late = await accepted { _ = try await Self.$request.withValue("a") { try await key.sign(message) } }
        try await blocking { try waitUntil { faults.hungCallCount == 1 } }
        let queued = await accepted { _ = try await Self.$request.withValue("b") { try await key.decrypt(message) } }
        _ = await accepted { try await Self.$request.withValue("c") { try await keychain.checkHealth() } }.value
        queued.cancel()
        _ = await (queued.value, late.value)
        #expect(worked.withLock { $0 } == ["open", "read", "sign"])
        faults.resume()
        await keychain.close()
        #expect(
            seen.withLock { $0 } == [
                "start open", "- find-or-create-key release", "blocking sign release", "c health-check busy",
                "b decrypt release cancelled", "a sign release timed-out",
            ])
    }

    @Test("A token that comes back is reported once") func tokenReconnection() async throws {
        var options = observed
        options.reconnectTimeout = .zero
        try await withTestKeychain(faults: faults, options: options) { keychain in
            let key = try await keychain.createKey(named: "release")
            #expect(!seen.withLock { exchange(&$0, with: []) }.contains("- reconnect-token"))
            faults.unplug()
            await expectAsyncFailure(.tokenAbsent) { try await key.sign(message) }
            faults.plugIn()
            for _ in 0..<2 { _ = try await key.sign(message) }
            #expect(
                seen.withLock { $0 } == [
                    "- sign release token-absent", "- reconnect-token", "- sign release", "- sign release",
                ])
        }
    }

    @Test("So are a database and a daemon", .blocking) func otherReconnections() throws {
        let user = try Workspace(environment: [:], pin: Workspace.pin)
        var (setup, options) = (Keychain.Setup(), observed)
        let url = try StoreKind.postgreSQL.newStore()
        (setup.store, options.reconnectTimeout) = (url, .zero)
        let direct = try Keychain.create(
            home: user.home, setup: setup, pin: .value(Secret(Workspace.pin)), options: options)
        defer { direct.close() }
        try PostgreSQLServer.shared.query(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
            at: url)
        seen.withLock { $0 = [] }
        #expect(try direct.count(.privateKeys) == 0)
        #expect(seen.withLock { exchange(&$0, with: []) } == ["- reconnect-store", "- read"])

        let socket = user.path("daemon.sock")
        func startDaemon() throws -> BackgroundServer {
            try BackgroundServer([Program.keyhold, "daemon", "--listen", socket], environment: user.environment) {
                BackgroundServer.isListening(at: socket)
            }
        }
        var daemon = try startDaemon()
        let connected = try Keychain.connect(to: socket, options: options)
        _ = daemon.terminate()
        expectFailure(.daemonUnavailable) { try connected.count(.privateKeys) }
        daemon = try startDaemon()
        #expect(try connected.count(.privateKeys) == 0)
        #expect(seen.withLock { $0 } == ["- open", "- read daemon-unavailable", "- reconnect-daemon", "- read"])
        _ = daemon.terminate()
    }

    @Test("An async PIN callback passes its error on, and is cancelled with its caller", .alsoThroughDaemon)
    func asyncPIN() async throws {
        try await withTestKeychain { keychain in
            keychain.lock()
            await expectAsyncFailure(.missingPIN) {
                try await keychain.unlock(
                    pin: .asyncCallback { throw KeychainError(.missingPIN, "no vault", nextStep: "wait") })
            }
            let (steps, sink) = AsyncStream<String>.makeStream()
            let slow = PINSource.asyncCallback {
                sink.yield("asked")
                defer { sink.yield("ended") }
                try await Task.sleep(for: .seconds(3_600))
                return "never"
            }
            let unlocking = await accepted { try await keychain.unlock(pin: slow) }
            for await step in steps {
                guard step == "asked" else { break }
                unlocking.cancel()
            }
            #expect(await unlocking.value == .cancelled && keychain.isLocked)
        }
    }
}
