import Foundation
import Harness
import Keyhold
import Testing

extension Recovering {
    @Suite struct TurnTests {
        @Test("A recovery and a rekey at once leave a keychain that opens") func race() throws {
            for round in 0..<6 {
                let machine = try Workspace.recoverable()
                try machine.run(
                    """
                    printf value | keyhold secret set name
                    keyhold rekey --yes & first=$!
                    sleep 0.0\(round); keyhold recover --recovery-file code & second=$!
                    wait $first || wait $second
                    wait
                    """)
                #expect(try machine.run("keyhold secret get name") == "value")
            }
        }

        @Test("A keychain that was opened before a recovery cannot drop the new token's slot") func stale() throws {
            let machine = try Workspace.recoverable()
            let stale = try machine.open()
            try machine.run("keyhold recover --recovery-file code")
            let newest = try #require(try stale.slots().last)
            #expect(
                failure { try stale.rekey(confirmDropping: { _ in true }, deliverRecoveryCode: nil) }?.code
                    == .keychainClosed)
            #expect(failure { try stale.removeSlot(id: newest.id) }?.code == .keychainClosed)
            try machine.run("keyhold doctor")
        }

        @Test("Rekeys and new slots at once all succeed") func crowd() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run(
                """
                printf '%s\\n' 'rekey --yes' 'rekey --yes --new-unlock-key' 'slot add recovery-code' \
                    'rekey --yes --new-unlock-key' 'doctor --repair' 'backup backup --with-token' | xargs -P6 -L1 keyhold
                """)
            #expect(try machine.run("keyhold secret get local") == "stays" && machine.diagnose().isHealthy)
        }
    }
}
