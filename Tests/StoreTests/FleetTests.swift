import Foundation
import Keyhold
import TestSupport
import Testing
import TokenSupport

@Suite("A fleet on PostgreSQL") struct FleetTests {
    @Test(
        "A URL with a password is refused without being repeated",
        arguments: [
            "postgresql://app:hunter2@/keys", "postgresql://app:hunter2/x@/keys", "postgresql://app:hunter2/x==@/keys",
            "postgresql:///keys?password=hunter2",
            "postgresql:///keys?sslpassword=hunter2", "postgresql:///keys?hunter2", "password=hunter2",
        ])
    func passwordInURL(url: String) throws {
        let directory = try TemporaryDirectory()
        let run = try Program(
            [Program.keyhold, "init", "--home", directory.path, "--store", url], environment: ["KEYHOLD_PIN": "123456"])
        #expect(run.status == 2)
        #expect(!run.errors.contains("hunter2"))
        #expect(try FileSystem.entries(of: directory.path) == [])
    }

    @Test("A role with the documented privileges works, with its password in libpq's file") func leastPrivilege() throws
    {
        let server = try PostgreSQLServer.shared
        let database = try server.makeDatabase()
        let owner = try StoreFixture(store: server.url(database: database))
        try server.query(
            "CREATE ROLE \(database) LOGIN PASSWORD 'hunter2'; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO \(database)",
            at: owner.store)
        let path = owner.directory.path
        try FileSystem.replace(path + "/pgpass", with: Bytes("*:*:*:*:hunter2\n".utf8))
        let environment = ["KEYHOLD_HOME": path + "/app", "KEYHOLD_PIN": "123456", "PGPASSFILE": path + "/pgpass"]
        try Program.run(
            [Program.keyhold, "init", "--store", server.url(database: database, user: database)],
            environment: environment)
        for command in [["key", "create", "release"], ["rekey", "--yes"], ["doctor"]] {
            try Program.run([Program.keyhold] + command, environment: environment)
        }
        #expect(try !String(contentsOfFile: path + "/app/settings.json", encoding: .utf8).contains("hunter2"))

        let refused = try Program(
            [Program.keyhold, "key", "list"], environment: environment.merging(["PGPASSWORD": "hunter3"]) { $1 })
        #expect(refused.status == 7)
        #expect(refused.errors.contains("password authentication failed") && !refused.errors.contains("hunter"))
    }

    @Test("SQLite needs no libpq, and PostgreSQL says what to install") func withoutLibPQ() throws {
        let directory = try TemporaryDirectory()
        try FileSystem.replace(directory.path + "/libpq.so.5", with: Bytes())
        let environment = [
            "KEYHOLD_HOME": directory.path + "/home", "KEYHOLD_PIN": "123456", "LD_LIBRARY_PATH": directory.path,
        ]
        try Program.run([Program.keyhold, "init"], environment: environment)
        let run = try Program(
            [Program.keyhold, "store", "move", StoreKind.postgreSQL.newStore()], environment: environment)
        #expect(run.status == 7)
        #expect(run.errors.contains("apt-get install libpq5"))
    }

