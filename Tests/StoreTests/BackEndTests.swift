import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

@Suite("Every back end") struct BackEndTests {
    @Test("Values of every size come back after reopening", arguments: StoreKind.allCases) func values(kind: StoreKind)
        throws
    {
        let fixture = try StoreFixture(kind)
        let values = try [0, 1, 124, 125, 70_000, 16 << 20].map { try Randomness.secret(count: $0) }
        for value in values { try fixture.keychain.add(GenericPassword(account: "'; --\(value.count)", value: value)) }
        #expect(try fixture.reopen().all(.genericPasswords).map(\.value) == values)
    }

    @Test("Long results are whole and in order", arguments: StoreKind.allCases, [15, 16, 17, 80, 400])
    func order(kind: StoreKind, count: Int) throws {
        let fixture = try StoreFixture(kind)
        let accounts = (0..<count).map { "account \($0)" }
        try fixture.keychain.add(accounts: accounts)
        #expect(try fixture.keychain.all(.genericPasswords.service("test")).map(\.account) == accounts)
        #expect(try fixture.keychain.all(.genericPasswords.limit(3)).map(\.account) == Array(accounts.prefix(3)))
        #expect(try fixture.keychain.deleteAll(.genericPasswords) == count)
        #expect(try fixture.sql("SELECT count(*) FROM @lookups") == "0")
    }

    @Test("A transaction is all or nothing, and outlives a caught error", arguments: StoreKind.allCases)
    func transactions(kind: StoreKind) throws {
        let fixture = try StoreFixture(kind)
        try fixture.keychain.add(accounts: ["a", "b"])
        #expect(failure { try fixture.keychain.add(accounts: ["c", "a"]) }?.code == .duplicateItem)
        #expect(try fixture.keychain.value("c") == nil)
        try fixture.keychain.transaction { transaction in
            _ = try? transaction.update(.genericPasswords.service("test")) { $0.account = "same" }
            try transaction.add(GenericPassword(service: "test", account: "d", value: "kept"))
        }
        #expect(try fixture.keychain.service("test").accounts() == ["a", "b", "d"])
        #expect(try fixture.diagnose().findings == [])
    }

    @Test("Racing adds have one winner", arguments: StoreKind.allCases) func race(kind: StoreKind) async throws {
        let fixture = try StoreFixture(kind)
        let handles = try (0..<4).map { _ in try fixture.reopen() }
        let winners = await withTaskGroup(of: Bool.self) { group in
            for number in 0..<16 {
                group.addTask {
                    (try? await handles[number % 4].add(GenericPassword(account: "prize", value: "x"))) != nil
                }
            }
            return await group.reduce(0) { $0 + ($1 ? 1 : 0) }
        }
        #expect(winners == 1)
    }

    @Test("Token keys are made, rotated and destroyed", arguments: StoreKind.allCases) func keys(kind: StoreKind) throws
    {
        let fixture = try StoreFixture(kind)
        try fixture.keychain.createKey(named: "release")
        let key = try fixture.keychain.rotateKey(named: "release")
        try key.publicKey.verify(key.sign(Data([1])), for: Data([1]))
        #expect(try fixture.keychain.deleteAll(.privateKeys.includingRetired()) == 2)
        #expect(try fixture.sql("SELECT count(*) FROM @intents") == "0")
        #expect(try fixture.diagnose().findings == [])
    }

    @Test("A backup restores onto either back end", arguments: StoreKind.allCases, StoreKind.allCases)
    func backup(from: StoreKind, to: StoreKind) throws {
        let fixture = try StoreFixture(from)
        try fixture.keychain.add(accounts: ["a", "b"])
        try fixture.keychain.createKey(named: "release")
        let path = fixture.directory.path + "/backup"
        #expect(try fixture.keychain.backup(to: path).map(\.reason) == [.tokenKey])
        var setup = Keychain.Setup()
        setup.store = try to.newStore()
        let restored = try Keychain.restore(
            from: path, using: .recoveryCode(fixture.recoveryCode), home: fixture.directory.path + "/restored",
            setup: setup, pin: StoreFixture.pin)
        #expect(try restored.keychain.value("b") == "value of b")
        #expect(try Keychain.diagnose(home: restored.keychain.home, pin: StoreFixture.pin).isHealthy)
    }

    @Test("Recovery moves the store to a new token", arguments: StoreKind.allCases) func recover(kind: StoreKind) throws
    {
        let fixture = try StoreFixture(kind)
        try fixture.keychain.add(accounts: ["a"])
        let recovery = try Keychain.recover(
            using: .recoveryCode(fixture.recoveryCode), home: fixture.keychain.home, pin: .value("another-pin"))
        #expect(try recovery.keychain.value("a") == "value of a")
    }

