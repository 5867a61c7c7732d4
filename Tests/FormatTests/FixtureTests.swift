import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

@Suite(.blocking) struct FixtureTests {
    @Test("The keychain of format 1 opens whole by each of its slots", arguments: Sample.Way.allCases)
    func opensWhole(by way: Sample.Way) throws {
        let sample = try Sample(copying: Sample.committed)
        let keychain = try sample.open(by: way)
        defer { keychain.close() }
        #expect(try keychain.entries() == sample.expected.map { way == .token ? $0 : $0.elsewhere })
        #expect(try keychain.first(.identities)?.certificate.subjectName == "CN=sample")
    }

    @Test("It opens whole through the daemon") func opensThroughDaemon() throws {
        let sample = try Sample(copying: Sample.committed)
        try sample.withDaemon { socket in
            let keychain = try sample.authenticated(Keychain.connect(to: socket, options: sample.options))
            defer { keychain.close() }
            #expect(try keychain.entries() == sample.expected)
            #expect(try keychain.first(.identities)?.certificate.subjectName == "CN=sample")
        }
    }

    @Test(
        "It stays whole through the jobs that are newer than it",
        arguments: [
            "keyhold log enable",
            "keyhold rekey --new-unlock-key --keep-recovery-file recovery-code.txt --yes",
            "keyhold restore epoch-1.backup --in-place --recovery-file recovery-code.txt --new-recovery-file new --yes",
            "keyhold backup new --with-token; rm -r home; keyhold restore new --recovery-file recovery-code.txt",
        ])
    func survives(job: String) throws {
        let sample = try Sample(copying: Sample.committed)
        try sample.run(job)
        let keychain = try sample.open()
        defer { keychain.close() }
        // A backup has no device-only value of its own. A restore in place keeps those of the store that it replaces.
        let isNewHome = job.contains("--with-token")
        #expect(try keychain.entries() == sample.expected.map { isNewHome && !$0.isOnToken ? $0.elsewhere : $0 })
    }

    @Test("Its backup restores", arguments: [Sample.Way.recoveryCode, .passphrase])
    func backupRestores(by way: Sample.Way) throws {
        let sample = try Sample(copying: Sample.committed)
        let keychain = try Keychain.restore(
            from: sample.path("epoch-1.backup"), using: sample.credential(way), home: sample.path("restored"),
            pin: sample.pin, options: sample.options
        ).keychain
        defer { keychain.close() }
        #expect(try sample.authenticated(keychain).entries() == sample.expected.map(\.elsewhere))
    }

    @Test("It is healthy, its indexes find its items, and it takes writes and a rekey") func staysInUse() throws {
        let sample = try Sample(copying: Sample.committed)
        let diagnosis = try Keychain.diagnose(home: sample.home, pin: sample.pin)
        #expect(diagnosis.isHealthy, "\(diagnosis.findings)")
        let keychain = try sample.open()
        defer { keychain.close() }
        let guarded = try keychain.all(.genericPasswords.service("guarded"))
        #expect(guarded.map(\.value) == (0..<12).map { Secret("value \($0)") })
        #expect(
            try keychain.first(.genericPasswords.label("🔑").isSynchronizable(true))?.value == Secret(Bytes(0...255)))
        #expect(try keychain.first(.internetPasswords.server("example.com"))?.value == "plum orchard")
        #expect(try keychain.first(.privateKeys.named("token-p256@1"))?.attributes.isRetired == true)
        #expect(try keychain.first(.privateKeys.named("token-p256"))?.attributes.isAdopted == false)
        #expect(try keychain.first(.privateKeys.named("adopted"))?.attributes.isAdopted == true)
        #expect(failure { try keychain.add(GenericPassword(value: "again")) }?.code == .duplicateItem)

        try keychain.add(GenericPassword(account: "later", value: "new"))
        try sample.rekey(keychain)
        #expect(try keychain.entries().dropLast() == sample.expected)
    }

    @Test("Its protections are still in force") func staysProtected() throws {
        let sample = try Sample(copying: Sample.committed)
        let keychain = try Keychain.open(home: sample.home, pin: sample.pin)
            .authenticated(with: Authentication(interaction: .fail))
        defer { keychain.close() }
        func refusals(_ accounts: Range<Int>) -> [KeychainError.Code?] {
            accounts.map { account in failure { try keychain.first(.genericPasswords.account("\(account)")) }?.code }
        }
        #expect(refusals(7..<11) == Array(repeating: .interactionNotAllowed, count: 3) + [.authenticationFailed])
        keychain.lock()
        #expect(refusals(0..<7) == [.keychainLocked, nil, nil, .keychainLocked, nil, nil, .keychainLocked])
    }

    @Test("A new sample opens whole in another place, and names no path") func aNewSampleCanBeAFixture() throws {
        let original = try Sample.fresh.get().directory.path
        #expect(try Program(["grep", "-r", FileSystem.parent(of: original) + "/", original]).status == 1)
        let sample = try Sample.copyOfFresh()
        let keychain = try sample.open()
        defer { keychain.close() }
        #expect(try keychain.entries() == sample.expected)
        #expect(try sample.expected.allSatisfy { $0.value != nil })
        try Sample.fresh.get().keepIfAsked()
    }
}