    /// Exit code 7 means that the write was not acknowledged, so it is tried again; 4 then shows that it had been stored.
    private static let machine = #"""
        set -u; k=$0; me=$1; shared=$2
        again() { for try in $(seq 600); do "$@" 2>>"$KEYHOLD_HOME/log"; s=$?; [ $s = 7 ] || return $s; sleep 0.1; done; return 7; }
        set_secret() { printf %s "$2" | "$k" secret set "$1"; }
        round=0
        while [ $round -lt 3 ] || [ ! -e "$shared/stop" ]; do
            round=$((round + 1)); [ $round -le 200 ] || exit 1
            again set_secret "$me-$round" first || exit 11
            again set_secret "$me-$round" "value $me $round" || exit 12
            again set_secret "gone-$me-$round" x || exit 13
            again "$k" secret delete "gone-$me-$round"; [ $? -le 3 ] || exit 14
            echo "$me $round" >> "$shared/acknowledged"
            again "$k" key create "prize-$round" --exportable --label "$me"
            case $? in 0) echo "prize-$round $me" >> "$shared/winners" ;; 4) ;; *) exit 15 ;; esac
            again "$k" sign --key release "$shared/key.pem" -o "$KEYHOLD_HOME/signature" || exit 16
            openssl dgst -sha256 -verify "$shared/key.pem" -signature "$KEYHOLD_HOME/signature" "$shared/key.pem" || exit 17
            set -- $(tail -n 1 "$shared/acknowledged")
            [ "$(again "$k" secret get "$1-$2")" = "value $1 $2" ] || exit 18
            again "$k" secret get "gone-$1-$2"; [ $? = 3 ] || exit 19
        done
        """#

    @Test("Eight machines share a database and an HSM while the database crashes") func eightMachines() async throws {
        let (server, token, shared) = (try PostgreSQLServer(), try RealToken(.p11Kit), try TemporaryDirectory())
        @Sendable func environment(_ machine: Int) -> [String: String] {
            token.environment.merging(["KEYHOLD_HOME": "\(shared.path)/\(machine)", "KEYHOLD_PIN": token.pin]) { $1 }
        }
        @discardableResult func keyhold(_ arguments: String...) throws -> String {
            try Program.run([Program.keyhold] + arguments, environment: environment(0)).text
        }
        @Sendable func lines(_ name: String) -> [String] {
            ((try? String(contentsOfFile: "\(shared.path)/\(name)", encoding: .utf8)) ?? "").split(separator: "\n").map(
                String.init)
        }
        @Sendable func hasSeenOutage() -> Bool {
            (1...8).flatMap { lines("\($0)/log") }.contains { $0.contains("cannot reach the database") }
        }
        try keyhold("init", "--token", token.uri, "--store", server.url(database: "postgres"))
        try keyhold("key", "create", "release")
        try keyhold("key", "public", "release", "-o", shared.path + "/key.pem")
        for machine in 1...8 {
            try Program.run(
                ["install", "-D", "-m600", "0/settings.json", "\(machine)/settings.json"], directory: shared.path)
        }

        try await withThrowingTaskGroup(of: Void.self) { group in
            for machine in 1...8 {
                group.addTask {
                    let run = try await WorkerPool.general.run(.awaitOutcome) {
                        try Program(
                            ["sh", "-c", Self.machine, Program.keyhold, "\(machine)", shared.path],
                            environment: environment(machine))
                    }
                    #expect(run.status == 0, "\(lines("\(machine)/log").suffix(4))")
                }
            }
            // A task too, so that it waits its turn behind the machines, and does not give up before they have started.
            group.addTask {
                try await WorkerPool.general.run(.awaitOutcome) {
                    defer { try? FileSystem.replace(shared.path + "/stop", with: Bytes()) }
                    for crash in 1...3 {
                        func wait(until isOver: () -> Bool) throws {
                            var backOff = BackOff(
                                from: .milliseconds(50), to: .milliseconds(50), givingUpAfter: .seconds(60))
                            while !isOver(), try backOff.wait() {}
                        }
                        try wait { lines("acknowledged").count >= 6 * crash }
                        try server.stop()
                        // On a busy machine, a quick restart could pass unnoticed.
                        try wait(until: hasSeenOutage)
                        try server.start()
                    }
                }
            }
            try await group.waitForAll()
        }

        #expect(hasSeenOutage())
        #expect(lines("acknowledged").count >= 24)
        for line in lines("acknowledged") {
            #expect(try keyhold("secret", "get", line.replacing(" ", with: "-")) == "value \(line)")
        }
        #expect(try !keyhold("secret", "list").contains("gone"))
        let prizes = try keyhold("key", "list", "--location", "store").split(separator: "\n").dropFirst().map {
            $0.split(separator: " ")
        }
        #expect(prizes.count >= 3)
        #expect(lines("winners").sorted() == prizes.map { "\($0[0]) \($0[$0.count - 2])" }.sorted())
        try keyhold("doctor")
    }
}
