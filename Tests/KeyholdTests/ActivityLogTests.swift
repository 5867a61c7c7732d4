import Foundation
import Harness
import KeyholdTesting
import Testing

@testable import Keyhold

@Suite(.blocking) struct ActivityLogTests {
    private struct Rollback: Error {}

    private let test: TestKeychain
    private let log: ActivityLog
    private let stranger: Peer = Peer(user: 54321, groups: [54321], process: 1)

    init() throws {
        test = try TestKeychain()
        log = try ActivityLog(Home(test.home))
    }

    private func entries() throws -> [JSON] {
        try FileSystem.read(log.path, limit: 1 << 20).split(separator: 0x0A).map {
            try JSONReader.object(in: Bytes($0))
        }
    }

    /// The lines after the two that enabled the log.
    private func summary() throws -> [String] {
        try entries().dropFirst(2).map {
            [$0["operation"], $0["item"]["account"], $0["item"]["name"], $0["outcome"]].compactMap(\.string)
                .joined(separator: " ")
        }
    }

    private func password(_ account: String) -> GenericPassword {
        GenericPassword(service: "app", account: account, value: "hunter2")
    }

    @Test("A key that is in use follows the switch, even in a read-only keychain") func switching() throws {
        try test.keychain.createKey(named: "web")
        var options = Keychain.Options()
        options.isReadOnly = true
        let key = try #require(try test.reopen(options: options).first(.privateKeys.named("web")))
        _ = try key.sign(Data([1]))
        try log.record(operation: "lock", by: stranger)
        #expect(!FileSystem.exists(log.path))
        try log.enable()
        _ = try key.sign(Data([2]))
        _ = try key.sharedSecret(with: PrivateKey(type: .p256).publicKey)
        try log.record(operation: "lock", by: stranger)
        _ = try log.disable()
        _ = try key.sign(Data([3]))
        #expect(
            try summary() == [
                "sign web done", "key-agreement web done", "lock done", "disable-log begun", "disable-log done",
            ])
    }

    @Test("Only what a transaction commits is logged as changed, though its reads stand") func transactions() throws {
        try test.keychain.add(password("old"))
        try log.enable()
        #expect(throws: Rollback.self) {
            try test.keychain.transaction {
                try $0.add(password("never"))
                _ = try $0.first(.genericPasswords.account("old"))
                throw Rollback()
            }
        }
        try test.keychain.transaction { transaction in
            try transaction.add(password("new"))
            // The second item collides with the first, so the whole step is undone.
            _ = try? transaction.update(.genericPasswords.service("app")) { $0.account = "same" }
        }
        try test.keychain.update(.genericPasswords.account("new")) { $0.account = "newer" }
        #expect(
            try summary() == [
                "read old done", "read old done", "read new done", "add new begun", "add new done", "read new done",
                "update newer begun", "update newer done",
            ])
        #expect(try entries().last?["formerly"]["account"].string == "new")
    }

    @Test("A change whose commit fails does not read as done") func failedCommit() throws {
        try log.enable()
        expectFailure(.diskFull) {
            try log.recording(operation: "grant") { throw KeychainError(.diskFull, "full", nextStep: "free some") }
        }
        #expect(try summary() == ["grant begun", "grant disk-full"])
    }

    @Test("A stranger's refusals are limited and counted, and crowd out nobody else's lines") func refusals() throws {
        try test.keychain.createKey(named: "web")
        try test.keychain.add(password("db"))
        try log.enable()
        func visit(by peer: Peer) -> Keychain {
            let grant = Grant(holder: .user(peer.user), accessGroup: "default", key: nil, rights: .use)
            return test.keychain.visited(by: Visitor(peer, grants: [grant], options: Keychain.Options()))
        }
        let visited = visit(by: stranger)
        for _ in 0..<100 { expectFailure(.notPermitted) { try visited.first(.genericPasswords) } }
        _ = try visited.first(.privateKeys)?.sign(Data([1]))
        expectFailure(.notPermitted) { try visit(by: Peer(user: 54322, groups: [], process: 1)).add(password("x")) }
        test.keychain.close()
        #expect(
            try summary() == Array(repeating: "read db not-permitted", count: 20) + [
                "sign web done", "write not-permitted", "omit-failures omitted",
            ])
        let last = try #require(try entries().last)
        #expect([last["count"], last["caller"]["uid"]].map(\.serialized) == ["80", "54321"])
    }

    @Test("The allowance for failures comes back") func allowance() {
        let limit = FailureLimit()
        #expect(limit.admit(25, by: stranger, at: .seconds(1)) == (20, .seconds(600)))
        #expect(limit.admit(1, by: stranger, at: .seconds(600)) == (0, nil))
        #expect(limit.admit(1, by: stranger, at: .seconds(601)) == (1, nil))
        #expect(limit.takeOmissions(of: stranger.user).map(\.count) == [6])
    }

    @Test("Copying a key to another keychain is logged where it came from") func copying() throws {
        let key = try test.keychain.createKey(named: "soft", in: .store)
        try log.enable()
        try TestKeychain().keychain.add(key)
        #expect(try summary() == ["copy-key soft done"])
    }

    @Test("The doctor names a log that cannot be written, and no plain text is released") func unwritable() throws {
        let key = try test.keychain.createKey(named: "web")
        var bytes = Bytes(try key.publicKey.encrypt(Data("hunter2".utf8)))
        try log.enable()
        try FileSystem.remove(log.path)
        try FileSystem.makeDirectory(log.path)
        expectFailure(.systemFailure, "the log cannot be written") { try key.decrypt(inPlace: &bytes, using: nil) }
        #expect(bytes.allSatisfy { $0 == 0 })
        let findings = try Keychain.diagnose(home: test.home, pin: .value(test.pin)).findings
        #expect(findings.contains { $0.message.contains("the log cannot be written") })
    }
}
