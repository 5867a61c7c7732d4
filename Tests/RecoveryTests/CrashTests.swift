import Foundation
import Harness
import Keyhold
import KeyholdStore
import KeyholdTesting
import TestSupport
import Testing

extension Recovering {
    @Suite struct CrashTests {
        @Test("An abandoned destruction spares a key that has been listed again since") func relistedKey() throws {
            let machine = try Workspace.recoverable()
            let first = try machine.open()
            let fields = try first.createKey(named: "kept").attributes.fields
            try first.core.store.write { try $0.begin(first.core.store.makeIntent(.destroy, fields: fields)) }
            first.close()
            #expect(try machine.sql("SELECT count(*) FROM intents") == "1\n")
            try #require(try machine.open().first(.privateKeys.named("kept"))).requireWorking()
            #expect(try machine.sql("SELECT count(*) FROM intents") == "0\n")
        }

        @Test("Kills at random moments lose no acknowledged write, and every listed key works") func randomKills()
            throws
        {
            let workload = try Workload()
            var random = Dice(state: Effort.seed)
            var durations: [Workload.Operation: Duration] = [:]
            var (kills, runs) = (0, 0)
            while kills < Effort.kills {
                let operation = Workload.Operation.allCases[kills % Workload.Operation.allCases.count]
                // Each operation first runs to its end, which shows how long it takes.
                let delay = durations[operation].map { $0 * Double.random(in: 0.2...1.05, using: &random) }
                try workload.perform(operation, "killed after \(delay ?? .zero)") { arguments, input in
                    let (status, duration) = try run(arguments, input: input, on: workload.machine, killingAfter: delay)
                    try #require(status == 0 || status == 128 + SIGKILL)
                    if status == 0 { durations[operation] = duration } else { kills += 1 }
                    // The machine may have been busy, or idle, when the time was taken.
                    if status != 0 { durations[operation] = durations[operation].map { $0 * 1.1 } }
                    return status == 0
                }
                runs += 1
            }
            if Effort.isExhaustive { print("figure: \(kills) kills in \(runs) runs") }
        }

        @Test("A write survives a fault at each change to the disk", arguments: DiskFault.tried)
        func diskFaultsInWrites(fault: DiskFault) throws {
            for operation in fault.share(of: Workload.Operation.allCases) {
                var workload = try Workload()
                try fault.sweep("\(operation)", sampling: 30) { context, run in
                    // Half-made keys pile up on the token, and each slows every later trial.
                    if workload.step == 30 { workload = try Workload() }
                    try workload.perform(operation, context) { try run(workload.machine, $0, $1) }
                }
            }
        }

        @Test("An interrupted init or restore has worked, or works when run again", arguments: DiskFault.tried)
        func diskFaultsInNewHomes(fault: DiskFault) throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold secret set portable", input: "travels")
            try machine.run("keyhold backup backup")
            for (line, passwords) in [("init", [:]), ("restore backup --recovery-file code", ["portable": "travels"])] {
                let arguments = line.words + ["--home", "new"]
                try fault.sweep(arguments[0], sampling: 40) { context, run in
                    try FileSystem.remove(machine.path("new"))
                    if try !run(machine, arguments, ""), !FileSystem.exists(machine.path("new/settings.json")) {
                        try machine.run(keyhold: arguments)
                    }
                    #expect(try machine.open("new").passwords() == passwords, "\(context)")
                    #expect(try machine.diagnose(home: "new").isHealthy, "\(context)")
                }
            }
        }

