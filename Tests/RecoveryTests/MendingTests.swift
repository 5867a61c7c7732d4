import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

extension Recovering {
    @Suite struct MendingTests {
        private func backedUp(initWith options: [String] = [], environment: [String: String] = [:]) throws -> Workspace
        {
            let machine = try Workspace.recoverable(initWith: options, environment: environment)
            try machine.stock()
            try machine.run("keyhold backup backup")
            return machine
        }

        @Test(
            "The advice for a lost or damaged store keeps the token's keys, and the damaged file",
            arguments: [
                "rm home/store.db", "truncate -s 0 home/store.db", "truncate -s 9000 home/store.db",
                "head -c 5000 /dev/urandom > home/store.db",
                "printf '\\011' | dd of=home/store.db bs=1 seek=18 conv=notrunc",
                "sqlite3 home/store.db 'UPDATE records SET attributes = randomblob(176) WHERE id = 1'",
                "sqlite3 home/store.db 'DROP TABLE header'",
            ])
        func mend(harm: String) throws {
            let machine = try backedUp()
            try machine.run(harm)
            let damaged = try? machine.read("home/store.db")
            if !harm.contains("seek=18") { #expect(try machine.attempt("keyhold doctor").text.contains("--in-place")) }
            try machine.run("keyhold restore backup --in-place \(harm.contains("seek=18") ? "--yes" : "")")
            #expect((try? machine.read("home/store.db.damaged-1")) == damaged)
            let keychain = try machine.open()
            let key = try #require(try keychain.first(.privateKeys.named("hardware")))
            try key.requireWorking()
            #expect(try !key.isAdopted && keychain.value(of: "portable") == "travels")
            try machine.run("keyhold secret set new --accessible when-unlocked-this-device-only", input: "value")
            #expect(try machine.diagnose().isHealthy)
            try machine.run("keyhold backup second; keyhold restore second --recovery-file code --home copy")
        }

        @Test("What is newer than the backup is named, and its token keys can be listed again") func newer() throws {
            let machine = try backedUp()
            try machine.run("keyhold key create later; printf new | keyhold secret set portable")
            let (store, server) = (try machine.read("home/store.db"), try machine.open())
            #expect(try machine.attempt("keyhold restore backup --in-place").errors.contains("the store is sound"))
            #expect(try machine.read("home/store.db") == store)
            let mending = try Keychain.restoreInPlace(
                from: machine.path("backup"), home: machine.home, pin: .value(Secret(Workspace.pin)),
                confirm: { $0.kind == .storeInUse }, deliverRecoveryCode: nil)
            #expect(mending.itemsOnlyInFormerStore.count == 2 && mending.unlistedKeys.map(\.label) == ["later"])
            try mending.keychain.adoptKey(at: mending.unlistedKeys[0].uri, named: "later").requireWorking()
            // A process that stayed open reads and writes the new store.
            #expect(try server.value(of: "portable") == "travels")
            try server.set("after", to: "wards")
            #expect(try machine.run("keyhold secret get after") == "wards")
            #expect(try machine.run("keyhold secret get local") == "stays")
            try machine.run("cp home/store.db.damaged-1 home/store.db")
            #expect(try machine.run("keyhold secret get portable") == "new")
        }

        @Test(
            "A backup from before a rekey takes its own code and consent, and revokes that code again",
            arguments: ["", "--new-unlock-key"])
        func beforeRekey(option: String) throws {
            let machine = try backedUp()
            try machine.run("keyhold rekey --yes --recovery-file second \(option); rm home/store.db")
            for (options, status) in [("--yes", 5), ("--recovery-file second --yes", 5), ("--recovery-file code", 2)] {
                #expect(try machine.attempt("keyhold restore backup --in-place \(options)").status == Int32(status))
                #expect(!FileSystem.exists(machine.store))
            }
            try machine.run("keyhold restore backup --in-place --recovery-file code --yes --new-recovery-file third")
            try machine.run("keyhold sign --key hardware; keyhold doctor; keyhold backup later")
            #expect(try machine.attempt("keyhold restore later --recovery-file code --home copy").status == 5)
            try machine.run("keyhold restore later --recovery-file third --home copy")
        }

        @Test("A backup that is damaged, foreign or no backup at all changes nothing") func unfit() throws {
            let machine = try backedUp()
            try machine.run(
                """
                keyhold init --home other --recovery-file other-code; keyhold backup foreign --home other
                cp backup damaged; sqlite3 damaged 'DELETE FROM records WHERE id = 2'
                gzip -c backup > packed; sqlite3 notes 'CREATE TABLE notes (text)'; truncate -s 9000 home/store.db
                """)
            let fingerprint = "ls -A home; cat home/store.db home/settings.json | sha256sum"
            let before = try machine.run(fingerprint)
            for (file, status) in [("damaged", 8), ("foreign", 2), ("packed", 2), ("notes", 2), ("code", 2)] {
                let refusal = try machine.attempt("keyhold restore \(file) --in-place --yes")
                #expect(
                    refusal.status == Int32(status) && refusal.errors.contains("damaged") == (status == 8), "\(file)")
            }
            #expect(try machine.run(fingerprint) == before)
        }

        @Test("A mistyped passphrase does not become the keychain's") func passphrase() throws {
            let machine = try Workspace.recoverable(initWith: nil)
            try machine.run(
                """
                echo right > right; echo wrong > wrong
                keyhold init --use-passphrase --passphrase-file right --recovery-file code
                keyhold key create hardware --passphrase-file right; keyhold backup backup --passphrase-file right
                rm home/store.db
                """)
            for code in ["", "--recovery-file code"] {
                #expect(
                    try machine.attempt("keyhold restore backup --in-place --passphrase-file wrong \(code)").status == 5
                )
            }
            try machine.run(
                "keyhold restore backup --in-place --passphrase-file right; keyhold sign --key hardware --passphrase-file right"
            )
        }

