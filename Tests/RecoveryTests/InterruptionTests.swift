import Foundation
import Harness
import Keyhold
import TestSupport
import Testing

@testable import TokenSupport

extension Workspace {
    /// A keychain on a SoftHSM token that other programs could share.
    static func onSharedToken() throws -> Workspace {
        var machine = try Workspace.recoverable(initWith: nil)
        machine.environment["SOFTHSM2_CONF"] = machine.path("softhsm2.conf")
        try machine.run(
            """
            mkdir tokens; echo "directories.tokendir = $PWD/tokens" > softhsm2.conf
            softhsm2-util --init-token --free --label shared --so-pin officer --pin "$KEYHOLD_PIN"
            keyhold init --recovery-file code --token "pkcs11:token=shared?module-path=$1"
            """, SystemLibrary.softHSM())
        return machine
    }

    /// False only if the PIN is rejected.
    func signs(with key: String, pin: String) throws -> Bool {
        let program = try attempt(keyhold: ["sign", "--key", key, "-o", "-"], environment: ["KEYHOLD_PIN": pin])
        try #require(program.status == 0 || program.status == 5, "\(program.errors)")
        return program.status == 0
    }

    /// Runs the program to its end, and then cuts the power.
    fileprivate func cutPower(
        after line: String, leaving remains: PowerCut.Remains, ignoringSyncsOf ignored: String? = nil
    ) throws {
        var cut = try PowerCut(under: path, leaving: remains)
        var variables = try cut.environment
        variables["DISK_FAULT_IGNORED"] = ignored.map(path)
        let program = try attempt(keyhold: line.words, input: "new", environment: variables)
        try #require(program.status == 0, "\(program.errors)")
        try cut.strike()
    }
}

extension Recovering {
    @Suite struct InterruptionTests {
        @Test("A power cut loses what was acknowledged only if syncs are left out", arguments: [false, true])
        func simulationBites(hasSyncs: Bool) throws {
            let machine = try Workspace.recoverable(initWith: nil)
            try machine.cutPower(
                after: "init", leaving: .namesAndTruncations, ignoringSyncsOf: hasSyncs ? nil : "home/#")
            #expect(try machine.read("home/settings.json").isEmpty != hasSyncs)
            try machine.run("rm -r home; keyhold init")

            try machine.cutPower(after: "secret set kept", leaving: .nothing, ignoringSyncsOf: hasSyncs ? nil : "home")
            #expect(try machine.open().passwords() == (hasSyncs ? ["kept": "new"] : [:]))

            try machine.cutPower(
                after: "key create kept", leaving: .nothing, ignoringSyncsOf: hasSyncs ? nil : "home/softhsm")
            let key = try #require(try machine.open().first(.privateKeys.named("kept")))
            #expect((failure(of: key.requireWorking) == nil) == hasSyncs)
        }

        @Test("A power cut empties the file that SoftHSM rewrote at a login, and the next command mends it")
        func cutAfterLogin() throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold key create kept")
            try machine.cutPower(after: "key list", leaving: .namesAndTruncations)
            #expect(try machine.run("cat home/softhsm/tokens/*/token.object") == "")
            #expect(try machine.signs(with: "kept", pin: Workspace.pin))
        }

        @Test("A changed PIN outlives a power cut", arguments: [PowerCut.Remains.nothing, .namesAndTruncations])
        func cutAfterChangeOfPIN(remains: PowerCut.Remains) throws {
            for machine in try [Workspace.recoverable(), Workspace.onSharedToken()] {
                try machine.run("keyhold key create kept; echo 'a newer PIN' > new")
                try machine.cutPower(after: "token change-pin --new-pin-file new", leaving: remains)
                #expect(try machine.signs(with: "kept", pin: "a newer PIN"))
            }
        }

        @Test("A key that is listed after its maker was killed outlives a power cut") func cutAfterKill() throws {
            let workload = try Workload()
            try DiskFault.killThenPowerCut.sweep("key create", sampling: 12) { context, run in
                try workload.perform(.createKey, context) { try run(workload.machine, $0, $1) }
            }
        }

