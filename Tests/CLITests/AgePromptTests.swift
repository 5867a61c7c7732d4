import Harness
import TestSupport
import Testing

@Suite(.blocking) struct AgePromptTests {
    @Test("With no daemon and no PIN source, age asks for the PIN on the plug-in's behalf") func asksThroughAge() throws
    {
        let user = try Workspace()
        try user.run(
            """
            ln -s "$1" age-plugin-keyhold; keyhold key create inbox --presence; keyhold age identity inbox -o identity
            keyhold encrypt --format age --key inbox file -o sealed
            """, Program.keyhold)
        // In a session of its own the plug-in has no terminal, so only age can be asking.
        try user.run(
            #"mkdir bin; printf '#!/bin/sh\nexec setsid -w %s "$@"\n' "$PWD/age-plugin-keyhold" > bin/age-plugin-keyhold; chmod +x bin/*"#
        )
        let session = try TerminalSession("PATH=$PWD/bin:$PATH age -d -i identity -o opened sealed", in: user)
        try session.answer("PIN for token", with: "not the PIN\n")
        try session.answer("PIN for token", with: "\(Workspace.pin)\n")
        try session.answer("to allow this use", with: "\(Workspace.pin)\n")
        #expect(try session.finish() == 0, "\(session.screen)")
        #expect(session.screen.contains(#"wants to decrypt with the key "inbox""#))
        #expect(try user.read("opened") == user.read("file"))
    }
}
