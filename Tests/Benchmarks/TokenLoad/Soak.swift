import FoundationEssentials
import Keyhold
import KeyholdTesting

/// A million mixed operations in ten rounds, with the token unplugged and plugged in again before each.
struct Soak {
    private struct Footprint {
        let kibibytes: Int
        let descriptors: Int
        let sessions: Int
    }

    private static let tasks: Int = 50
    private static let operationsPerTask: Int = 2_000
    /// Memory may grow by less than this after the first round, which is about two bytes an operation.
    private static let slackInKibibytes: Int = 2_048
    private let faults: TokenFaults

    /// SoftHSM keeps a little memory for each ECDH, which would hide a leak of our own.
    private let agreesOnKeys: Bool

    init(agreesOnKeys: Bool) throws {
        faults = try TokenFaults()
        self.agreesOnKeys = agreesOnKeys
    }

    func staysFlat() async throws -> Bool {
        var options = Keychain.Options()
        options.timeout = .seconds(60)
        options.onEvent = { _ in }
        return try await withTestKeychain(faults: faults, options: options) { keychain in
            let key = try await keychain.createKey()
            try await keychain.add(GenericPassword(service: "db", account: "app", value: "plum orchard"))
            var footprints: [Footprint] = []
            for round in 1...10 {
                faults.unplug()
                faults.plugIn()
                try await withThrowingDiscardingTaskGroup { group in
                    for _ in 0..<Self.tasks { group.addTask { try await work(on: keychain, with: key) } }
                }
                let now = try footprint()
                footprints.append(now)
                print(
                    "\(round * Self.tasks * Self.operationsPerTask) operations: \(now.kibibytes) KiB resident, \(now.descriptors) descriptors, \(now.sessions) sessions"
                )
            }
            let (first, last) = (footprints[0], footprints[9])
            return last.kibibytes - first.kibibytes < Self.slackInKibibytes && last.descriptors <= first.descriptors
                && last.sessions <= first.sessions
        }
    }

    private func work(on keychain: Keychain, with key: PrivateKey) async throws {
        for step in 0..<Self.operationsPerTask {
            switch step % 100 {
            case 0 where step == 0:
                try await keychain.upsert(GenericPassword(service: "db", account: "app", value: "pear orchard"))
            case 1 where agreesOnKeys: _ = try await key.sharedSecret(with: key.publicKey)
            case 2..<6: try await keychain.checkHealth()
            case 6..<30: _ = try await keychain.first(.genericPasswords.service("db").account("app"))
            default: _ = try await key.sign(Data("message \(step)".utf8))
            }
        }
    }

    private func footprint() throws -> Footprint {
        let status = String(decoding: try FileSystem.read("/proc/self/status", limit: 1 << 16), as: UTF8.self)
        let resident = status.split(separator: "\n").first { $0.hasPrefix("VmRSS:") }?.filter(\.isNumber)
        guard let kibibytes = resident.flatMap({ Int($0) }) else {
            throw KeychainError(.systemFailure, "the kernel does not report resident memory", nextStep: "run on Linux")
        }
        return Footprint(
            kibibytes: kibibytes, descriptors: try FileSystem.entries(of: "/proc/self/fd").count,
            sessions: faults.openSessionCount)
    }
}