        @Test("A key whose maker was killed just before it was whole is passed over") func halfMadeKey() throws {
            let machine = try Workspace.recoverable()
            var count = 0
            func isListed(afterKillAt position: Int) throws -> Bool {
                count += 1
                try DiskFault.kill.strike(["key", "create", "key-\(count)-x"], on: machine, at: position)
                return try machine.run("keyhold key list").contains("key-\(count)-x")
            }
            var (absent, listed) = (0, 512)
            while listed - absent > 1 {
                let middle = (absent + listed) / 2
                if try isListed(afterKillAt: middle) { listed = middle } else { absent = middle }
            }
            for position in listed - 3..<listed { #expect(try !isListed(afterKillAt: position)) }
            #expect(try machine.sql("SELECT count(*) FROM intents") == "0\n")
            #expect(try machine.diagnose().isHealthy)
        }

        @Test("A key whose lock file was lost can be deleted") func lostLockFile() throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold key create gone; rm home/softhsm/tokens/*/*.lock; keyhold key delete gone --yes")
            #expect(try !machine.run("keyhold token show").contains("gone"))
        }

        @Test("A signal leaves no part of a file", arguments: ["backup out", "secret get local -o out"])
        func signals(line: String) throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try DiskFault.signal.sweep(line, sampling: 2) { _, run in
                try machine.run("rm -f out")
                _ = try run(machine, line.words, "")
                #expect(try machine.run("ls -A | grep -vx 'code\\|home\\|messages\\|out' || true") == "")
            }
        }

        @Test("Even a kill leaves no part of a secret's file") func killedOutput() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try DiskFault.kill.sweep("secret get", sampling: 1) { _, run in
                try machine.run("rm -f out")
                _ = try run(machine, "secret get local -o out".words, "")
                #expect(try machine.run("ls -A | grep -vx 'code\\|home\\|messages\\|out' || true") == "")
                #expect(try !FileSystem.exists(machine.path("out")) || machine.run("cat out") == "stays")
            }
        }

        @Test("Of two changes of the PIN that overlap, the one whose PIN was revoked fails", arguments: [false, true])
        func overlappingChanges(isShared: Bool) throws {
            let machine = try isShared ? Workspace.onSharedToken() : Workspace.recoverable()
            // The pipe opens once the slow one has logged in.
            let said = try machine.run(
                """
                keyhold key create kept; mkfifo slow; echo 'the quick PIN' > quick
                keyhold token change-pin --new-pin-file slow 2>&1 &
                exec 3> slow
                keyhold token change-pin --new-pin-file quick
                echo 'the slow PIN' >&3; exec 3>&-
                wait $! || echo "status $?"
                """)
            #expect(said.contains("has not been changed") && said.contains("status 5"), "\(said)")
            #expect(try machine.signs(with: "kept", pin: "the quick PIN"))
        }

        @Test("A change of the PIN whose report cannot be written says that it took effect") func lostReport() throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold key create kept; echo 'a newer PIN' > new")
            let program = try machine.attempt("keyhold token change-pin --new-pin-file new --json > /dev/full")
            #expect(program.errors.contains("the PIN has been changed") && !program.errors.contains("try again"))
            #expect(try machine.signs(with: "kept", pin: "a newer PIN"))
        }

        @Test("On a full disk the PIN changes, and the copy of the token's file with it") func fullDisk() throws {
            var machine = try Workspace.recoverable()
            try machine.run("keyhold key create kept; echo 'a newer PIN' > new; mv home saved; mkdir home")
            machine.launcher = ["unshare", "--map-root-user", "--mount"]
            try machine.run(
                """
                mount -t tmpfs -o size=400k tmpfs home; cp -a saved/. home
                cat /dev/zero > home/filler || true
                keyhold token change-pin --new-pin-file new
                truncate --size 8 home/softhsm/tokens/*/token.object
                keyhold sign --key kept --pin-file new -o - new
                """)
        }

        @Test("A copy that undoes another program's change of the PIN says so") func mendedWithFormerPIN() throws {
            let machine = try Workspace.recoverable()
            try machine.run(
                """
                export SOFTHSM2_CONF=home/softhsm/softhsm2.conf
                pkcs11-tool --module "$1" --token-label keyhold --change-pin --pin "$KEYHOLD_PIN" --new-pin newer-PIN
                truncate --size 0 home/softhsm/tokens/*/token.object
                """, SystemLibrary.softHSM())
            let withNewPIN = "KEYHOLD_PIN=newer-PIN keyhold key list"
            for _ in 1...2 { #expect(try machine.attempt(withNewPIN).errors.contains("use the former one")) }
            try machine.run("keyhold key list")
            #expect(try !machine.attempt(withNewPIN).errors.contains("former"))
        }

        @Test("A read-only keychain reads past a writer's crash, and changes nothing") func hotJournal() throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            var options = Keychain.Options()
            options.isReadOnly = true
            let open = { try Keychain.open(home: machine.home, pin: .value(Secret(Workspace.pin)), options: options) }
            let early = try open()
            for value in ["second", "third"] {
                let before = try early.passwords()
                // With so small a cache, the writer spills its changes into the store before it commits.
                _ = try machine.attempt(
                    """
                    sqlite3 home/store.db 'PRAGMA cache_size = 1; BEGIN; DELETE FROM records;
                        INSERT INTO slots (slot) VALUES (zeroblob(500000))' '.shell kill -KILL $PPID'
                    """)
                let files = try machine.run("sha256sum home/store.db home/store.db-journal")
                #expect(try early.passwords() == before)
                #expect(try open().passwords() == before)
                #expect(try machine.run("sha256sum home/store.db home/store.db-journal") == files)
                try machine.run("keyhold secret set portable", input: value)
                #expect(try early.value(of: "portable") == value)
            }
        }
    }
}
