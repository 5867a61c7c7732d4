import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

@testable import TokenSupport

extension Recovering {
    /// Each login to a stretched token takes a good part of a second, so these tests make few.
    @Suite struct StretchedPINTests {
        @Test("Another program logs in with the PIN that the format page derives, and not with the typed one")
        func derivation() throws {
            let machine = try Workspace.recoverable(initWith: ["--stretch-pin"])
            #expect(try machine.settingsFormat() == 2)
            let derived = try machine.derivedPIN()
            #expect(try machine.logsInDirectly(with: derived) && !machine.logsInDirectly(with: Workspace.pin))
            #expect(try !machine.logsInDirectly(with: Workspace.pin, as: "so"))
            #expect(try machine.attempt("KEYHOLD_PIN=mistyped keyhold key list").status == 5)

            let starved = try machine.attempt("ulimit -d 100000; keyhold doctor --json")
            #expect(starved.status != 5 && starved.text.contains(#""check":"pin""#), "\(starved.text)")
            #expect(starved.text.contains("128 MiB of memory"))
            // A recovery that took the token for lost would strand its keys.
            let recovery = try machine.attempt(
                "rm home/settings.json; ulimit -d 100000; keyhold recover --recovery-file code")
            #expect(recovery.errors.contains("128 MiB of memory"))
            #expect(try machine.run("ls -d home/s[eo]*") == "home/softhsm\n")
        }

        @Test("The salt outlives the loss of either copy, and travels with a backup") func salt() throws {
            let machine = try Workspace.recoverable(initWith: ["--stretch-pin"])
            try machine.run(
                """
                salt=$(echo home/softhsm/tokens/*/keyhold.pin-salt); cp "$salt" original
                head -c 64 /dev/zero > "$salt"; keyhold key create kept; cmp "$salt" original
                rm home/settings.json; keyhold recover
                rm "$salt"; keyhold backup backup --with-token; cmp "$salt" original
                keyhold restore backup --recovery-file code --home copy 2>&1 | grep 'and its token keys'
                cmp copy/softhsm/tokens/*/keyhold.pin-salt original
                """)
            #expect(try machine.settingsFormat() == 2 && machine.settingsFormat(of: "copy") == 2)
            let damaged = try machine.attempt(
                "rm home/settings.json; : > home/softhsm/tokens/*/keyhold.pin-salt; keyhold token show pkcs11:token=keyhold"
            )
            #expect(damaged.status != 5 && damaged.errors.contains("is damaged"), "\(damaged.errors)")
        }

        @Test("A home is converted while a program has it open, and stays stretched") func conversion() throws {
            let machine = try Workspace.recoverable()
            var options = Keychain.Options()
            options.presencePrompt = { _ in Secret(Workspace.pin) }
            let keychain = try Keychain.open(home: machine.home, pin: .value(Secret(Workspace.pin)), options: options)
            let guarded = KeyOptions(accessControl: AccessControl(requiring: .userPresence))
            let key = try keychain.createKey(named: "kept", options: guarded)
            #expect(try machine.settingsFormat() == 1 && machine.diagnose().isPINStretched == false)
            #expect(throws: KeychainError.self) { try keychain.changePIN(to: .value("abc"), stretching: true) }
            #expect(try machine.settingsFormat() == 1)

            try machine.run(#"echo "$KEYHOLD_PIN" > same; keyhold token change-pin --stretch-pin --new-pin-file same"#)
            #expect(try machine.settingsFormat() == 2 && !machine.logsInDirectly(with: Workspace.pin))
            try key.requireWorking()
            try keychain.changePIN(to: .value(Secret(Workspace.pin)))
            try key.requireWorking()
            #expect(try machine.diagnose().isPINStretched == true && !machine.logsInDirectly(with: Workspace.pin))
        }

        @Test("A conversion that is cut short leaves a home that opens", arguments: Self.faults)
        func diskFaultsInConversion(fault: DiskFault) throws {
            let machine = try Workspace.recoverable()
            try machine.run(#"echo "$KEYHOLD_PIN" > same; mv home saved"#)
            try fault.sweep("token change-pin --stretch-pin", sampling: 60) { context, run in
                try machine.run("rm -rf home; cp -a saved home")
                let isDone = try run(machine, "token change-pin --stretch-pin --new-pin-file same".words, "")
                let format = try machine.settingsFormat()
                let diagnosis = try machine.diagnose()
                #expect(diagnosis.isHealthy, "\(context): \(diagnosis.findings)")
                #expect(diagnosis.isPINStretched == true ? format == 2 : !isDone, "\(context)")
                let isHalfDone = try diagnosis.isPINStretched == false && machine.settingsFormat() == 2
                #expect(
                    diagnosis.findings.contains { $0.nextStep.contains("--stretch-pin") } == isHalfDone, "\(context)")
            }
        }

        @Test("A restore stretches the backup's token if asked, and a recovery keeps to it") func newHomes() throws {
            let machine = try Workspace.recoverable()
            try machine.run(
                """
                keyhold backup backup --with-token; rm -r home
                keyhold restore backup --recovery-file code --stretch-pin
                """)
            #expect(try machine.settingsFormat() == 2 && !machine.logsInDirectly(with: Workspace.pin))
            let report = try machine.transcript("KEYHOLD_PIN=another keyhold recover --recovery-file code").errors
            #expect(try report.contains("even for a stretched one") && machine.settingsFormat() == 2)
        }

        @Test("No other token's PIN is stretched") func otherTokens() throws {
            let machine = try Workspace.onSharedToken()
            let uri = "pkcs11:?module-path=\(try SystemLibrary.softHSM())"
            for command in ["token change-pin", "init --home second --token '\(uri)'"] {
                let refusal = try machine.attempt("keyhold \(command) --stretch-pin")
                #expect(refusal.status != 0 && refusal.errors.contains("private SoftHSM"), "\(refusal.errors)")
            }
            #expect(try machine.settingsFormat() == 1 && !FileSystem.exists(machine.path("second")))
        }

        private static var faults: [DiskFault] { Effort.isExhaustive ? DiskFault.tried : [.kill] }
    }
}

extension Workspace {
    fileprivate func settingsFormat(of home: String = "home") throws -> Int? {
        try (JSONSerialization.jsonObject(with: read("\(home)/settings.json")) as? NSDictionary)?["format"] as? Int
    }

    /// Runs the format page's own recipe.
    fileprivate func derivedPIN() throws -> String {
        let page = try String(contentsOfFile: "\(repositoryRoot)/docs/format.md", encoding: .utf8)
        let recipe = try #require(page.components(separatedBy: "```python\n").first { $0.hasPrefix("import glob") })
        return try run(#"python3 -c "$1""#, recipe.components(separatedBy: "```")[0]).trimmingCharacters(in: .newlines)
    }

    fileprivate func logsInDirectly(with pin: String, as user: String = "user") throws -> Bool {
        let program = try attempt(
            """
            SOFTHSM2_CONF=home/softhsm/softhsm2.conf pkcs11-tool --module "$1" --token-label keyhold --session-rw \
                --login --login-type "$2" --pin "$3" --so-pin "$3" --list-objects
            """, [SystemLibrary.softHSM(), user, pin])
        #expect(program.status == 0 || program.errors.contains("CKR_PIN_INCORRECT"), "\(program.errors)")
        return program.status == 0
    }
}
