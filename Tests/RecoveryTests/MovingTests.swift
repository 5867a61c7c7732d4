import Foundation
import Harness
import Keyhold
import Testing
import TokenSupport

extension Recovering {
    @Suite struct MovingTests {
        @Test("Recover names what stays behind, and the old token still opens it when it turns up") func recover()
            throws
        {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let publicKey = try machine.run("keyhold key public hardware")
            try machine.run("mv home/softhsm lost")
            try machine.write(Data("another PIN".utf8), to: "new.pin")
            let report = try machine.transcript("keyhold recover --recovery-file code --pin-file new.pin").errors
            #expect(report.contains(#/hardware.*token-key/#) && report.contains(#/local.*this-device-only/#))
            #expect(!report.contains("portable") && !report.contains(#""software""#))
            #expect(try machine.run("keyhold key public hardware --pin-file new.pin") == publicKey)
            try machine.run("keyhold sign --key software --pin-file new.pin")
            try machine.run("keyhold secret set later --pin-file new.pin", input: "written since")
            try machine.run("keyhold doctor --repair --pin-file new.pin")
            // The old token goes back where it was, which must not be where the new one is.
            try machine.run("mv -T lost home/softhsm; cp home/settings.before-recovery-1.json home/settings.json")
            #expect(
                try machine.open().passwords() == ["portable": "travels", "local": "stays", "later": "written since"])
            try machine.run("keyhold sign --key hardware")
        }

        @Test(
            "Lost settings cost nothing while the token is there", arguments: ["rm", "truncate -s 30"],
            ["", "--recovery-file code"])
        func lostSettings(harm: String, credential: String) throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run("\(harm) home/settings.json")
            #expect(try machine.attempt("keyhold init").status == 4)
            #expect(try machine.attempt(keyhold: ["recover"], environment: ["KEYHOLD_PIN": "wrong-pin"]).status == 5)
            try machine.run("keyhold recover \(credential)")
            #expect(try machine.open().value(of: "local") == "stays")
            try machine.run("keyhold sign --key hardware")
            #expect(try machine.diagnose().findings.isEmpty)
        }

        @Test("Lost settings do not cost the keys of a keychain that opens with a passphrase") func lostWithPassphrase()
            throws
        {
            let machine = try Workspace.recoverable(initWith: nil)
            try machine.run(
                """
                echo phrase > phrase; keyhold() { command keyhold "$@" --passphrase-file phrase; }
                keyhold init --use-passphrase; keyhold key create hardware; rm home/settings.json
                keyhold recover --use-passphrase; keyhold sign --key hardware
                """)
        }

        @Test("A lost slot does not cost the token's keys") func lostSlot() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.sql("DELETE FROM slots WHERE id = 1")
            try machine.run("keyhold recover --recovery-file code")
            try machine.run("keyhold sign --key hardware")
        }

        @Test("Another keychain's code changes nothing") func wrongCode() throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold init --home other --recovery-file other-code")
            try machine.run("keyhold backup backup")
            let entries = try FileSystem.entries(of: machine.home).sorted()
            #expect(try machine.attempt("keyhold recover --recovery-file other-code").status == 5)
            #expect(try machine.attempt("keyhold restore backup --recovery-file other-code --home copy").status == 5)
            #expect(try FileSystem.entries(of: machine.home).sorted() == entries)
            #expect(!FileSystem.exists(machine.path("copy")))
        }

        @Test("Backup and restore name what stays behind, and overwrite nothing") func restore() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            #expect(try machine.transcript("keyhold backup backup").errors.contains("hardware"))
            #expect(try machine.attempt("keyhold backup backup").status == 4)
            #expect(try machine.attempt("keyhold backup home/store.db-journal").status == 9)
            let (store, backup) = (try machine.read("home/store.db"), try machine.read("backup"))
            #expect(try machine.attempt("keyhold restore backup --recovery-file code").status == 4)
            try machine.run("rm home/settings.json")
            #expect(try machine.attempt("keyhold restore backup --recovery-file code").status == 4)
            let report = try machine.transcript("keyhold restore backup --recovery-file code --home copy").errors
            #expect(report.contains("hardware") && report.contains("local"))
            #expect(try machine.read("home/store.db") == store && machine.read("backup") == backup)
            let copy = try machine.open("copy")
            #expect(try copy.value(of: "portable") == "travels")
            #expect(failure { try copy.value(of: "local") }?.code == .wrongToken)
            try #require(try copy.first(.privateKeys.named("software"))).requireWorking()
            try machine.run("head -c 9000 backup > short")
            let refusal = try machine.attempt("keyhold restore short --recovery-file code --home third")
            #expect(refusal.status == 8 && refusal.errors.contains("another backup"))
        }

        @Test("A backup taken while another writes is of one moment") func backupWhileWriting() throws {
            let machine = try Workspace.recoverable()
            let writer = try machine.open()
            let (stop, stopped) = (Monitor(false), DispatchSemaphore(value: 0))
            let fault = Monitor<KeychainError.Code?>(nil)
            @Sendable func write(_ round: Int) throws {
                try writer.transaction {
                    for name in 0..<20 { try $0.upsert(GenericPassword(account: "\(name)", value: Secret("\(round)"))) }
                }
            }
            try write(0)
            Thread.detachNewThread {
                for round in (1...).lazy.prefix(while: { _ in !stop.withLock { $0 } }) {
                    if let code = failure(of: { try write(round) })?.code { fault.withLock { $0 = code } }
                    usleep(5000)
                }
                stopped.signal()
            }
            let outcome = failure { for number in 0..<3 { try machine.run("keyhold backup backup-\(number)") } }?.code
            stop.withLock { $0 = true }
            stopped.wait()
            #expect(outcome == nil && fault.withLock { $0 } == nil)
            for number in 0..<3 {
                try machine.run("keyhold restore backup-\(number) --recovery-file code --home copy-\(number)")
                let passwords = try machine.open("copy-\(number)").passwords()
                #expect(passwords.count == 20 && Set(passwords.values).count == 1)
            }
        }

        @Test("Deleting keys in a restored copy on the same token leaves the original's alone") func sameToken() throws
        {
            let token = try RealToken(.softHSM)
            defer { withExtendedLifetime(token) {} }
            let machine = try Workspace.recoverable(
                initWith: ["--token", token.uri],
                environment: token.environment.merging(["KEYHOLD_PIN": token.pin]) { $1 })
            try machine.stock()
            try machine.run("keyhold backup backup")
            try machine.run(keyhold: "restore backup --home copy --token".words + [token.uri])
            #expect(try machine.attempt("keyhold secret get local --home copy").status == 7)
            for line in [
                "sign --key hardware", "key rotate hardware", "rekey --yes", "key delete hardware --yes",
                "doctor --repair",
            ] {
                try machine.run("keyhold \(line) --home copy")
            }
            try machine.run("keyhold sign --key hardware")
            try machine.run("rm home/settings.json")
            try machine.run(keyhold: ["recover", "--token", token.uri])
            #expect(try machine.run("keyhold secret get local") == "stays")
        }
    }
}
