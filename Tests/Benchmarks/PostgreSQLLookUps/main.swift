import Foundation
import Keyhold
import TestSupport

// Times password look-ups among 1,000 items and among many, taking turns so that both meet the same noise.

func filledKeychain(_ count: Int, in directory: TemporaryDirectory) throws -> Keychain {
    var setup = Keychain.Setup()
    setup.store = try StoreKind.postgreSQL.newStore()
    let keychain = try Keychain.create(
        home: "\(directory.path)/\(count)", setup: setup, pin: .value(Secret(Randomness.bytes(count: 16).hex)))
    for start in stride(from: 0, to: count, by: 10_000) {
        try keychain.transaction { transaction in
            for number in start..<min(start + 10_000, count) {
                try transaction.add(
                    GenericPassword(service: "bench", account: "account \(number)", value: Secret("value \(number)")))
            }
        }
    }
    // What the server's own autovacuum would do within minutes.
    if let url = setup.store { try PostgreSQLServer.shared.query("VACUUM ANALYZE", at: url) }
    return keychain
}

func microseconds(toLookUpAmong count: Int, in keychain: Keychain) throws -> Double {
    let number = Int.random(in: 0..<count)
    let query = Query.genericPasswords.service("bench").account("account \(number)")
    let start = ContinuousClock.now
    let value = try keychain.first(query)?.value
    let time = start.duration(to: .now)
    guard value == Secret("value \(number)") else {
        throw KeychainError(.itemNotFound, "a look-up went wrong", nextStep: "run the tests")
    }
    return time / .microseconds(1)
}

let counts: [Int] = [1000, CommandLine.arguments.compactMap { Int($0) }.first { $0 > 1000 } ?? 1_000_000]
let directory: TemporaryDirectory = try TemporaryDirectory()
let keychains: [Keychain] = try counts.map { try filledKeychain($0, in: directory) }
var times: [[Double]] = [[], []]
for _ in 0..<200 {
    for side in 0...1 {
        times[side] += try (0..<100).map { _ in try microseconds(toLookUpAmong: counts[side], in: keychains[side]) }
    }
}
let medians: [Double] = times.map { $0.sorted()[$0.count / 2] }
for side in 0...1 {
    print("\(counts[side]) items: median \(Int(medians[side])) µs of \(times[side].count) random look-ups")
}
print("ratio: \(String(format: "%.2f", medians[1] / medians[0])) (target: at most 1.5)")
