import FoundationEssentials
import Keyhold
import KeyholdTesting

/// How near Keyhold comes to keeping every session of a slow token busy.
enum Throughput {
    private static let sessions: Int = 32
    private static let latency: Duration = .milliseconds(5)
    private static let ideal: Double = Double(sessions) * (.seconds(1) / latency)
    private static let target: Double = 0.9
    private static let message: Data = Data(repeating: 0x61, count: 100)

    static func meetsTarget() async throws -> Bool {
        let faults = try TokenFaults()
        var options = Keychain.Options()
        options.maximumSessions = sessions
        return try await withTestKeychain(faults: faults, options: options) { keychain in
            let key = try await keychain.createKey()
            faults.setLatency(latency)
            _ = try await signInTasks(with: key, each: 4)
            let tasks = try await share(of: "256 tasks", by: key) { try await signInTasks(with: key, each: 125) }
            let batch = try await share(of: "one batch", by: key) {
                try await key.sign(batch: Array(repeating: message, count: 32_000))
            }
            return min(tasks, batch) >= target
        }
    }

    private static func signInTasks(with key: PrivateKey, each count: Int) async throws -> [Data] {
        try await withThrowingTaskGroup(of: [Data].self) { group in
            for _ in 0..<256 {
                group.addTask {
                    var signatures: [Data] = []
                    for _ in 0..<count { signatures.append(try await key.sign(message)) }
                    return signatures
                }
            }
            return try await group.reduce(into: []) { $0 += $1 }
        }
    }

    /// The share of the ideal rate that `work` reaches. Its signatures are checked once the clock has stopped.
    private static func share(of name: String, by key: PrivateKey, _ work: () async throws -> [Data]) async throws
        -> Double
    {
        let start = ContinuousClock.now
        let signatures = try await work()
        let rate = Double(signatures.count) / (start.duration(to: .now) / .seconds(1))
        for signature in signatures { try key.publicKey.verify(signature, for: message) }
        print(
            "\(name): \(Int(rate)) signatures a second, \((rate / ideal * 1000).rounded(.down) / 1000) of the ideal \(Int(ideal)) (target \(target))"
        )
        return rate / ideal
    }
}
