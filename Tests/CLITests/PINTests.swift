import Foundation
import Harness
import Testing

@Suite(.blocking) struct PINTests {
    @Test(
        "Every source supplies the PIN, however its file was saved",
        arguments: ["PIN", "PIN\n", "PIN\r\n", "\u{FEFF}PIN\r\n\r\n"])
    func sources(form: String) throws {
        var user = try Workspace.withKey()
        let uri = try #require(user.object("keyhold key show release --json")["uri"] as? String)
        try user.write(form.replacing("PIN", with: Workspace.pin), to: "keyhold-pin")
        user.environment["KEYHOLD_PIN"] = nil
        for options in ["--pin-file keyhold-pin", "--pin-file <(cat keyhold-pin)", "--pin-command 'cat keyhold-pin'"] {
            try user.expectSigns("release", options: options)
        }
        try user.expectSigns("\(uri)&pin-source=file:\(user.path)/keyhold-pin")
        for variable in [
            #"KEYHOLD_PIN="$(cat keyhold-pin)""#, "KEYHOLD_PIN_FILE=keyhold-pin", "CREDENTIALS_DIRECTORY=.",
        ] {
            try user.run("\(variable) keyhold key list")
        }
        try user.run("KEYHOLD_PIN=outranked keyhold key list --pin-file keyhold-pin")
    }

    @Test("A secret on the command line is refused, and not repeated") func neverFromArguments() throws {
        let user = try Workspace()
        for arguments in [
            "key list --pin hunter2", "--pin hunter2 key list", "--pin=hunter2 key list", "secret set db hunter2",
            "token change-pin --new-pin hunter2", "secret get --url https://app:hunter2@example.com",
            "sign file --key 'pkcs11:token=keyhold?pin-value=hunter2'",
        ] {
            let program = try user.attempt("keyhold \(arguments)")
            #expect(program.status == 2 && !program.errors.contains("hunter2"), "\(arguments): \(program.errors)")
        }
    }

    @Test("A generated PIN has 128 bits, in a file for its owner alone") func generated() throws {
        var user = try Workspace(initialized: false)
        user.environment["KEYHOLD_PIN"] = nil
        let output = try user.run(
            "keyhold init --generate-pin p >&2; keyhold key list --pin-file p; stat -c %a p; cat p")
        #expect(output.wholeMatch(of: /600\n[0-9a-f]{32}\n/) != nil)
    }

    @Test("After change-pin only the new PIN works, even once the token's file has been mended") func changing() throws
    {
        let user = try Workspace.withKey()
        try user.run("echo 'a new and longer PIN' > new; keyhold token change-pin --new-pin-file new")
        try user.run("truncate --size 0 home/softhsm/tokens/*/token.object")
        try user.expectFailure("keyhold key list", status: 5, saying: "rejected the PIN")
        try user.expectSigns("release", options: "--pin-file new")
    }

    @Test(
        "A line of blanks is never sent, from any source",
        arguments: ["PIN\n  \n", "PIN\r\n\t", "\nPIN\n", "PIN\n\u{A0}\n"])
    func blankLine(form: String) throws {
        var user = try Workspace()
        try user.write(form.replacing("PIN", with: Workspace.pin), to: "keyhold-pin")
        for command in ["token change-pin --new-pin-file", "slot add passphrase --new-passphrase-file"] {
            try user.expectFailure("keyhold \(command) keyhold-pin", status: 5, saying: "a line of blanks")
        }
        user.environment["KEYHOLD_PIN"] = nil
        for command in [
            "keyhold key list --pin-file keyhold-pin", "keyhold key list --pin-command 'cat keyhold-pin'",
            #"KEYHOLD_PIN="$(cat keyhold-pin)" keyhold key list"#, "CREDENTIALS_DIRECTORY=. keyhold key list",
        ] {
            try user.expectFailure(command, status: 5, saying: "a line of blanks (missing-pin)")
        }
    }

    @Test("A rejection names what a file may have added to the PIN") func oddities() throws {
        let user = try Workspace()
        for (addition, cause) in [(" \n", "ends with a blank"), ("\nuser: ada\n", "several lines")] {
            try user.write(Workspace.pin + addition, to: "pin")
            try user.expectFailure("keyhold key list --pin-file pin", status: 5, saying: cause)
        }
    }

    @Test("A PIN that was set with a line of blanks still works, by the way that the refusal names") func verbatim()
        throws
    {
        let user = try Workspace()
        try user.run(
            #"""
            printf 'an older PIN\n  \n' > old; echo 'a plain PIN' > new
            pkcs11-tool --module "$MODULE" --token-label keyhold --change-pin --pin "$KEYHOLD_PIN" --new-pin "$(< old)"
            """#)
        try user.expectFailure("keyhold key list --pin-file old", status: 5, saying: "KEYHOLD_PIN_VERBATIM=1")
        try user.run(
            "KEYHOLD_PIN_VERBATIM=1 keyhold token change-pin --pin-file old --new-pin-file new; keyhold key list --pin-file new"
        )
    }
}
