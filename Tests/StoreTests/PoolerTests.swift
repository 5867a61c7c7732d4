import Foundation
import Harness
import Keyhold
import KeyholdStore
import TestSupport
import Testing
import TokenSupport

@Suite("PgBouncer") struct PoolerTests {
    /// A database behind a PgBouncer that listens only on a socket of its own.
    private struct Pooled {
        let directory: TemporaryDirectory
        let pooler: BackgroundServer
        let url: String
        let directURL: String

        init(mode: String) throws {
            let server = try PostgreSQLServer.shared
            let database = try server.makeDatabase()
            directory = try TemporaryDirectory()
            let path = directory.path
            let configuration = """
                [databases]
                \(database) = host=\(server.socketDirectory) port=5432 user=keyhold
                [pgbouncer]
                unix_socket_dir = \(path)
                listen_port = 5432
                auth_type = any
                pool_mode = \(mode)
                server_round_robin = 1
                """
            try configuration.write(toFile: "\(path)/pgbouncer.ini", atomically: false, encoding: .utf8)
            // PgBouncer refuses to run as root.
            let isRoot = geteuid() == 0
            if isRoot { try Program.run(["chown", "-R", "nobody", path]) }
            pooler = try BackgroundServer(
                ["pgbouncer", "\(path)/pgbouncer.ini"] + (isRoot ? ["--user=nobody"] : []), environment: [:]
            ) { BackgroundServer.isListening(at: "\(path)/.s.PGSQL.5432") }
            (url, directURL) = (server.url(database: database, host: path), server.url(database: database))
        }
    }

    @Test("A keychain moves in, works and moves out", arguments: ["transaction", "session"]) func works(mode: String)
        throws
    {
        let pooled = try Pooled(mode: mode)
        try Workspace(environment: [:], pin: Workspace.pin).run(
            """
            keyhold init --recovery-file code; printf first | keyhold secret set first
            keyhold store move "$1"
            keyhold key create release; keyhold key rotate release
            seq 20 | xargs -P 4 -I {} sh -c 'printf {} | keyhold secret set n{}'
            test "$(keyhold secret list | grep -c '^n')" = 20
            keyhold rekey --yes --recovery-file newer; keyhold backup backup; keyhold key delete release@1 --yes
            keyhold doctor; keyhold init --home other --store "$1"
            keyhold store move sqlite
            test "$(keyhold secret get first)" = first; keyhold sign --key release -o - code
            """, pooled.url)
        let sql = """
            SELECT current_setting('enable_seqscan'), current_setting('lock_timeout'), count(*) FROM pg_prepared_statements
            """
        #expect(try PostgreSQLServer.shared.query(sql, at: pooled.url) == "on|0|0", "\(pooled.pooler.log)")
    }

    @Test("An intent's lock excludes other clients of a transaction pooler") func intentLocks() throws {
        let pooled = try Pooled(mode: "transaction")
        defer { withExtendedLifetime(pooled) {} }
        let address = try PostgreSQLAddress(url: pooled.url)
        let backEnds = try (0..<2).map { _ in
            try PostgreSQLBackEnd(address, isReadOnly: false, reconnectPatience: .zero)
        }
        var lock = try backEnds[0].lockIntent(id: 7)
        try #require(lock != nil)
        for _ in 0..<4 { #expect(try backEnds[1].lockIntent(id: 7) == nil) }
        withExtendedLifetime(lock) {}
        lock = nil
        #expect(try backEnds[1].lockIntent(id: 7) != nil)
    }

    @Test("Statement pooling is refused by name, with nothing changed") func statementMode() throws {
        let pooled = try Pooled(mode: "statement")
        let user = try Workspace(environment: [:], pin: Workspace.pin)
        let settings = try user.run("keyhold init --recovery-file code > /dev/null; cat home/settings.json")
        for line in [#"keyhold store move "$1""#, #"keyhold init --home other --store "$1""#] {
            let program = try user.attempt(line, [pooled.url])
            #expect(program.status == 9 && program.errors.contains("statement pooling"), "\(program.errors)")
        }
        #expect(try user.run("keyhold doctor > /dev/null; cat home/settings.json; ls -A other") == settings)
        #expect(try !PostgreSQLServer.shared.dump(pooled.directURL).contains("keyhold_"))
    }
}

@Suite("PostgreSQL's connection parameters") struct ParameterTests {
    private func defaults(for query: String) throws -> [String: String] {
        let url = try PostgreSQLServer.shared.url(database: "postgres") + query
        return Dictionary(try PostgreSQLDefaults.parameters(for: url, isReadOnly: false).map { ($0, $1) }) { $1 }
    }

    @Test("Keepalives and a timeout are set, unless the URL has its own") func keepalives() throws {
        let usual = try defaults(for: "")
        #expect(usual["keepalives_idle"] == "10" && usual["tcp_user_timeout"] == "25000")
        let own = try defaults(for: "&keepalives_idle=600&connect_timeout=1")
        #expect(own["keepalives_idle"] == nil && own["connect_timeout"] == nil && own["tcp_user_timeout"] == nil)
    }

    /// libpq refuses the value that it ends up with, which shows whose that was.
    @Test(
        "A service file and the environment override the defaults",
        arguments: [
            ("connect_timeout=mine", "PGSERVICE=keys", "", "mine"),
            ("connect_timeout=mine", "", "&service=keys", "mine"),
            ("", "PGCONNECT_TIMEOUT=mine", "", "mine"),
            ("target_session_attrs=standby", "", "&service=keys", "not in hot standby"),
            ("", "PGOPTIONS=--default_transaction_read_only=on", "&service=keys", "session is read-only"),
        ])
    func overriding(service: String, variable: String, query: String, complaint: String) throws {
        let user = try Workspace(environment: [:], pin: Workspace.pin)
        try user.write("[keys]\n\(service)\n", to: "services")
        let program = try user.attempt(
            #"env PGSERVICEFILE=services $1 keyhold init --store "$2""#,
            [variable, StoreKind.postgreSQL.newStore() + query])
        #expect(program.status == 7 && program.errors.contains(complaint), "\(program.errors)")
    }

    @Test("A service file may accept any server, and the user's lock timeout holds") func anyServer() throws {
        let user = try Workspace(environment: [:], pin: Workspace.pin)
        let url = try StoreKind.postgreSQL.newStore()
        try user.write(
            "[keys]\ntarget_session_attrs=any\noptions=--default_transaction_read_only=on\n", to: "services")
        try user.run(#"keyhold init --store "$1"; printf value | keyhold secret set kept"#, url)
        #expect(try user.run("PGSERVICEFILE=services PGSERVICE=keys keyhold secret get kept") == "value")
        // The database itself tells what a writer's session has.
        try PostgreSQLServer.shared.query(
            "ALTER TABLE keyhold_commits ADD timeout text DEFAULT current_setting('lock_timeout')", at: url)
        try user.run("PGOPTIONS=--lock_timeout=7s keyhold secret delete kept; printf x | keyhold secret set other")
        let sql = "SELECT timeout FROM keyhold_commits ORDER BY made DESC LIMIT 2"
        #expect(try PostgreSQLServer.shared.query(sql, at: url) == "1min\n7s")
    }
}
