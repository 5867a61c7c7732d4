import Harness
import Keyhold
import KeyholdTesting
import Testing
import TokenSupport

@Suite(.blocking) struct TypedPINTests {
    /// Runs a command on a terminal, types a wrong PIN at each prompt, and prints how many there were.
    private let mistype = #"""
        unset KEYHOLD_PIN; python3 - "$1" << 'END'
        import os, pty, sys
        child, terminal = pty.fork()
        if child == 0:
            os.execvp("sh", ["sh", "-c", sys.argv[1] + "; echo finished"])
        screen, answered = b"", 0
        while b"finished" not in screen:
            screen += os.read(terminal, 4096)
            if screen.count(b"PIN for token") > answered:
                os.write(terminal, b"000000\r")
                answered += 1
        print(answered, screen.count(b"LAST TRY"))
        END
        """#

    @Test(
        "A token that can lock is asked again once, and never for its last try",
        arguments: [(3, true, 2), (3, false, 2), (2, true, 1)])
    func retries(tries: Int, warns: Bool, prompts: Int) throws {
        let library = try FaultyLibrary()
        let faults = try TokenFaults(stateFile: library.stateFile)
        faults.limitPINTries(to: tries, warns: warns)
        let user = try Workspace(environment: library.environment, pin: library.pin)
        try user.run(keyhold: "init", "--token", library.uri)
        #expect(try user.run(mistype, "keyhold key list") == "\(prompts) 0\n")
        #expect(faults.wrongPINCount == prompts)
    }
}
