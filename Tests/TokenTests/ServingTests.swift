import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// What a server relies on when its token is slow, hung or gone.
struct ServingTests {
    let faults: TokenFaults
    let message = Data("ship it".utf8)

    init() throws { faults = try TokenFaults() }

    private func withKey(
        _ adjust: (inout Keychain.Options) -> Void, then body: (Keychain, PrivateKey) async throws -> Void
    ) async throws {
        let test = try await WorkerPool.general.run(.awaitOutcome) { try TestKeychain(faults: faults) }
        defer { test.remove() }
        try await test.keychain.createKey(named: "release")
        await test.keychain.close()
        // The options apply only from here, so that a short deadline cannot fail the making of the key.
        var options = Keychain.Options()
        adjust(&options)
        let keychain = try await WorkerPool.general.run(.awaitOutcome) { [options] in try test.reopen(options: options)
        }
        try await body(keychain, #require(try await keychain.first(.privateKeys.named("release"))))
        await keychain.close()
    }

    private func hungCalls(reach count: Int) async throws {
        try await WorkerPool.general.run(.awaitOutcome) { try waitUntil { faults.hungCallCount == count } }
    }

    @Test("A hung token misses deadlines while the store still answers")
    func aHungTokenMissesDeadlinesWhileTheStoreStillAnswers() async throws {
        try await withKey {
            // The calls that must succeed have the same deadline, and under Thread Sanitizer they can take seconds.
            $0.timeout = .seconds(15)
        } then: { keychain, key in
            let logins = faults.loginCount
            faults.hang()
            async let signing = asyncFailure { try await key.sign(message) }?.code
            async let probing = asyncFailure { try await keychain.checkHealth() }?.code
            let codes = await [signing, probing]
            #expect(codes == [.timedOut, .timedOut])
            #expect(try await keychain.count(.privateKeys) == 1)
            faults.resume()
            try await key.publicKey.verify(key.sign(message), for: message)
            #expect(faults.loginCount == logins)
        }
    }

    @Test("A cancelled call returns and a queued one never reaches the token")
    func aCancelledCallReturnsAndAQueuedOneNeverReachesTheToken() async throws {
        try await withKey {
            $0.maximumSessions = 1
        } then: { _, key in
            let uses = faults.keyUseCount
            faults.hang()
            let calls = (0..<4).map { _ in Task { await asyncFailure { try await key.sign(message) }?.code } }
            try await hungCalls(reach: 1)
            for call in calls {
                call.cancel()
                #expect(await call.value == .cancelled)
            }
            faults.resume()
            _ = try await key.sign(message)
            #expect(faults.keyUseCount == uses + 2)
        }
    }

    @Test("Calls past the queue limit are turned away") func callsPastTheQueueLimitAreTurnedAway() async throws {
        try await withKey {
            ($0.maximumSessions, $0.maximumQueuedCalls) = (2, 5)
        } then: { _, key in
            faults.hang()
            let codes = await withTaskGroup(of: KeychainError.Code?.self) { group in
                for _ in 0..<20 { group.addTask { await asyncFailure { try await key.sign(message) }?.code } }
                var codes: [KeychainError.Code?] = []
                for await code in group {
                    codes.append(code)
                    if codes.count == 13 { faults.resume() }
                }
                return codes
            }
            #expect(codes == Array(repeating: .busy, count: 13) + Array(repeating: nil, count: 7))
        }
    }

    @Test("A batch uses every session and keeps its order") func aBatchUsesEverySessionAndKeepsItsOrder() async throws {
        try await withKey {
            $0.maximumSessions = 4
        } then: { _, key in
            let messages = (0..<50).map { Data("message \($0)".utf8) }
            faults.hang()
            async let signing = key.sign(batch: messages)
            try await hungCalls(reach: 4)
            faults.resume()
            let signatures = try await signing
            #expect(signatures.count == 50 && faults.openSessionCount == 4)
            for (signature, message) in zip(signatures, messages) { try key.publicKey.verify(signature, for: message) }
        }
    }

    @Test("The health check uses the token and follows it") func theHealthCheckUsesTheTokenAndFollowsIt() async throws {
        try await withKey {
            $0.reconnectTimeout = .zero
        } then: { keychain, _ in
            let uses = faults.keyUseCount
            try await keychain.checkHealth()
            #expect(faults.keyUseCount == uses + 1)
            faults.unplug()
            #expect(await asyncFailure { try await keychain.checkHealth() }?.code == .tokenAbsent)
            faults.plugIn()
            try await keychain.checkHealth()
        }
    }

    @Test("Queued calls share one wait for a lost token") func queuedCallsShareOneWaitForALostToken() async throws {
        // Forty waits in turn would pass the deadline.
        try await withKey {
            ($0.maximumSessions, $0.reconnectTimeout, $0.timeout) = (1, .seconds(1), .seconds(30))
        } then: {
            _, key in
            faults.unplug()
            let calls = (0..<40).map { _ in Task { await asyncFailure { try await key.sign(message) }?.code } }
            for call in calls { #expect(await call.value == .tokenAbsent) }
            faults.plugIn()
            try await key.publicKey.verify(key.sign(message), for: message)
        }
    }

    @Test("Events name the operation, the key and the outcome") func eventsNameTheOperationTheKeyAndTheOutcome()
        async throws
    {
        let events = Monitor<[KeychainEvent]>([])
        try await withKey { options in
            options.reconnectTimeout = .zero
            options.onEvent = { event in events.withLock { $0.append(event) } }
        } then: { keychain, key in
            try await keychain.add(GenericPassword(service: "db", account: "app", value: "plum orchard"))
            faults.setLatency(.milliseconds(20))
            _ = try await key.sign(message)
            faults.unplug()
            _ = await asyncFailure { try await key.sign(message) }?.code
        }
        let seen = events.withLock { $0 }
        try #require(seen.map(\.operation) == [.open, .read, .write, .sign, .sign])
        #expect(seen.map(\.key) == [nil, nil, nil, "release", "release"])
        #expect(seen.map(\.failure) == [nil, nil, nil, nil, .tokenAbsent])
        #expect(seen[3].duration >= .milliseconds(20))
    }

    @Test("Closing ends the calls in flight and every session") func closingEndsTheCallsInFlightAndEverySession()
        async throws
    {
        try await withKey { _ in
        } then: { keychain, key in
            faults.setLatency(.milliseconds(1))
            let calls = (0..<32).map { _ in
                Task {
                    await asyncFailure { () async throws -> Bool in while true { _ = try await key.sign(message) } }?
                        .code
                }
            }
            _ = try await key.sign(message)
            await keychain.close()
            for call in calls { #expect(await call.value == .keychainClosed) }
            #expect(faults.openSessionCount == 0)
        }
    }
}
