import Foundation
import Harness
import TestSupport
import Testing

@testable import Keyhold
@testable import KeyholdStore

extension Recovering {
    @Suite struct TamperingTests {
        @Test("A changed byte never gives a wrong value, and the doctor reports it if an item is affected")
        func changedBytes() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            // Small pages give so few records inner pages and overflow chains too, and leave little unused space.
            try machine.sql("PRAGMA page_size = 512; VACUUM")
            let holder = try machine.open()
            defer { holder.close() }
            let (original, truth) = (try machine.read("home/store.db"), try answers(of: machine))
            try #require(truth.allSatisfy { $0?.isEmpty == false })
            var random = Dice(state: Effort.seed)
            let offsets = original.indices.shuffled(using: &random).prefix(Effort.isExhaustive ? .max : 250)
            var affecting = 0
            for offset in offsets {
                var changed = original
                changed[offset] ^=
                    Bool.random(using: &random) ? 1 << (offset % 8) : .random(in: 1...255, using: &random)
                for suffix in ["", "-wal", "-shm"] { try FileSystem.remove(machine.store + suffix) }
                try machine.write(changed, to: "home/store.db")
                let found = (try? answers(of: machine)) ?? []
                let comment: Comment = "byte \(offset) from \(original[offset]) to \(changed[offset])"
                for (answer, right) in zip(found, truth) {
                    #expect(answer?.isSubset(of: right ?? []) != false, comment)
                }
                let isHealthy = try machine.diagnose().isHealthy
                guard found != truth else { continue }
                affecting += 1
                #expect(!isHealthy, comment)
            }
            #expect(affecting > offsets.count / 10)
            if Effort.isExhaustive { print("figure: \(offsets.count) bytes changed, \(affecting) affected an item") }
        }

        @Test(
            "Rows that are swapped, replayed or deleted give no other item's value, and the doctor reports them",
            arguments: [
                "UPDATE records SET value = (SELECT value FROM old.records WHERE id = 3 - main.records.id)",
                "UPDATE records SET (attributes, value) = (SELECT attributes, value FROM old.records o WHERE o.id = 3 - records.id) WHERE id < 3",
                "UPDATE records SET id = -id WHERE id < 3; UPDATE records SET id = 3 + id WHERE id < 0",
                "UPDATE lookups SET record = 9 WHERE record = 1; UPDATE OR IGNORE lookups SET record = 1 WHERE record = 2",
                "REPLACE INTO records SELECT * FROM old.records WHERE id = 1",
                "UPDATE records SET value = (SELECT value FROM old.records WHERE id = 1) WHERE id = 1",
                "INSERT INTO records SELECT * FROM old.records WHERE id = 3; INSERT OR IGNORE INTO lookups SELECT * FROM old.lookups",
                "DELETE FROM records WHERE id = 2; DELETE FROM lookups WHERE record = 2",
                "DELETE FROM lookups WHERE record = 2",
                "UPDATE header SET digest = (SELECT digest FROM old.header)",
                "DELETE FROM slots WHERE id = 2",
            ])
        func changedRows(statements: String) throws {
            let machine = try Workspace.recoverable()
            let keychain = try machine.open()
            for name in ["a", "b", "c"] { try keychain.set(name, to: "\(name) first") }
            try machine.run("cp home/store.db old")
            try keychain.set("a", to: "a second")
            try keychain.delete(.genericPasswords.account("c"))
            try machine.sql("ATTACH '\(machine.path("old"))' AS old; \(statements)")
            for name in ["a", "b", "c"] { #expect((try? machine.open().value(of: name))?.hasPrefix(name) != false) }
            #expect(try machine.attempt("keyhold doctor").status == 8)
            // Only the indexes can be made anew without trusting the change.
            let isIndexOnly = !statements.contains("records") && statements.contains("lookups")
            #expect((failure { try keychain.backup(to: machine.path("backup")) }?.code == nil) == isIndexOnly)
            #expect(try machine.diagnose(.repair).isHealthy == isIndexOnly)
        }

        @Test("A store forged from what is public is refused, whatever slot it offers", arguments: [false, true])
        func forgedStore(offersPassphrase: Bool) throws {
            let machine = try Workspace.recoverable()
            let settings = try Settings(in: Home(machine.home))
            let keyID = try #require(settings.unlock.keyID)
            let secret: SlotSecret =
                offersPassphrase ? .passphrase(Secret(Workspace.pin)) : .token(unlockKeyID: keyID) { Secret($0) }
            try forge(on: machine, settings: settings, epoch: 1, secret: secret)
            #expect(failure { try machine.open() }?.code == .storeDamaged)
        }

        @Test("Even with a slot that the token opens, a root that is not the pinned one is refused", arguments: [1, 2])
        func foreignRoot(epoch: UInt64) throws {
            let machine = try Workspace.recoverable()
            let keychain = try machine.open()
            try forge(
                on: machine, settings: keychain.core.settings, epoch: epoch, secret: keychain.core.store.secretInUse())
            #expect(failure { try machine.open() }?.code == .storeDamaged)
        }

        @Test("Another keychain's store is refused") func anotherStore() throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold init --home other --recovery-file other-code")
            try machine.run("cp other/store.db home/store.db")
            #expect(try machine.attempt("keyhold secret list").errors.contains("another keychain"))
            #expect(try machine.attempt("keyhold recover --recovery-file other-code").status == 8)
        }

