import Foundation
import Harness
import Keyhold
import Testing
import TokenSupport

extension Recovering {
    @Suite struct TokenBackupTests {
        @Test("A backup with the token brings its keys to another machine, as that home's own") func move() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run("keyhold key rotate hardware; printf guarded | keyhold secret set guarded --presence")
            let report = try machine.transcript("keyhold backup backup --with-token").errors
            #expect(report.contains("local") && !report.contains("hardware"))
            try machine.run(
                """
                keyhold key public hardware > public.pem
                keyhold restore backup --recovery-file code --home copy
                keyhold sign --key hardware --home copy -o signature code
                openssl dgst -sha256 -verify public.pem -signature signature code
                keyhold doctor --home copy
                """)
            #expect(try machine.run("keyhold secret get guarded --home copy") == "guarded")
            #expect(try machine.attempt("keyhold secret get local --home copy").status == 7)
            try machine.run("keyhold key delete hardware@1 --yes --home copy; keyhold sign --key hardware@1")
            let keyCounts = try ["home", "copy"].map {
                try machine.run("keyhold token show --home \($0)").components(separatedBy: "hardware").count - 1
            }
            #expect(keyCounts == [2, 1])
        }

        @Test("The token's files are sealed, and stay out of the restored store") func sealed() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run(
                "keyhold backup backup --with-token; keyhold restore backup --recovery-file code --home copy")
            let backup = try machine.read("backup")
            #expect(
                backup.range(of: Data("token.object".utf8)) == nil && backup.range(of: Data("hardware".utf8)) == nil)
            #expect(try machine.run("sqlite3 copy/store.db 'SELECT count(*) FROM records'") == "4\n")
        }

        @Test("A wrong PIN leaves nothing, and a forgotten one still gives the rest") func wrongPIN() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run("keyhold backup backup --with-token; echo another-pin > other")
            for option in ["--pin-file other", "--generate-pin generated"] {
                let refusal = try machine.attempt("keyhold restore backup --recovery-file code --home copy \(option)")
                #expect(refusal.status == 5 && refusal.errors.contains("--without-token"))
                #expect(try machine.run("ls -A copy") == "" && !FileSystem.exists(machine.path("generated")))
            }
            let report = try machine.transcript(
                "keyhold restore backup --recovery-file code --home copy --pin-file other --without-token")
            #expect(report.errors.contains(#/hardware.*token-key/#))
            #expect(try machine.run("keyhold secret get portable --home copy --pin-file other") == "travels")
        }

        @Test("A token that cannot come back from a backup is refused first") func refusals() throws {
            let token = try RealToken(.softHSM)
            defer { withExtendedLifetime(token) {} }
            let shared = try Workspace.recoverable(
                initWith: ["--token", token.uri],
                environment: token.environment.merging(["KEYHOLD_PIN": token.pin]) { $1 })
            #expect(try shared.attempt("keyhold backup backup --with-token").status == 9)
            let machine = try Workspace.recoverable()
            let keychain = try machine.open()
            try keychain.removeSlot(id: #require(try keychain.slots().first { !$0.isInUse }).id)
            #expect(
                failure { try keychain.backup(to: machine.path("backup"), includingToken: true) }?.code == .notPermitted
            )
            #expect(!FileSystem.exists(shared.path("backup")) && !FileSystem.exists(machine.path("backup")))
        }

        @Test("A backup whose index hides a token file is not restored in part") func hiddenFile() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run("keyhold backup backup --with-token")
            try machine.run("sqlite3 backup 'DELETE FROM lookups WHERE record > 4'")
            #expect(try machine.attempt("keyhold restore backup --recovery-file code --home copy").status == 8)
            // The advice is to salvage it in an empty home, whose store then serves as the backup.
            try machine.run(
                """
                mkdir -m 700 scratch; cp backup scratch/store.db
                keyhold recover --recovery-file code --home scratch; keyhold doctor --salvage --home scratch
                keyhold restore scratch/store.db --recovery-file code --home copy; keyhold sign --key hardware --home copy
                """)
            #expect(try machine.run("keyhold doctor --home scratch").contains("still holds the token"))
            #expect(
                try !machine.run("keyhold rekey --yes --home scratch; keyhold doctor --home scratch").contains(
                    "still holds"))
        }

        @Test("Every key in a backup signs, although keys came and went while it was made") func busyToken() throws {
            let machine = try Workspace.recoverable()
            try machine.run(
                """
                (for n in 1 2 3 4 5 6 7 8; do keyhold key create k$n; keyhold key create x; keyhold key delete x --yes; done) &
                for n in 1 2 3; do sleep 0.3; keyhold backup backup-$n --with-token; done
                wait $!
                for n in 1 2 3; do keyhold restore backup-$n --recovery-file code --home copy-$n; done
                """)
            for number in 1...3 {
                for key in try machine.open("copy-\(number)").all(.privateKeys) { try key.requireWorking() }
            }
        }

        @Test("A home that has lost only its token takes it back from a backup") func lostToken() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run(
                """
                keyhold backup backup --with-token; rm -r home/softhsm/tokens/*
                { keyhold doctor || true; } | grep -e --with-token; mv home/softhsm aside
                keyhold restore backup --recovery-file code --home scratch; mv scratch/softhsm home/
                keyhold sign --key hardware; keyhold doctor
                """)
            #expect(try machine.open().value(of: "local") == "stays")
        }
    }
}
