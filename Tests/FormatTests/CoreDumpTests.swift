import Keyhold
import TestSupport
import Testing

@Suite struct CoreDumpTests {
    /// The kernel gives a process's files in /proc to root once it cannot be dumped. Root would see no difference, so
    /// under root the program runs as nobody. The PIN command looks at the program while it waits for the PIN.
    @Test("The program's memory is closed to other processes of the same user") func theProgramCannotBeDumped() throws {
        let directory = try TemporaryDirectory()
        defer { directory.remove() }
        let script = """
            cp "$1" keyhold && chmod 777 . keyhold || exit
            [ "$(id -u)" != 0 ] || unprivileged='setpriv --reuid=65534 --regid=65534 --clear-groups'
            $unprivileged ./keyhold init --home home --pin-command 'stat -c %u /proc/$PPID/environ /proc/$$/environ >owners'
            cat owners
            """
        let program = try Program.run(["sh", "-c", script, "sh", Program.keyhold], directory: directory.path)
        #expect(program.text.split(separator: "\n").map { $0 == "0" } == [true, false], "\(program.errors)")
    }
}
