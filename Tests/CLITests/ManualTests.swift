import Harness
import Testing

@testable import KeyholdCLI

@Suite(.blocking) struct ManualTests {
    @Test("man shows every command, option and example as it must be typed, with no warning") func page() throws {
        let shown = try Workspace(initialized: false).attempt(
            "keyhold manual | LC_ALL=C.UTF-8 MANWIDTH=80 man --warnings=w --local-file -")
        #expect(shown.status == 0)
        #expect(shown.errors == "")
        let text = oneLine(shown.text)
        #expect(text.contains("Keyhold \(Help.version)"))
        for command in Command.all {
            #expect(text.contains("\(Help.usage(of: command)) \(command.summary)."), "\(command.name)")
            #expect(command.examples.allSatisfy { text.contains(oneLine($0)) }, "\(command.name)")
        }
        for option in Option.common + Command.all.flatMap(\.options) {
            #expect(text.contains("\(option.synopsis) \(option.explanation)"), "\(option.name)")
        }
    }

    @Test("The page's first steps end in a signature that OpenSSL accepts") func firstSteps() throws {
        let output = try Workspace(initialized: false).run(
            """
            cp file app.tar
            keyhold manual | man --local-file - | sed -n '/^EXAMPLES/,/^SEE ALSO/p' | grep -E '^ +(keyhold|openssl) ' > steps
            source steps
            """)
        #expect(output.hasSuffix("Verified OK\n"))
    }

    @Test("apropos can index the page") func summary() throws {
        let entry = try Workspace(initialized: false).run("keyhold manual -o keyhold.1; lexgrog keyhold.1")
        #expect(entry.contains("keyhold - keep keys and secrets"))
    }

    @Test("With --json, it describes the commands to programs") func table() throws {
        let table = try Workspace(initialized: false).object("keyhold manual --json")
        let commands = try #require(table["commands"] as? [[String: Any]])
        #expect(commands.compactMap { $0["name"] as? String } == Command.all.map(\.name))
    }

    private func oneLine(_ text: String) -> String { text.split(whereSeparator: \.isWhitespace).joined(separator: " ") }
}