    @Test("Others follow a rekey, and nobody goes back", arguments: StoreKind.allCases) func rekey(kind: StoreKind)
        throws
    {
        let fixture = try StoreFixture(kind)
        let other = try fixture.reopen()
        try fixture.keychain.add(accounts: ["a"])
        try fixture.sql(
            "CREATE TABLE old_header AS SELECT * FROM @header; CREATE TABLE old_slots AS SELECT * FROM @slots")
        try fixture.keychain.rekey(keeping: [.recoveryCode(fixture.recoveryCode)], deliverRecoveryCode: nil)
        try other.add(accounts: ["b"])
        #expect(try other.value("a") == "value of a")
        #expect(try fixture.keychain.value("b") == "value of b")
        #expect(try fixture.diagnose().isHealthy)

        try fixture.sql(
            "DELETE FROM @header; INSERT INTO @header SELECT * FROM old_header; DELETE FROM @slots; INSERT INTO @slots SELECT * FROM old_slots"
        )
        #expect(failure { _ = try fixture.reopen() }?.code == .storeDamaged)
        #expect(failure { _ = try other.value("a") }?.code == .storeDamaged)
    }

    @Test(
        "The doctor finds tampering, and mends round it", arguments: StoreKind.allCases,
        [
            (
                "DELETE FROM @lookups WHERE record = 2", Diagnosis.Check.indexes, Diagnosis.Treatment.repair,
                ["a", "b", "c"]
            ),
            ("DELETE FROM @records WHERE id = 2", .digest, .salvage, ["a", "c"]),
            (
                "UPDATE @records SET value = (SELECT value FROM @records WHERE id = 1) WHERE id = 2", .records,
                .salvage, ["a", "c"]
            ),
        ])
    func doctor(
        kind: StoreKind, damage: (sql: String, check: Diagnosis.Check, treatment: Diagnosis.Treatment, left: [String])
    ) throws {
        let fixture = try StoreFixture(kind)
        try fixture.keychain.add(accounts: ["a", "b", "c"])
        try fixture.sql(damage.sql)
        #expect(try fixture.diagnose().findings.contains { $0.check == damage.check && $0.problem == .storeDamaged })
        #expect(try fixture.diagnose(damage.treatment).isHealthy)
        #expect(try fixture.keychain.all(.genericPasswords).map(\.account) == damage.left)
    }

    @Test(
        "A store moves whole, and the old one refuses everybody",
        arguments: [(StoreKind.sqlite, StoreKind.postgreSQL), (.postgreSQL, .sqlite), (.postgreSQL, .postgreSQL)])
    func move(from: StoreKind, to: StoreKind) throws {
        let fixture = try StoreFixture(from)
        try fixture.keychain.service("test", accessControl: AccessControl(.alwaysThisDeviceOnly)).set("tied", for: "a")
        let key = try fixture.keychain.createKey(named: "release")
        let running = try fixture.reopen()
        try fixture.keychain.moveStore(to: to.newStore())

        #expect(failure { try running.add(accounts: ["late"]) }?.code == .storeUnavailable)
        #expect(failure { _ = try running.value("a") }?.code == .storeUnavailable)
        let moved = try fixture.reopen()
        #expect(try moved.value("a") == "tied")
        #expect(
            try moved.first(.privateKeys.persistentReference(#require(key.persistentReference)))?.isAdopted == false)
        #expect(try fixture.diagnose().findings == [])
    }

    @Test("A damaged store is not moved", arguments: StoreKind.allCases) func moveDamaged(kind: StoreKind) throws {
        let fixture = try StoreFixture(kind)
        try fixture.keychain.add(accounts: ["a", "b"])
        try fixture.sql("DELETE FROM @records WHERE id = 2")
        let target = try StoreKind.postgreSQL.newStore()
        #expect(failure { try fixture.keychain.moveStore(to: target) }?.code == .storeDamaged)
        #expect(try fixture.reopen().value("a") == "value of a")
        #expect(try PostgreSQLServer.shared.query("SELECT count(*) FROM keyhold_header", at: target) == "0")
    }

    @Test("A move that was cut short after the old store was marked is finished at the next opening")
    func interruptedMove() throws {
        let fixture = try StoreFixture(.postgreSQL)
        try fixture.keychain.add(accounts: ["a"])
        let settings = fixture.keychain.home + "/settings.json"
        let before = try FileSystem.read(settings, limit: 1 << 16)
        try fixture.keychain.moveStore(to: "sqlite")
        try FileSystem.move(settings, to: fixture.keychain.home + "/settings.moved")
        try FileSystem.replace(settings, with: before)
        #expect(try fixture.reopen().value("a") == "value of a")
    }

    @Test("The copy from a move that failed is never taken up, even when another move succeeds") func failedMove()
        throws
    {
        let fixture = try StoreFixture(.postgreSQL)
        let settings = fixture.keychain.home + "/settings.json"
        let before = try FileSystem.read(settings, limit: 1 << 16)
        try fixture.keychain.moveStore(to: "sqlite")
        let stale = try FileSystem.read(settings, limit: 1 << 16)
        try FileSystem.replace(settings, with: before)

        try FileSystem.replace(fixture.keychain.home + "/settings.moved", with: stale)
        try fixture.sql("UPDATE @header SET format = \(-(1 << 53))")
        #expect(failure { _ = try fixture.reopen() }?.code == .storeUnavailable)
        try fixture.sql("UPDATE @header SET format = 1")
        try fixture.reopen().add(accounts: ["later"])
        #expect(try fixture.sql("SELECT count(*) FROM @records") == "1")
        #expect(!FileSystem.exists(fixture.keychain.home + "/settings.moved"))
    }
}
