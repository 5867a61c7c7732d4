import Foundation
import Harness
import Keyhold
import Testing
import TokenSupport

extension Recovering {
    @Suite struct DeliveryTests {
        @Test("Nothing depends on a recovery code that could not be shown", arguments: ["", "--json"])
        func undelivered(option: String) throws {
            let machine = try Workspace.recoverable(initWith: nil)
            #expect(try machine.attempt("keyhold init \(option) > /dev/full").status == 10)
            #expect(try machine.run("ls -A home") == "")
            try machine.run("keyhold init --recovery-file code")
            let store = try machine.read("home/store.db")
            for line in ["slot add recovery-code", "rekey --yes"] {
                #expect(try machine.attempt("keyhold \(line) \(option) > /dev/full").status == 10)
            }
            #expect(try machine.read("home/store.db") == store)
        }

        @Test("The report that begins with the code is one JSON object") func report() throws {
            let machine = try Workspace.recoverable(initWith: nil)
            try machine.run(
                """
                keyhold init --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["recoveryCode"])' > code
                keyhold recover --recovery-file code
                """)
        }

        @Test("A command whose report is lost says that its work is done") func lostReport() throws {
            let machine = try Workspace.recoverable()
            let outcome = try machine.attempt("keyhold key create release --json > /dev/full")
            #expect(outcome.status == 10 && outcome.errors.contains("made the p256 key"))
        }

        @Test("A failed init says what it has done to a token") func failedInit() throws {
            let token = try RealToken(.softHSM)
            defer { withExtendedLifetime(token) {} }
            let machine = try Workspace.recoverable(initWith: nil, environment: token.environment)
            let uri = "pkcs11:token=fresh?module-path=/usr/lib/softhsm/libsofthsm2.so"
            let outcome = try machine.attempt(
                "echo officer > so; keyhold init --token $1 --new-token --so-pin-file so --generate-pin pin > /dev/full",
                [uri])
            for words in ["is initialized by now", "stays on the token", "--pin-file"] {
                #expect(outcome.errors.contains(words))
            }
            try machine.run("keyhold init --token $1 --pin-file pin", uri)
        }

        @Test("A failed recovery leaves no token behind") func failedRecovery() throws {
            let machine = try Workspace.recoverable()
            try machine.sql("ALTER TABLE slots RENAME TO kept; CREATE VIEW slots AS SELECT * FROM kept")
            let entries = try machine.run("ls home")
            #expect(try machine.attempt("keyhold recover --recovery-file code").status == 8)
            #expect(try machine.run("ls home") == entries)
        }

        @Test("A home below a directory whose name is not UTF-8 is refused") func misspeltHome() throws {
            let machine = try Workspace.recoverable(initWith: nil)
            let refusal = try machine.attempt("mkdir $'caf\\xe9'; cd caf*; keyhold init --home home")
            #expect(refusal.status == 2 && refusal.errors.contains("UTF-8"))
            #expect(try machine.run("ls -d caf* | wc -l; rmdir caf*") == "1\n")
        }

        @Test("No output lands on a path that a keychain uses") func reservedPaths() throws {
            let machine = try Workspace.recoverable()
            try machine.run(
                "keyhold key create release; keyhold init --home other --recovery-file other-code; ln -s home link")
            let paths = [
                "home/settings.moved", "link/settings.unfinished", "home/softhsm/../store.db-journal", "home/softhsm/x",
                "home/pin-rejections-00", "other/settings.moved",
            ]
            for path in paths {
                #expect(try machine.attempt("keyhold backup \(path)").status == 9, "\(path)")
                #expect(try machine.attempt("keyhold key public release -o \(path)").status == 2, "\(path)")
                #expect(try machine.attempt("keyhold slot add recovery-code --recovery-file \(path)").status == 9)
            }
            #expect(try machine.attempt("keyhold key public release -o other/store.db").status == 2)
            for option in [
                "--generate-pin new/softhsm/pin", "--recovery-file ./new/settings.json", "--generate-pin new",
            ] {
                #expect(try machine.attempt("keyhold init --home new \(option)").status == 9, "\(option)")
            }
            try machine.run("keyhold backup home/monday.backup; keyhold key public release -o settings.json")
        }
    }
}
