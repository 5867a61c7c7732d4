import Foundation
import Harness
import Keyhold
import Testing

extension Recovering {
    @Suite struct RenewalTests {
        @Test("A rekey keeps every item, leaves no old bytes, and revokes the old code") func rekey() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let columns = [
                "primary_hash FROM records", "attributes FROM records", "value FROM records", "hash FROM lookups",
                "slot FROM slots",
            ]
            let old = try machine.sql(
                columns.map { "SELECT hex(substr(x, -16)) FROM (SELECT \($0.replacing(" FROM", with: " x FROM")));" }
                    .joined())
            #expect(try machine.attempt("keyhold rekey --recovery-file new-code").status == 2)
            try machine.run("keyhold rekey --recovery-file new-code --yes")
            let file = try machine.read("home/store.db")
            for line in old.split(separator: "\n") {
                #expect(file.range(of: Data(try #require(Bytes(hex: line.utf8)))) == nil)
            }
            #expect(try machine.open().passwords() == ["portable": "travels", "local": "stays"])
            for key in try machine.open().all(.privateKeys) { try key.requireWorking() }
            #expect(try machine.attempt("keyhold recover --recovery-file code").status == 5)
            try machine.run("keyhold rekey --keep-recovery-file new-code")
            try machine.run("keyhold recover --recovery-file new-code")
        }

        @Test("A rekey whose code cannot be delivered changes nothing") func undelivered() throws {
            let machine = try Workspace.recoverable()
            let keychain = try machine.open()
            try keychain.transaction {
                for number in 0..<300 { try $0.add(GenericPassword(account: "\(number)", value: "x")) }
            }
            let (before, steps) = (try machine.read("home/store.db"), Monitor<[Int]>([]))
            #expect(throws: CancellationError.self) {
                try keychain.rekey(
                    confirmDropping: { _ in true }, deliverRecoveryCode: { _ in throw CancellationError() },
                    progress: { done, total in steps.withLock { $0 += [done, total] } })
            }
            #expect(steps.withLock { $0 } == [256, 300, 300, 300])
            #expect(try machine.read("home/store.db") == before && keychain.value(of: "7") == "x")
        }

        @Test("Running processes follow a rekey, unless it dropped their slot") func runningProcesses() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let (reader, writer) = (try machine.open(), try machine.open())
            for _ in 0..<2 { try machine.run("keyhold rekey --keep-recovery-file code") }
            #expect(try reader.value(of: "local") == "stays")
            try writer.set("later", to: "under the new keys")
            #expect(try machine.run("keyhold secret get later") == "under the new keys")
            try machine.run("keyhold recover --recovery-file code")
            try machine.run("keyhold rekey --yes")
            #expect(failure { try reader.value(of: "portable") }?.code == .storeDamaged)
            #expect(failure { try writer.set("last", to: "under the old keys") }?.code == .storeDamaged)
            try machine.run("keyhold doctor")
        }

        @Test("A rekey mends a slot whose device root is damaged") func damagedDeviceRoot() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.damageEndOfSlot(1)
            #expect(try machine.attempt("keyhold doctor").status == 8)
            try machine.run("keyhold rekey --yes")
            try machine.run("keyhold doctor")
            try machine.run("keyhold secret set local", input: "anew")
            #expect(try machine.open().passwords() == ["portable": "travels", "local": "anew"])
        }

        @Test("Retired versions verify and decrypt until they are deleted", arguments: ["", "--exportable"])
        func rotation(place: String) throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold key create release --type p384 --label Release \(place)")
            try machine.run("keyhold sign --key release -o signature", input: "message")
            try machine.run("keyhold encrypt --key release -o sealed", input: "message")
            try machine.run("keyhold key rotate release")
            let keys = try machine.open().all(.privateKeys.includingRetired())
            #expect(keys.map(\.version) == [1, 2] && keys.map(\.isRetired) == [true, false])
            #expect(
                keys.allSatisfy {
                    $0.type == .p384 && $0.attributes.label == "Release" && $0.location == keys[0].location
                })
            #expect(try machine.run("keyhold key public release") != machine.run("keyhold key public release@1"))
            try machine.run("keyhold verify --key release --signature signature", input: "message")
            #expect(try machine.run("keyhold decrypt --key release sealed") == "message")
            try machine.run("keyhold key delete release@1 --yes")
            #expect(
                try machine.attempt(keyhold: "verify --key release --signature signature".words, input: "message")
                    .status == 1)
            #expect(try machine.attempt("keyhold decrypt --key release sealed").status == 1)
            #expect(try machine.attempt("keyhold key rotate absent").status == 3)
        }
    }
}
