import FoundationEssentials
import Keyhold
import KeyholdTesting

/// What wrapping costs a key that is in use.
enum WrappedKeyCost {
    private static let target: Double = 0.9
    private static let message: Data = Data(repeating: 0x61, count: 100)

    /// Gives the default keychain this many more wrapped keys.
    static func fill(count: Int) throws {
        let keychain = try Keychain.open()
        for number in 0..<count { try keychain.createKey(named: "key-\(number)", in: .wrapped) }
    }

    /// The keys take short turns, so that both meet the same load, and the median turn counts.
    static func meetsTarget() throws -> Bool {
        try withTestKeychain { keychain in
            let (resident, wrapped) = try (keychain.createKey(), keychain.createKey(in: .wrapped))
            let turns = try (0..<101).map { _ in try (resident: rate(of: resident), wrapped: rate(of: wrapped)) }
            func median(_ figures: [Double]) -> Double { figures.sorted()[figures.count / 2] }
            let ratio = median(turns.map { $0.wrapped / $0.resident })
            print(
                "warm signatures a second: \(Int(median(turns.map(\.wrapped)))) wrapped, \(Int(median(turns.map(\.resident)))) resident, "
                    + "ratio \((ratio * 100).rounded(.down) / 100) (target at least \(target))")
            return ratio >= target
        }
    }

    private static func rate(of key: PrivateKey) throws -> Double {
        let start = ContinuousClock.now
        let signatures = try (0..<200).map { _ in try key.sign(message) }
        let elapsed = start.duration(to: .now)
        for signature in signatures { try key.publicKey.verify(signature, for: message) }
        return Double(signatures.count) / (elapsed / .seconds(1))
    }
}