        @Test("A version that is newer than the backup takes its name back") func rotated() throws {
            let machine = try backedUp()
            try machine.run(
                "keyhold key rotate hardware; keyhold encrypt --key hardware -o sealed code; rm home/store.db")
            let uri = try #require(
                try machine.transcript("keyhold restore backup --in-place").errors.firstMatch(of: #/pkcs11:\S+/#))
            try machine.run(
                "keyhold key rotate hardware --to $1; keyhold decrypt --key hardware@2 sealed; keyhold sign --key hardware@1",
                String(uri.output))
            #expect(try machine.open().first(.privateKeys.named("hardware"))?.version == 2)
        }

        @Test("A process that stayed open leaves the lost file for the restored one") func lostFile() throws {
            let machine = try backedUp()
            let server = try machine.open()
            try machine.run(
                "rm home/store.db; keyhold restore backup --in-place; keyhold key delete software --yes; sleep 0.2")
            #expect(try server.first(.privateKeys.named("software")) == nil)
            try server.set("after", to: "wards")
        }

        @Test("A restore waits for a writer without holding it up") func writer() throws {
            let machine = try backedUp()
            try machine.run(
                """
                printf 'BEGIN IMMEDIATE;\\n.shell touch began; sleep 3\\nCREATE TABLE note (text); COMMIT;\\n' |
                    sqlite3 -bail -cmd '.timeout 5000' home/store.db &
                until [ -e began ]; do sleep 0.05; done
                keyhold restore backup --in-place --yes; wait $!
                """)
        }

        @Test("A process that stayed open seals under the new device root") func openProcess() throws {
            let machine = try backedUp()
            let server = try machine.open()
            try server.set("before", to: "hand")
            try machine.sql("DELETE FROM slots")
            #expect(try machine.transcript("keyhold restore backup --in-place").errors.contains("those of the backup"))
            var item = GenericPassword(account: "pinned", value: "here")
            item.accessControl = AccessControl(.whenUnlockedThisDeviceOnly)
            try server.add(item)
            #expect(try machine.run("keyhold secret get pinned") == "here" && machine.diagnose().isHealthy)
        }

        @Test("A store that still opens keeps its slots, and so a recovery code that is newer than the backup")
        func slots() throws {
            let machine = try backedUp()
            try machine.run(
                """
                old=$(keyhold slot list | awk '/recovery-code/ { print $1 }')
                keyhold slot add recovery-code --recovery-file newer; keyhold slot remove $old --yes
                sqlite3 home/store.db 'DELETE FROM records WHERE id = 1'
                keyhold restore backup --in-place; keyhold backup second
                keyhold restore second --recovery-file newer --home copy
                """)
            #expect(try machine.attempt("keyhold restore second --recovery-file code --home other").status == 5)
        }

        @Test(
            "A rekey that the settings have not seen yet is not undone",
            arguments: ["", "UPDATE header SET proofs = x''"])
        func unseenRekey(harm: String) throws {
            let machine = try backedUp()
            try machine.run(
                """
                cp home/settings.json before; keyhold rekey --yes --new-unlock-key
                python3 -c 'import json; old, new = (json.load(open(name)) for name in ("before", "home/settings.json"))
                json.dump(old | {"nextUnlock": new["unlock"]}, open("home/settings.json", "w"))'
                """)
            try machine.sql(harm)
            #expect(try machine.attempt("keyhold restore backup --in-place --yes").status == 5)
        }

        @Test("A passphrase that only the present store knows is checked too") func newerPassphrase() throws {
            let machine = try backedUp()
            try machine.run(
                "echo right > right; echo wrong > wrong; keyhold recover --recovery-file code --use-passphrase --passphrase-file right"
            )
            #expect(
                try machine.attempt(
                    "keyhold restore backup --in-place --recovery-file code --passphrase-file wrong --yes"
                ).status == 5)
            try machine.run("keyhold secret get portable --passphrase-file right")
        }

        @Test("With the settings lost too, the advice still leads to the token's keys") func onlyToken() throws {
            let machine = try backedUp()
            try machine.run("keyhold backup whole --with-token; echo junk > home/store.db; rm home/settings.json")
            for line in ["key list", "restore whole --in-place"] {
                #expect(try machine.attempt("keyhold \(line)").errors.contains("keyhold recover"))
            }
            #expect(try machine.attempt("keyhold recover").errors.contains("move store.db aside, copy a backup"))
            try machine.run("mv home/store.db aside")
            #expect(try machine.attempt("keyhold recover").errors.contains("copy a backup to store.db"))
            try machine.run("cp whole home/store.db; keyhold recover; keyhold sign --key hardware")
            // The store has not kept the token that the backup held.
            #expect(try machine.sql("SELECT count(*) FROM records") == "4\n")
        }

        @Test(
            "A store in PostgreSQL is mended where it is",
            arguments: [
                "DELETE FROM keyhold_records", "DELETE FROM keyhold_header",
                "DROP SCHEMA public CASCADE; CREATE SCHEMA public",
            ])
        func database(harm: String) throws {
            let url = try StoreKind.postgreSQL.newStore()
            let machine = try backedUp(initWith: ["--store", url])
            try PostgreSQLServer.shared.query(harm, at: url)
            try machine.run("keyhold restore backup --in-place; keyhold sign --key hardware; keyhold doctor")
            #expect(try machine.run("keyhold secret get portable") == "travels")
        }
    }
}
