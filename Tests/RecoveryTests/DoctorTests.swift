import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

extension Recovering {
    @Suite struct DoctorTests {
        private static let sql = "sqlite3 home/store.db"

        @Test(
            "Each fault is reported under its check, with a next step and an exit code",
            arguments: [
                ("rm home/settings.json", "settings", 3, "no keychain"),
                ("echo '{' > home/settings.json", "settings", 8, "settings"),
                (#"sed -i 's/"format": 1/"format": 3/' home/settings.json"#, "settings", 9, "format 3"),
                (#"sed -i 's/"format": 1/"format": 0/' home/settings.json"#, "settings", 8, "settings"),
                ("chmod 777 home", "permissions", 9, "written by other users"),
                ("chmod 755 home", "permissions", 0, "look into"),
                (
                    #"sed -i 's|"privateToken".*|"token": "pkcs11:?module-path=/nonexistent.so",|' home/settings.json"#,
                    "module", 7, "nonexistent"
                ),
                ("rm -r home/softhsm", "token", 7, "token"),
                ("rm home/store.db", "slots", 7, "missing"),
                ("\(sql) 'DELETE FROM slots WHERE id = 1'", "slots", 8, "missing or out of date"),
                ("\(sql) 'DELETE FROM slots WHERE id = 2'", "slots", 8, "does not vouch"),
                ("\(sql) 'DELETE FROM slots WHERE id = 2'", "slots", 8, "only one slot"),
                ("\(sql) 'UPDATE records SET value = 0 WHERE id = 1'", "records", 8, "portable"),
                ("\(sql) 'UPDATE records SET attributes = 0 WHERE id = 1'", "records", 8, "record 1"),
                ("\(sql) 'INSERT INTO intents VALUES (7, 0)'", "records", 8, "unfinished key operation"),
                ("\(sql) 'ALTER TABLE intents ADD more'", "records", 8, "redefined"),
                ("\(sql) 'DELETE FROM lookups WHERE record = 1'", "indexes", 8, "would miss 1"),
                ("\(sql) 'INSERT INTO lookups VALUES (0, 1)'", "indexes", 0, "no item needs"),
                ("\(sql) 'DELETE FROM records WHERE id = 1'", "digest", 8, "should be 4"),
                ("\(sql) 'UPDATE header SET digest = 0'", "digest", 8, "digest is damaged"),
                ("\(sql) 'UPDATE header SET proofs = 0'", "digest", 8, "earlier roots"),
                ("rm $(ls -t home/softhsm/tokens/*/*-*.object | head -2)", "catalogue", 3, "gone from the token"),
                ("cp empty home/store.db", "catalogue", 0, "does not list 1"),
                ("cp empty home/store.db", "slots", 0, "no device root"),
                (
                    "cp empty home/store.db; rm $(ls -S $(grep -rl hardware home/softhsm) | head -1)", "catalogue", 0,
                    "half key pairs"
                ),
            ] as [(String, String, Int32, String)])
        func findings(harm: String, check: String, status: Int32, words: String) throws {
            let machine = try Workspace.recoverable(initWith: nil)
            try machine.run("cp -a '\(Self.stocked.get().path)/.' .; \(harm)")
            let doctor = try machine.attempt("keyhold doctor --json")
            let findings = try JSONDecoder().decode(Report.self, from: doctor.output).findings
            #expect(doctor.status == status)
            #expect(findings.contains { $0.check == check && $0.message.contains(words) }, "\(findings)")
            #expect(findings.allSatisfy { !$0.nextStep.isEmpty })
        }

        @Test("A sound keychain passes every check, and a wrong or missing PIN is a finding") func soundAndPIN() throws
        {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let diagnosis = try machine.diagnose()
            #expect(diagnosis.findings.isEmpty && diagnosis.checks.count == 10)
            for pin in ["wrong-pin", ""] {
                let doctor = try machine.attempt(keyhold: ["doctor", "--json"], environment: ["KEYHOLD_PIN": pin])
                #expect(doctor.status == 5)
                #expect(try JSONDecoder().decode(Report.self, from: doctor.output).findings.map(\.check) == ["pin"])
            }
        }

        @Test("Earlier wrong PINs and a locked PIN are reported") func pinState() throws {
            let machine = try Workspace.recoverable()
            let faults = try TokenFaults(directory: machine.path("home/softhsm"))
            faults.imitateYubiKey()
            #expect(failure { try Keychain.open(home: machine.home, pin: .value("wrong1")) }?.code == .incorrectPIN)
            let diagnosis = try Keychain.diagnose(home: machine.home, pin: .value("wrong2"))
            #expect(diagnosis.findings.map(\.problem) == [nil, .incorrectPIN])
            #expect(try machine.diagnose().findings.last?.problem == .pinLocked)
        }

        @Test("A repair mends indexes and permissions, and neither it nor a salvage deletes a key") func repair() throws
        {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run("chmod 755 home; \(Self.sql) 'DELETE FROM lookups'")
            try machine.run("keyhold doctor --repair")
            #expect(try machine.diagnose().findings.isEmpty)
            for key in try machine.open().all(.privateKeys) { try key.requireWorking() }
            try machine.sql("UPDATE records SET attributes = 0 WHERE id = 3")
            #expect(try machine.attempt("keyhold doctor --repair").status == 8)
            #expect(try machine.sql("SELECT count(*) FROM records") == "4\n")
            try machine.run("keyhold doctor --salvage")
            try machine.open().adoptKey(at: "pkcs11:object=hardware", named: "found").requireWorking()
        }

        @Test(
            "A salvage loses only what is damaged, says how much, and keeps the damaged file",
            arguments: ["value", "id", "page"])
        func salvage(damaged part: String) throws {
            let machine = try Workspace.recoverable()
            let names = (1...100).map { "item-\($0)" }
            try machine.open().transaction {
                for name in names { try $0.add(GenericPassword(account: name, value: Secret(name))) }
            }
            let primaryHash = try machine.sql("SELECT hex(primary_hash) || hex(attributes) FROM records WHERE id = 20")
            var bytes = try machine.read("home/store.db")
            let row = try #require(bytes.range(of: Data(Bytes(hex: primaryHash.dropLast().utf8) ?? [])))
            switch part {
            case "value": bytes[row.upperBound + 40] ^= 1
            case "id":
                // The ID lies before the row's header, which has seven bytes.
                try #require(bytes[row.lowerBound - 8] == 20)
                bytes[row.lowerBound - 8] = 90
            default: bytes.resetBytes(in: row.lowerBound / 4096 * 4096..<(row.lowerBound / 4096 + 1) * 4096)
            }
            try machine.write(bytes, to: "home/store.db")
            try machine.run("rm -r home/softhsm")
            try machine.run("keyhold recover --recovery-file code")
            #expect(try machine.attempt("keyhold doctor").status == 8)
            let report = try machine.run("keyhold doctor --salvage")
            let kept = try machine.open().passwords()
            #expect(kept.allSatisfy { $0.key == $0.value } && kept["item-20"] == nil)
            #expect(part == "page" ? kept.count >= 90 : kept.count == 99)
            #expect(report.contains("kept \(kept.count) of the 100"))
            #expect(FileSystem.exists(machine.store + ".damaged-1"))
        }

        @Test("A salvage does not hide that the recovery code's slot is damaged") func salvageAndSlots() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.sql("UPDATE records SET value = 0 WHERE id = 1")
            try machine.damageEndOfSlot(2)
            #expect(try machine.diagnose(.salvage).findings.filter { $0.problem != nil }.map(\.check) == [.slots])
            try machine.run("keyhold rekey --yes")
            try machine.run("keyhold doctor")
        }

        private struct Report: Decodable {
            struct Finding: Decodable {
                let check, message, nextStep: String
            }

            let findings: [Finding]
        }

        /// A stocked keychain, and in `empty` a backup from before it was stocked.
        private static let stocked = Result {
            let (machine, directory) = (try Workspace.recoverable(), try TemporaryDirectory())
            try machine.run("keyhold backup empty")
            try machine.stock()
            try machine.run("cp -a . '\(directory.path)'")
            return directory
        }
    }
}

extension Workspace {
    /// A slot ends with its device root if it has one, and otherwise with its portable root.
    func damageEndOfSlot(_ number: Int) throws {
        try sql(
            "UPDATE slots SET slot = CAST(substr(slot, 1, length(slot) - 8) || 'damaged!' AS BLOB) WHERE id = \(number)"
        )
    }
}
