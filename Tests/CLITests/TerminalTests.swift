import Foundation
import Harness
import Testing

@Suite(.blocking) struct TerminalTests {
    private let pinKeys = Workspace.pin + "\r"

    @Test("init asks for a PIN twice, and never shows it") func choosingPIN() throws {
        let user = try Workspace(initialized: false)
        for (again, status) in [("a slip\r", 2), (pinKeys, 0)] {
            let terminal = try TerminalSession("keyhold init", in: user)
            try terminal.answer("PIN for the new token", with: pinKeys)
            try terminal.answer("again: ", with: again)
            #expect(try terminal.finish() == status)
            #expect(!terminal.screen.contains(Workspace.pin))
        }
        try user.run("keyhold key list")
    }

    @Test("init offers a generated PIN") func generatedPIN() throws {
        var user = try Workspace(initialized: false)
        let terminal = try TerminalSession("keyhold init", in: user)
        try terminal.answer("generated 128-bit one): ", with: "\r")
        #expect(try terminal.finish() == 0)
        user.environment["KEYHOLD_PIN"] = String(try #require(terminal.screen.firstMatch(of: /is ([0-9a-f]{32})\n/)).1)
        try user.run("keyhold key list")
    }

    @Test("The PIN is asked for, and can be corrected, while data flows through pipes") func withPipes() throws {
        let user = try Workspace.withKey()
        let terminal = try TerminalSession("cat file | keyhold sign --key release > file.sig", in: user)
        try terminal.answer(#"PIN for token "keyhold": "#, with: "slip\u{15}é\u{7F}" + pinKeys)
        #expect(try terminal.finish() == 0)
        try user.run("openssl dgst -sha256 -verify public.pem -signature file.sig file")
    }

    @Test("Ctrl-C at a prompt leaves the terminal as it was") func interrupting() throws {
        let user = try Workspace()
        let terminal = try TerminalSession("keyhold key list", in: user)
        try terminal.answer("PIN for token", with: "half\u{3}")
        #expect(try terminal.finish() == 10)
        #expect(terminal.echoesTyping)
    }

    @Test("A key that demands presence asks again") func presence() throws {
        let user = try Workspace()
        try user.run("keyhold key create k --presence")
        for (keys, status) in [("not the PIN\r", 5), (pinKeys, 0)] {
            let terminal = try TerminalSession("keyhold sign --key k file -o file.sig", in: user)
            try terminal.answer("PIN for token", with: pinKeys)
            try terminal.answer("to allow this use: ", with: keys)
            #expect(try terminal.finish() == status)
        }
    }

    @Test("A typed secret is hidden, and a shown one cannot steer the terminal") func secrets() throws {
        let user = try Workspace()
        try user.write(Workspace.pin, to: "pin")
        let terminal = try TerminalSession(
            "export KEYHOLD_PIN_FILE=pin; keyhold secret set s && keyhold secret get s", in: user)
        for question in [#"Value of "s": "#, "again: "] { try terminal.answer(question, with: "a\u{1B}[2J\r") }
        #expect(try terminal.finish() == 0)
        #expect(terminal.screen.ranges(of: "[2J").count == 1 && terminal.screen.contains(#"a\u{1b}[2J"#))
        #expect(try user.run("keyhold secret get s") == "a\u{1B}[2J")
    }

    @Test("Binary output is kept off the terminal") func binaryOutput() throws {
        let user = try Workspace.withKey()
        for command in ["sign -k release file", "encrypt -k release file", "key public release --format der"] {
            let terminal = try TerminalSession("keyhold \(command)", in: user)
            #expect(try terminal.finish() == 2 && terminal.screen.contains("garble"))
        }
    }

    @Test("key delete takes only a yes for an answer") func confirming() throws {
        let user = try Workspace.withKey()
        for (keys, status, left) in [("\r", 10, ["release"]), ("y\r", 0, [])] {
            let terminal = try TerminalSession("keyhold key delete release", in: user)
            try terminal.answer("PIN for token", with: pinKeys)
            try terminal.answer("[y/N] ", with: keys)
            #expect(try terminal.finish() == status)
            #expect(try user.listed("name", by: "keyhold key list") == left)
        }
    }

    @Test("Commands that prompt on one terminal take turns") func takingTurns() throws {
        let user = try Workspace()
        let terminal = try TerminalSession("seq 4 | xargs -P4 -I{} keyhold key create k{} > /dev/null 2>&1", in: user)
        for turn in 1...4 {
            try terminal.answer(#"PIN for token "keyhold": "#, with: String(pinKeys.prefix(3)))
            #expect(!terminal.echoesTyping && terminal.screen.ranges(of: "PIN for").count == turn)
            try terminal.type(String(pinKeys.dropFirst(3)))
        }
        #expect(try terminal.finish() == 0 && terminal.echoesTyping)
        #expect(terminal.screen.hasPrefix(String(repeating: "PIN for token \"keyhold\": \n", count: 4)))

        try user.write(Workspace.pin, to: "pin")
        let asking = try TerminalSession(
            "seq 4 | xargs -P4 -I{} keyhold key delete k{} --pin-file pin 2> /dev/null", in: user)
        for _ in 1...4 { try asking.answer("[y/N] ", with: "y\r") }
        #expect(try asking.finish() == 0 && asking.screen.ranges(of: "[y/N] y\n").count == 4)
    }

    @Test("Ctrl-Z gives the terminal back, and the question is asked anew") func suspending() throws {
        let user = try Workspace.withKey()
        let script =
            "set -m; keyhold key delete release" + String(repeating: "; keyhold key list; read -p next:; fg", count: 2)
        let terminal = try TerminalSession(script, in: user)
        for (question, keys) in [("PIN for token", pinKeys), ("[y/N] ", "y\r")] {
            try terminal.answer(question, with: "half\u{1A}")
            try terminal.answer("PIN for token", with: pinKeys)
            try terminal.answer("next:", with: "")
            #expect(terminal.echoesTyping)
            try terminal.type("\r")
            try terminal.answer(question, with: keys)
        }
        #expect(try terminal.finish() == 0 && !terminal.screen.contains(Workspace.pin))
    }

    @Test("A signal that ends a prompt leaves the terminal as it was") func terminating() throws {
        let user = try Workspace()
        let terminal = try TerminalSession("sh -c 'echo $$ > id; exec keyhold key list'", in: user)
        try terminal.answer("PIN for token", with: "half")
        try user.run("kill $(< id)")
        #expect(try terminal.finish() == 143 && terminal.echoesTyping)
    }

    @Test("A mistyped PIN is asked for again, with no word of a lockout on SoftHSM") func mistyping() throws {
        let user = try Workspace()
        for (last, status) in [(pinKeys, 0), ("slip\r", 5)] {
            let terminal = try TerminalSession("keyhold key list", in: user)
            for keys in ["slip\r", "slip\r", last] { try terminal.answer("PIN for token", with: keys) }
            #expect(try terminal.finish() == status && !terminal.screen.contains("lock"))
        }
    }
}
