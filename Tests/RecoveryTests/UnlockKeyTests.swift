import Foundation
import Harness
import Keyhold
import Testing

extension Recovering {
    @Suite struct UnlockKeyTests {
        @Test("An old copy of the token opens later stores, until the unlock key is replaced") func oldCopy() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let thief = "cp home/store.db stolen/; keyhold secret get portable --home stolen"
            try machine.run("cp -a home stolen; keyhold rekey --yes")
            #expect(try machine.run(thief) == "travels")
            try machine.run("keyhold rekey --yes --new-unlock-key")
            #expect(try machine.attempt(thief).status == 7)
            // Nor do the new settings help, or a recovery that looks for a slot of the token.
            #expect(try machine.attempt("cp home/settings.json stolen/; \(thief)").status == 7)
            #expect(try machine.attempt("rm stolen/settings.json; keyhold recover --home stolen").status == 5)
            #expect(try machine.open().passwords() == ["portable": "travels", "local": "stays"])
            #expect(try machine.open().first(.privateKeys.named("hardware"))?.isAdopted == false)
            #expect(try machine.diagnose().findings.isEmpty)
        }

        @Test("A process that stays open follows, also through two replacements, and can make the next") func follows()
            throws
        {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let server = try machine.open()
            try machine.run("keyhold rekey --yes --new-unlock-key; keyhold rekey --yes --new-unlock-key")
            #expect(try server.value(of: "local") == "stays")
            try server.rekey(to: NewUnlockKey(), confirmDropping: { _ in true }, deliverRecoveryCode: nil)
            try server.set("after", to: "wards")
            #expect(try machine.run("keyhold secret get after") == "wards")
        }

        @Test("A replacement that fails leaves the old key in use") func failed() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let refusal = try machine.attempt("keyhold rekey --yes --new-unlock-key > /dev/full")
            #expect(refusal.status == 10 && refusal.errors.contains("stays on the token"))
            try machine.run("keyhold secret get local; keyhold rekey --keep-recovery-file code --new-unlock-key")
            #expect(try !machine.run("cat home/settings.json").contains("nextUnlock"))
        }
    }
}