        @Test("An interrupted recover harms nothing, and works when run again", arguments: DiskFault.tried)
        func diskFaultsInRecover(fault: DiskFault) throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try machine.run("mv home/softhsm token; mv home lost")
            let arguments = "recover --recovery-file code".words
            try fault.sweep("recover", sampling: 40) { context, run in
                try machine.run("rm -rf home; cp -a lost home")
                if try !run(machine, arguments, "") { try machine.run(keyhold: arguments) }
                #expect(try machine.open().value(of: "portable") == "travels", "\(context)")
                #expect(try machine.diagnose().isHealthy, "\(context)")
                try machine.run("rm -rf home/softhsm; cp -a token home/softhsm; cp lost/settings.json home")
                #expect(try machine.run("keyhold secret get local") == "stays", "\(context)")
            }
        }

        @Test(
            "An interrupted backup leaves a whole file or none, and an interrupted salvage loses nothing more",
            arguments: DiskFault.tried)
        func diskFaultsInCopies(fault: DiskFault) throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            try fault.sweep("backup", sampling: 30) { context, run in
                try machine.run("rm -rf backup copy *.tmp")
                guard
                    try run(machine, ["backup", machine.path("backup")], "")
                        || FileSystem.exists(machine.path("backup"))
                else { return }
                try machine.run("keyhold restore backup --recovery-file code --home copy")
                #expect(try machine.open("copy").value(of: "portable") == "travels", "\(context)")
            }
            try machine.sql("UPDATE records SET value = x'00' WHERE id = 1")
            try machine.run("cp home/store.db damaged")
            try fault.sweep("salvage", sampling: 40) { context, run in
                try machine.run("rm -rf home/store.db* home/*.tmp; cp damaged home/store.db")
                // The doctor reports what it could not mend as damage.
                _ = try run(machine, ["doctor", "--salvage"], "")
                #expect(try machine.diagnose(.salvage).isHealthy, "\(context)")
                #expect(try machine.open().passwords() == ["local": "stays"], "\(context)")
            }
        }

        @Test(
            "A backup with its token is whole or absent, and its restore can be run again", arguments: DiskFault.tried)
        func diskFaultsInMoves(fault: DiskFault) throws {
            let machine = try Workspace.recoverable()
            try machine.stock()
            let restore = "restore backup --recovery-file code --home new".words
            func requireRestored(_ context: String) throws {
                let keychain = try machine.open("new")
                defer { keychain.close() }
                #expect(try keychain.value(of: "portable") == "travels", "\(context)")
                try #require(try keychain.first(.privateKeys.named("hardware")), "\(context)").requireWorking()
                #expect(try machine.diagnose(home: "new").isHealthy, "\(context)")
            }
            try fault.sweep("backup --with-token", sampling: 30) { context, run in
                try machine.run("rm -rf backup new *.tmp")
                let isAcknowledged = try run(machine, "backup backup --with-token".words, "")
                try #require(try machine.signs(with: "hardware", pin: Workspace.pin), "\(context)")
                guard isAcknowledged || FileSystem.exists(machine.path("backup")) else { return }
                #expect(isAcknowledged || !fault.isReported, "a failed backup left its file: \(context)")
                try machine.run(keyhold: restore)
                try requireRestored(context)
            }
            try fault.sweep("restore with a token", sampling: 60) { context, run in
                try FileSystem.remove(machine.path("new"))
                if try !run(machine, restore, ""), !FileSystem.exists(machine.path("new/settings.json")) {
                    try machine.run(keyhold: restore)
                }
                try requireRestored(context)
            }
        }

        @Test(
            "An interrupted restore in place keeps the former store, and can be run again", arguments: DiskFault.tried)
        func diskFaultsInMending(fault: DiskFault) throws {
            let mishaps = [
                ("a lost store", "rm home/store.db"), ("a garbled store", "seq 5000 > home/store.db"),
                ("a damaged item", "sqlite3 home/store.db \"UPDATE records SET value = x'00' WHERE id = 1\""),
                ("a store rekeyed since", "keyhold rekey --yes --new-unlock-key --recovery-file newer"),
            ]
            for (subject, mishap) in fault.share(of: mishaps) {
                let machine = try Workspace.recoverable()
                try machine.stock()
                try machine.run("keyhold backup backup; \(mishap); mv home before")
                let former = try? machine.read("before/store.db")
                let restore = "restore backup --in-place --yes --recovery-file code --new-recovery-file".words
                try fault.sweep("restore --in-place of \(subject)", sampling: 60) { context, run in
                    try machine.run("rm -rf home first second; cp -a before home")
                    if try !run(machine, restore + ["first"], "") { try machine.run(keyhold: restore + ["second"]) }
                    let keychain = try machine.open()
                    defer { keychain.close() }
                    #expect(try keychain.value(of: "portable") == "travels", "\(subject), \(context)")
                    try #require(try keychain.first(.privateKeys.named("hardware")), "\(context)").requireWorking()
                    #expect(try machine.diagnose().isHealthy, "\(subject), \(context)")
                    let isKept = former == nil || (try? machine.read("home/store.db.damaged-1")) == former
                    #expect(isKept, "\(subject), \(context)")
                }
            }
        }

        @Test("An interrupted export leaves the whole file, or the one that was there", arguments: DiskFault.tried)
        func diskFaultsInExports(fault: DiskFault) throws {
            let machine = try Workspace.recoverable()
            try machine.run("keyhold secret set portable", input: "travels")
            let whole = Data(try machine.run("keyhold secret export").utf8)
            for former in fault.share(of: [nil, Data("as it was".utf8)]) {
                try fault.sweep("secret export to a \(former == nil ? "new" : "former") file", sampling: 4) {
                    context, run in
                    try FileSystem.remove(machine.path("out"))
                    if let former { try machine.write(former, to: "out") }
                    let isAcknowledged = try run(machine, "secret export -o out".words, "")
                    let left = try? machine.read("out")
                    #expect(left == whole || (left == former && !isAcknowledged), "\(context)")
                }
            }
        }

        @Test("An interrupted change of the PIN leaves one that works, and says which", arguments: DiskFault.tried)
        func diskFaultsInChangeOfPIN(fault: DiskFault) throws {
            for isShared in [false, true] {
                var machine = try isShared ? Workspace.onSharedToken() : Workspace.recoverable()
                try machine.run("keyhold key create kept")
                var (old, changes) = (Workspace.pin, 0)
                try fault.sweep("change-pin\(isShared ? " of a shared token" : "")", sampling: 4) { context, run in
                    changes += 1
                    let new = "PIN number \(changes)"
                    let isAcknowledged = try run(
                        machine, ["token", "change-pin", "--new-pin-file", machine.write(new, to: "new")], "")
                    let said = String(decoding: try machine.read(DiskFault.messages), as: UTF8.self)
                    let working = try [old, new].filter { try machine.signs(with: "kept", pin: $0) }
                    try #require(working.count == 1, "\(context)")
                    if isAcknowledged || said.contains("the PIN has been changed") {
                        #expect(working == [new], "\(context): \(said)")
                    } else if fault.isReported {
                        #expect(working == [old] && said.contains("has not been changed"), "\(context): \(said)")
                    }
                    old = working[0]
                    machine.environment["KEYHOLD_PIN"] = old
                    guard !isShared else { return }
                    try machine.run("truncate --size 0 home/softhsm/tokens/*/token.object")
                    try #require(try machine.signs(with: "kept", pin: old), "mended after \(context)")
                }
            }
        }

        @Test("The token fails at each call of making, rotating and deleting a key", arguments: [0x32, 0x30, 0x05])
        func tokenFaults(status: Int) throws {
            for operation in [Workload.Operation.createKey, .rotate, .deleteKey] {
                let workload = try Workload()
                let faults = try TokenFaults(directory: workload.machine.path("home/softhsm"))
                faults.set(.removalStatus, to: status)
                var (call, hasStruck) = (1, true)
                while hasStruck {
                    try workload.perform(operation, "status \(status) at call \(call)") { arguments, _ in
                        let keychain = try workload.machine.open()
                        defer { keychain.close() }
                        faults.set(.removalCountdown, to: call)
                        defer { faults.set(.removalCountdown, to: 0) }
                        let code = failure {
                            switch operation {
                            case .createKey: try keychain.createKey(named: arguments[2])
                            case .rotate: try keychain.rotateKey(named: arguments[2])
                            default: try keychain.delete(.privateKeys.named(arguments[2]))
                            }
                        }?.code
                        hasStruck = faults.value(of: .removalCountdown) == 0
                        return code == nil
                    }
                    call += Effort.isExhaustive ? 1 : 5 + 2 * call
                }
                #expect(call > 8)
                if Effort.isExhaustive { print("figure: \(operation), token status \(status): \(call - 2) faults") }
            }
        }

        private func run(_ arguments: [String], input: String, on machine: Workspace, killingAfter delay: Duration?)
            throws
            -> (status: Int32, duration: Duration)
        {
            try machine.write(Data(input.utf8), to: "input")
            let script = #"exec "$@" <"$0/input" >/dev/null 2>&1"#
            var environment: [String: String?] = machine.environment
            environment.updateValue(nil, forKey: "KEYHOLD_PIN_FILE")
            let child = try ChildProcess(
                ["sh", "-c", script, machine.path, Program.keyhold] + arguments, environment: environment)
            let start = ContinuousClock.now
            var state = siginfo_t()
            // The child is left unreaped, so that its ID cannot pass to another process before the kill.
            while let delay, waitid(P_PID, id_t(child.id), &state, WEXITED | WNOHANG | WNOWAIT) == 0,
                state.si_signo == 0
            {
                if start.duration(to: .now) >= delay { kill(child.id, SIGKILL) }
                usleep(100)
            }
            return (child.wait(), start.duration(to: .now))
        }
    }
}
