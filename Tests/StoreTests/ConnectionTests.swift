import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

@Suite("PostgreSQL connections") struct ConnectionTests {
    /// A keychain that reaches its database through a relay.
    private struct Relayed {
        let relay: TemporaryDirectory
        let fixture: StoreFixture
        let directURL: String

        init() throws {
            let server = try PostgreSQLServer.shared
            let database = try server.makeDatabase()
            relay = try TemporaryDirectory()
            try Program.run([
                "/usr/bin/python3", repositoryRoot + "/Tests/StoreTests/relay.py", relay.path, server.socketDirectory,
            ])
            var options = Keychain.Options()
            options.reconnectTimeout = .milliseconds(500)
            fixture = try StoreFixture(store: server.url(database: database, host: relay.path), options: options)
            directURL = server.url(database: database)
        }

        var roundTrips: Int { Int(FileSystem.status(of: relay.path + "/trips")?.st_size ?? 0) }
    }

    @Test("A look-up takes one round trip") func oneRoundTrip() throws {
        let relayed = try Relayed()
        try relayed.fixture.keychain.add(accounts: (0..<50).map(String.init))
        _ = try relayed.fixture.keychain.value("0")
        let before = relayed.roundTrips
        #expect(try relayed.fixture.keychain.value("37") == "value of 37")
        #expect(try relayed.fixture.keychain.value("absent") == nil)
        #expect(relayed.roundTrips - before == 2)
    }

    @Test(
        "A commit whose answer is lost is settled or called unknown, and never repeated",
        arguments: [
            ("after", nil, "1"), ("before", KeychainError.Code.storeUnavailable, "0"),
            ("for-good", .outcomeUnknown, "1"),
        ])
    func lostCommit(cut: String, code: KeychainError.Code?, stored: String) throws {
        let relayed = try Relayed()
        try FileSystem.replace(relayed.relay.path + "/cut", with: Bytes(cut.utf8))
        var runs = 0
        let outcome = failure {
            try relayed.fixture.keychain.transaction { transaction in
                runs += 1
                try transaction.add(GenericPassword(account: "once", value: "x"))
            }
        }?.code
        #expect(!FileSystem.exists(relayed.relay.path + "/cut"))
        #expect(outcome == code)
        #expect(runs == 1)
        #expect(
            try PostgreSQLServer.shared.query("SELECT count(*) FROM keyhold_records", at: relayed.directURL) == stored)
    }

    @Test("An open keychain rides out a crash of the server") func reconnects() throws {
        let server = try PostgreSQLServer()
        var options = Keychain.Options()
        options.reconnectTimeout = .milliseconds(200)
        let fixture = try StoreFixture(store: server.url(database: "postgres"), options: options)
        try fixture.keychain.add(accounts: ["a"])
        try server.stop()
        try server.start()
        try fixture.keychain.add(accounts: ["b"])
        try server.stop()
        #expect(failure { _ = try fixture.keychain.value("a") }?.code == .storeUnavailable)
        try server.start()
        #expect(try fixture.keychain.service("test").accounts() == ["a", "b"])
    }

    @Test("A write that waits for another machine's lock keeps its deadline, and readers do not wait") func deadline()
        throws
    {
        let fixture = try StoreFixture(.postgreSQL)
        var options = Keychain.Options()
        options.timeout = .seconds(2)
        let hurried = try Keychain.open(home: fixture.keychain.home, pin: StoreFixture.pin, options: options)
        try fixture.keychain.transaction { transaction in
            try transaction.add(GenericPassword(service: "test", account: "a", value: "x"))
            #expect(try hurried.value("a") == nil)
            #expect(failure { try hurried.add(accounts: ["late"]) }?.code == .timedOut)
        }
        #expect(try hurried.service("test").accounts() == ["a"])
    }

    @Test("The next host is tried when the first is down") func severalHosts() throws {
        let server = try PostgreSQLServer.shared
        let empty = try TemporaryDirectory()
        let fixture = try StoreFixture(
            store: server.url(database: server.makeDatabase(), host: "\(empty.path),\(server.socketDirectory)"))
        try fixture.keychain.add(accounts: ["a"])
        #expect(try fixture.reopen().value("a") == "value of a")
    }

    @Test("Keychains that share a database stay apart, and it sees nothing that a user typed") func sharing() throws {
        let first = try StoreFixture(.postgreSQL)
        let second = try StoreFixture(store: first.store)
        try first.keychain.add(accounts: ["telltale"])
        try second.keychain.createKey(named: "telltale")
        #expect(try second.keychain.count(.genericPasswords) == 0)
        #expect(try first.keychain.count(.privateKeys) == 0)
        let dump = try PostgreSQLServer.shared.dump(first.store)
        #expect(dump.contains("COPY public.keyhold_records"))
        #expect(!dump.contains("telltale") && !dump.contains(Bytes("telltale".utf8).hex))

        // Whoever can write the database hands each keychain the other's slots and root.
        for table in ["header", "slots"] {
            try first.sql(
                "UPDATE @\(table) SET keychain = keychain - (SELECT min(keychain) + max(keychain) FROM @\(table)); UPDATE @\(table) SET keychain = -keychain"
            )
        }
        #expect(failure { _ = try first.reopen() }?.code == .storeDamaged)
    }
}