        @Test(
            "What is from before a rekey is refused",
            arguments: [
                "DELETE FROM slots; INSERT INTO slots SELECT * FROM old.slots",
                "REPLACE INTO slots SELECT * FROM old.slots; REPLACE INTO header SELECT * FROM old.header",
                "REPLACE INTO slots SELECT * FROM old.slots; REPLACE INTO header SELECT * FROM old.header; UPDATE header SET epoch = 2",
            ])
        func beforeRekey(statements: String) throws {
            let machine = try Workspace.recoverable()
            try machine.run("cp home/store.db old")
            try machine.run("keyhold rekey --yes")
            try machine.sql("ATTACH '\(machine.path("old"))' AS old; \(statements)")
            #expect(try machine.attempt("keyhold secret list").status == 8)
            #expect([5, 8].contains(try machine.attempt("keyhold recover --recovery-file code").status))
        }

        private func forge(on machine: Workspace, settings: Settings, epoch: UInt64, secret: SlotSecret) throws {
            let identity = settings.identity
            let keys = try StoreKeys(
                portable: Randomness.secret(count: 32), storeID: identity.storeID, epoch: epoch,
                slotID: identity.slotID,
                for: .token)
            let proofs = try keys.seal(proofs: Bytes(bigEndian: identity.epoch) + identity.proofHash)
            let header = StoreHeader(storeID: identity.storeID, epoch: epoch, digest: [], proofs: proofs)
            let slots = [try Slot(wrapping: keys, under: secret).encoded]
            try SQLiteBackEnd(path: machine.store).write {
                try $0.finish(header: header, digest: RecordDigest(), slots: slots, keys: keys)
            }
        }

        /// What each way of looking for the items finds, or `nil` where it throws.
        private func answers(of machine: Workspace) throws -> [Set<String>?] {
            let keychain = try machine.open()
            defer { keychain.close() }
            let passwords = [
                Query.genericPasswords, .genericPasswords.account("portable"), .genericPasswords.account("local"),
            ]
            let keys = [Query.privateKeys, .privateKeys.named("hardware"), .privateKeys.named("software")]
            return passwords.map {
                try? Set(keychain.all($0).map { "\($0.attributes.account) \($0.value.revealString() ?? "?")" })
            }
                + keys.map { try? Set(keychain.all($0).map { "\($0.name ?? "") \(try $0.publicKey.fingerprint)" }) }
        }
    }
}
