import Harness
import Keyhold
import Synchronization
import Testing

extension Recovering {
    @Suite struct AwaitedRecoveryTests {
        @Test("The async forms rotate, rekey, back up, restore, recover and diagnose") func wholeCycle() async throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let pin = PINSource.value(Secret(Workspace.pin))
            let keychain = try await Keychain.open(home: machine.home, pin: pin)
            #expect(try await keychain.rotateKey(named: "software").version == 2)

            let spare = try await keychain.addPassphrase(.value("a long enough passphrase"))
            try await keychain.removeSlot(id: spare.id)
            try await keychain.addRecoveryCode { _ in }
            let delivered = Mutex<RecoveryCode?>(nil)
            try await keychain.rekey(
                confirmDropping: { $0.count == 2 }, deliverRecoveryCode: { code in delivered.withLock { $0 = code } })
            #expect(try await keychain.slots().map(\.kind) == [.token, .recoveryCode])
            #expect(try await keychain.backup(to: machine.path("copy")).count == 2)
            await keychain.close()

            let code = SlotCredential.recoveryCode(try #require(delivered.withLock { $0 }))
            let restored = try await Keychain.restore(
                from: machine.path("copy"), using: code, home: machine.path("restored"), pin: pin)
            #expect(try restored.keychain.value(of: "portable") == "travels")
            try machine.run("rm -r home/softhsm")
            let recovered = try await Keychain.recover(using: code, home: machine.home, pin: pin)
            #expect(try recovered.keychain.value(of: "portable") == "travels")
            #expect(try await Keychain.diagnose(home: machine.path("restored"), pin: pin).isHealthy)
        }
    }
}
