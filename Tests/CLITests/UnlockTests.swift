import Foundation
import Harness
import Keyhold
import Testing

/// The personal daemon, as its user meets it.
@Suite(.blocking) struct UnlockTests {
    var user: Workspace

    init() throws {
        user = try Workspace.withPinentry()
        user.prelude = #"""
            state() { keyhold status --json | python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"; }
            eventually() { for _ in {1..600}; do "$@" && return; sleep 0.05; done; return 1; }

            """#
    }

    @Test("After one unlock no command needs the PIN, until the lock") func unlockAndLock() throws {
        #expect(try user.run("state running; keyhold lock") == "False\n")
        try user.expectFailure(
            "echo wrong-pin > bad; keyhold unlock --pin-file bad", status: 5, saying: "incorrect-pin")
        try user.run(#"KEYHOLD_PIN=$(< pin) keyhold unlock; keyhold unlock"#)
        try user.expectSigns("release")
        let everyday = """
            keyhold key create other; keyhold key rotate other; keyhold key list > /dev/null; keyhold key delete other --yes
            keyhold encrypt --key release file | keyhold decrypt --key release
            keyhold cert self-sign --key release --subject CN=me | keyhold cert import; keyhold cert list > /dev/null
            keyhold secret rename app moved; keyhold secret get moved
            keyhold exec --env VALUE=moved -- sh -c 'echo " $VALUE $KEYHOLD_DAEMON"'
            state unlocked; state mode
            """
        #expect(try user.run(everyday) == "a release\nkept kept none\nTrue\npersonal\n")
        #expect(try user.shown == "")
        let socket = try user.run("state socket").trimmed
        #expect(try user.run(#"stat -c %a "$1" "$(dirname "$1")""#, socket) == "600\n700\n")
        #expect(try Keychain.connect(home: user.home).first(.genericPasswords)?.value == "kept")

        #expect(try user.run("keyhold lock; state running; state unlocked") == "True\nFalse\n")
        let silent = try Keychain.connect(to: socket).authenticated(with: Authentication(interaction: .fail))
        expectFailure(.keychainLocked, "locked") { try silent.count(.genericPasswords) }
        #expect(try user.run("keyhold lock --stop; state running") == "False\n")
        expectFailure(.daemonUnavailable) { try Keychain.connect(to: socket) }
    }

    @Test("A locked daemon asks through pinentry, names the caller, and lets a slip be corrected") func prompting()
        throws
    {
        try user.willAnswer("slip of a finger", Workspace.pin)
        try user.run("keyhold unlock")
        #expect(try user.shown.contains("SETERROR That was not the PIN"))
        try user.willAnswer("cancel")
        try user.expectFailure("keyhold lock; keyhold secret get app", status: 10, saying: "dismissed")
        try user.willAnswer(Workspace.pin)
        #expect(try user.run("for _ in 1 2 3 4; do keyhold secret get app & done; wait") == "keptkeptkeptkept")
        #expect(try user.shown.matches(of: /GETPIN/).count == 1)
        #expect(try user.shown.contains(/SETDESC "keyhold" \(process \d+ of .*started by "bash"\) needs the keychain/))
    }

    @Test("The daemon's own PIN never answers for presence, and a prompt ends with its client") func presence() throws {
        try user.run("keyhold unlock --pin-file pin; keyhold key public guarded -o guarded.pem")
        try user.willAnswer("cancel", "not the pin", Workspace.pin, "hang")
        try user.expectFailure("keyhold sign --key guarded file", status: 10, saying: "dismissed")
        try user.expectFailure("keyhold sign --key guarded file", status: 5, saying: "incorrect-pin")
        try user.expectSigns("guarded", publicKey: "guarded.pem")
        #expect(try user.shown.contains(#"wants to sign with the key "guarded""#))
        let leaving = """
            keyhold sign --key guarded file & eventually test -s hanging
            keyhold secret get app
            kill $!; gone() { ! kill -0 "$(< hanging)" 2> /dev/null; }; eventually gone
            """
        #expect(try user.run(leaving) == "kept")

        try user.willAnswer(Workspace.pin)
        let key = try #require(try Keychain.connect(home: user.home).first(.privateKeys.named("guarded")))
        _ = try key.authenticated(with: Authentication(reason: "100% sure\nGETPIN")).sign(Data())
        #expect(try user.shown.contains("%0AIt says: 100%25 sure") && user.shown.matches(of: /\nGETPIN/).count == 1)
    }

    @Test("A client with a terminal draws the prompts itself") func terminal() throws {
        let session = try TerminalSession("keyhold unlock && keyhold sign --key guarded file -o file.sig", in: user)
        try session.answer("PIN for token", with: "slip of a finger\n")
        try session.answer("not the PIN. Try again.", with: "")
        try session.answer("PIN for token", with: Workspace.pin + "\n")
        try session.answer("to allow this use", with: Workspace.pin + "\n")
        #expect(try session.finish() == 0)
        #expect(
            session.screen.contains(#"wants to sign with the key "guarded""#) && !session.screen.contains(Workspace.pin)
        )
        #expect(try user.shown == "")
    }

    @Test("Debian's own pinentry understands us, and its failure names the way out") func realPinentry() throws {
        // The daemon has no terminal, so this one is given the test's. Its settings are answered by the real program.
        try user.write("#!/bin/sh\nexec pinentry-tty --ttyname \"$(cat \(user.path)/tty)\"\n", to: "pinentry")
        try user.run("chmod +x pinentry")
        for program in ["pinentry-tty", "pinentry-curses", "absent"] {
            try user.expectFailure("KEYHOLD_PINENTRY=$1 keyhold unlock", program, status: 5, saying: "KEYHOLD_PINENTRY")
            try user.run("keyhold lock --stop")
        }
        let session = try TerminalSession("tty > tty; setsid --wait keyhold unlock", in: user)
        try session.answer("PIN:", with: Workspace.pin + "\n")
        #expect(try session.finish() == 0 && session.screen.contains("needs the keychain"))
        #expect(try user.run("keyhold secret get app") == "kept")
    }

    @Test("The time limit locks it, also after the next prompt") func timeLimit() throws {
        try user.willAnswer(Workspace.pin)
        let script = """
            locked() { [[ $(state unlocked) == False ]]; }
            keyhold unlock --pin-file pin --for 1s; eventually locked; keyhold secret get app; eventually locked
            """
        #expect(try user.run(script) == "kept")
        try user.expectFailure("keyhold unlock --for 0", status: 2, saying: "at least 1s")
    }

    @Test("A supplied PIN goes first, unless the environment also names a daemon") func routes() throws {
        try user.run("keyhold unlock --pin-file pin; echo wrong-pin > bad")
        let socket = try user.run("state socket").trimmed
        for direct in [
            "keyhold --pin-file bad", "KEYHOLD_PIN=wrong-pin keyhold", "KEYHOLD_PIN_FILE=bad keyhold",
            "KEYHOLD_DAEMON=$1 keyhold --pin-file bad", "KEYHOLD_DAEMON=$1 KEYHOLD_PIN=wrong-pin keyhold --home home",
        ] {
            try user.expectFailure("\(direct) secret get app", socket, status: 5, saying: "incorrect-pin")
        }
        #expect(
            try user.run("KEYHOLD_HOME=nowhere KEYHOLD_DAEMON=$1 KEYHOLD_PIN=wrong-pin keyhold secret get app", socket)
                == "kept")
        try user.expectFailure(
            "KEYHOLD_DAEMON=none KEYHOLD_PINENTRY= keyhold secret get app", status: 5, saying: "no terminal")
        try user.expectFailure("KEYHOLD_DAEMON=absent keyhold secret get app", status: 7, saying: "no daemon answers")
        try user.expectFailure(
            "KEYHOLD_HOME=nowhere KEYHOLD_DAEMON=$1 keyhold backup copy", socket, status: 9, saying: "maintenance")
        try user.expectFailure("KEYHOLD_DAEMON=absent keyhold lock", status: 7, saying: "no daemon answers")
        // As under cron, which sets no runtime directory.
        #expect(try user.run("env -u XDG_RUNTIME_DIR keyhold secret get app") == "kept")
    }

    @Test("Adopting a key asks for the PIN although the daemon runs, and a named daemon refuses it") func adopting()
        throws
    {
        try user.run(
            #"KEYHOLD_PIN=$(< pin) \#(pkcs11Tool) --keypairgen --key-type EC:prime256v1 --label theirs --id 77"#)
        try user.willAnswer(Workspace.pin)
        try user.run("keyhold unlock --pin-file pin; keyhold key adopt mine pkcs11:object=theirs")
        #expect(try user.shown.contains("GETPIN"))
        try user.expectFailure(
            "KEYHOLD_DAEMON=$(state socket) keyhold key delete mine --destroy --yes", status: 9, saying: "maintenance")
    }

    @Test("A grant whose key has gone is listed as such") func deadGrant() throws {
        try user.run(
            "keyhold unlock --pin-file pin; keyhold grant add --user 4242 --key release --allow use; keyhold key rotate release"
        )
        #expect(try user.listed("problem", by: "keyhold grant list") == [])
        try user.run("keyhold key delete release --yes; keyhold key create release")
        #expect(
            try user.listed("problem", by: "keyhold grant list") == [
                "the name now has another key; add the grant again"
            ])
        try user.run("keyhold lock")
        #expect(try user.run("keyhold grant list").contains("not checked") && user.shown == "")
    }

    @Test("Git asks for presence on its own terminal, also where the agent serves the key") mutating func git() throws {
        try user.run(
            """
            git config --global user.name test; git config --global user.email test@example.com; git init -q .
            keyhold unlock --pin-file pin; keyhold ssh add guarded; KEYHOLD_PIN=$(< pin) keyhold ssh git-setup --key guarded
            """)
        user.environment["SSH_AUTH_SOCK"] = try user.run("state sshSocket").trimmed
        let session = try TerminalSession("git commit -S --allow-empty -m signed && git verify-commit HEAD", in: user)
        try session.answer("to allow this use", with: Workspace.pin + "\n")
        #expect(try session.finish() == 0 && user.shown == "")
    }

    @Test("An unlock whose own daemon came second waits for the first to listen") func waitsForClaimant() throws {
        let script = """
            keyhold unlock --pin-file pin; socket=$(state socket); : > home/daemon.lock
            keyhold unlock --pin-file pin & second=$!
            sleep 1; printf %s "$socket" > home/daemon.lock; wait $second; keyhold secret get app
            """
        #expect(try user.run(script) == "kept")
    }

    @Test("Unlocks at once start one daemon, and a killed one is replaced") func oneDaemon() throws {
        let script = """
            for n in 1 2 3 4; do keyhold unlock --pin-file pin --json > report.$n & done; wait
            cat report.* | grep -c '"unlocked":true'; grep -ho '"pid":[0-9]*' report.* | sort -u | wc -l
            kill -KILL "$(state pid)"; gone() { [[ $(state running) == False ]]; }; eventually gone
            flock held keyhold unlock --pin-file pin; flock --nonblock held keyhold secret get app
            """
        #expect(try user.run(script) == "4\n1\nkept")
        try user.expectFailure("keyhold daemon --listen other.sock", status: 4, saying: "already")
        try user.run(#"rm "$(state socket)"; eventually flock --nonblock home/daemon.lock true"#)
    }

    @Test("The daemon follows maintenance, and is not left with a PIN or a store that is out of date")
    func maintenance() throws {
        try user.run(
            """
            keyhold log enable; keyhold unlock --pin-file pin
            keyhold rekey --pin-file pin --yes --recovery-file code; keyhold backup copy --pin-file pin
            """)
        #expect(try user.run("keyhold secret get app") == "kept")
        try user.expectFailure(
            "keyhold restore copy --in-place --pin-file pin", status: 7, saying: "keyhold lock --stop")
        try user.run(
            "keyhold lock --stop; keyhold restore copy --in-place --pin-file pin; keyhold unlock --pin-file pin")
        #expect(
            try user.run(
                "echo another long pin > new; keyhold token change-pin --pin-file pin --new-pin-file new; state unlocked"
            ) == "False\n")
        try user.run("keyhold unlock --pin-file new; keyhold recover --recovery-file code --pin-file pin")
        try user.willAnswer(Workspace.pin)
        #expect(try user.run("keyhold secret get app") == "kept" && user.shown.contains("GETPIN"))
        let operations = try user.listed("operation", by: "keyhold log show").filter { $0.hasSuffix("lock") }
        #expect(operations.prefix(4) == ["unlock", "lock", "unlock", "lock"])
    }
}
