import Foundation
import Keyhold
import TestSupport
import Testing

/// A directory with a keychain in `home` and its recovery code in `code`, worked on by the program and the library.
final class Machine {
    static let pin = "correct-horse-battery-staple"

    private let directory: TemporaryDirectory
    var environment: [String: String]

    /// With no `options`, the keychain is not made.
    init(initWith options: [String]? = [], environment: [String: String] = [:]) throws {
        directory = try TemporaryDirectory()
        self.environment = ["KEYHOLD_HOME": "\(directory.path)/home", "KEYHOLD_PIN": Self.pin].merging(environment) {
            $1
        }
        if let options { try run(["init", "--recovery-file", "code"] + options) }
    }

    var root: String { directory.path }
    var home: String { path("home") }
    var store: String { path("home/store.db") }

    func path(_ name: String) -> String { "\(root)/\(name)" }

    func open(_ home: String = "home") throws -> Keychain {
        try Keychain.open(home: path(home), pin: .value(Secret(Self.pin)))
    }

    func diagnose(_ treatment: Diagnosis.Treatment = .reportOnly, home: String = "home") throws -> Diagnosis {
        try Keychain.diagnose(home: path(home), pin: .value(Secret(Self.pin)), treatment: treatment)
    }

    func attempt(_ arguments: [String], input: String = "", environment added: [String: String] = [:]) throws -> Program
    {
        try Program(
            [Program.keyhold] + arguments, input: Data(input.utf8), environment: environment.merging(added) { $1 },
            directory: root)
    }

    func attempt(_ line: String) throws -> Program { try attempt(line.words) }

    @discardableResult func run(_ arguments: [String], input: String = "") throws -> Program {
        try Program.run(
            [Program.keyhold] + arguments, input: Data(input.utf8), environment: environment, directory: root)
    }

    @discardableResult func run(_ line: String, input: String = "") throws -> Program {
        try run(line.words, input: input)
    }

    func shell(_ script: String) throws { try Program.run(["sh", "-ec", script], directory: root) }

    @discardableResult func sql(_ statements: String) throws -> String {
        try Program.run(["sqlite3", store, statements]).text
    }

    func read(_ name: String) throws -> Data { try Data(contentsOf: URL(fileURLWithPath: path(name))) }

    func write(_ data: Data, to name: String) throws { try data.write(to: URL(fileURLWithPath: path(name))) }

    /// One of each thing that recovery treats differently.
    func stock() throws {
        try run("secret set portable", input: "travels")
        try run("secret set local --accessible when-unlocked-this-device-only", input: "stays")
        try run("key create hardware")
        try run("key create software --exportable")
    }
}

extension String {
    var words: [String] { split(separator: " ").map(String.init) }
}

extension Keychain {
    func set(_ account: String, to value: String) throws {
        try upsert(GenericPassword(account: account, value: Secret(value)))
    }

    func value(of account: String) throws -> String? {
        try first(.genericPasswords.account(account))?.value.revealString()
    }

    func passwords() throws -> [String: String] {
        Dictionary(try all(.genericPasswords).map { ($0.attributes.account, $0.value.revealString() ?? "") }) { $1 }
    }
}

extension PrivateKey {
    func requireWorking() throws { try publicKey.verify(sign(Data("message".utf8)), for: Data("message".utf8)) }
}

func failure(of body: () throws -> some Any) -> KeychainError.Code? {
    do {
        _ = try body()
        return nil
    } catch {
        return (error as? KeychainError)?.code ?? .systemFailure
    }
}

/// How much the seeded tests try. `scripts/check/crashes` asks for more.
enum Effort {
    static let isExhaustive = ProcessInfo.processInfo.environment["CRASH_EXHAUSTIVE"] == "1"
    static let kills = ProcessInfo.processInfo.environment["CRASH_KILLS"].flatMap { Int($0) } ?? 21
    static let seed = ProcessInfo.processInfo.environment["CRASH_SEED"].flatMap { UInt64($0) } ?? 1
}

/// SplitMix64.
struct SeededGenerator: RandomNumberGenerator {
    var state = Effort.seed

    mutating func next() -> UInt64 {
        state &+= 0x9E37_79B9_7F4A_7C15
        let first = (state ^ (state >> 30)) &* 0xBF58_476D_1CE4_E5B9
        let second = (first ^ (first >> 27)) &* 0x94D0_49BB_1331_11EB
        return second ^ (second >> 31)
    }
}

/// These tests block their threads and time their kills, so they take turns.
@Suite(.serialized) enum Recovering {}
