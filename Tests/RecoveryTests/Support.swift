import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

extension Workspace {
    /// A keychain in `home`, with its recovery code in `code`. With no `options`, the keychain is not made.
    static func recoverable(initWith options: [String]? = [], environment: [String: String] = [:]) throws -> Workspace {
        var workspace = try Workspace(environment: [:], pin: pin)
        workspace.environment.merge(environment) { $1 }
        if let options { try workspace.run(keyhold: ["init", "--recovery-file", "code"] + options) }
        return workspace
    }

    var store: String { path("home/store.db") }

    func open(_ home: String = "home") throws -> Keychain {
        try Keychain.open(home: path(home), pin: .value(Secret(Self.pin)))
    }

    func diagnose(_ treatment: Diagnosis.Treatment = .reportOnly, home: String = "home") throws -> Diagnosis {
        try Keychain.diagnose(home: path(home), pin: .value(Secret(Self.pin)), treatment: treatment)
    }

    @discardableResult func sql(_ statements: String) throws -> String {
        try Program.run(["sqlite3", store, statements]).text
    }

    /// One of each thing that recovery treats differently.
    func stock() throws {
        try run("keyhold secret set portable", input: "travels")
        try run("keyhold secret set local --accessible when-unlocked-this-device-only", input: "stays")
        try run("keyhold key create hardware")
        try run("keyhold key create software --exportable")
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

/// How much the seeded tests try. `scripts/check/crashes` asks for more.
enum Effort {
    static let isExhaustive = ProcessInfo.processInfo.environment["CRASH_EXHAUSTIVE"] == "1"
    static let kills = ProcessInfo.processInfo.environment["CRASH_KILLS"].flatMap { Int($0) } ?? 21
    static let seed = ProcessInfo.processInfo.environment["CRASH_SEED"].flatMap { UInt64($0) } ?? 1
}

/// These tests block their threads and time their kills, so they take turns.
@Suite(.serialized) enum Recovering {}
