import Foundation
import Harness
import KeyholdBase
import Testing

/// A script on a pseudo-terminal, with no PIN in its environment, and a person at the keys.
final class TerminalSession {
    private let keyboard: OpenFile
    private let device: OpenFile
    private let child: ChildProcess
    private var received = Data()
    private var answeredUpTo = 0
    private var hasEnded = false

    /// All that has been shown so far.
    var screen: String { String(decoding: received, as: UTF8.self).replacing("\r\n", with: "\n") }

    var echoesTyping: Bool {
        var modes = termios()
        return tcgetattr(device.descriptor, &modes) == 0 && modes.c_lflag & tcflag_t(ECHO) != 0
    }

    init(_ script: String, in workspace: Workspace) throws {
        var (outer, inner): (Int32, Int32) = (0, 0)
        try #require(openpty(&outer, &inner, nil, nil, nil) == 0)
        keyboard = OpenFile(owning: outer, name: "the keyboard")
        device = OpenFile(owning: inner, name: "the terminal")
        var environment: [String: String?] = workspace.environment
        for name in ["KEYHOLD_PIN", "KEYHOLD_PIN_FILE", "CREDENTIALS_DIRECTORY", "KEYHOLD_DAEMON"] {
            environment[name] = .some(nil)
        }
        let launch = #"cd "$1" && exec setsid --ctty bash -c "$3; echo \"[status \$?]\"" <"$2" >"$2" 2>&1"#
        let name = try #require(FileSystem.resolved(device.pathInProcess))
        child = try ChildProcess(
            ["/bin/sh", "-c", launch, "sh", workspace.path, name, script], environment: environment)
    }

    deinit {
        if !hasEnded { kill(-child.id, SIGKILL) }
        _ = child.wait()
    }

    func answer(_ question: String, with keys: String) throws {
        try waitFor(question)
        try type(keys)
    }

    func type(_ keys: String) throws { try keyboard.write(Data(keys.utf8)) }

    /// Waits for the end, and gives the exit status.
    func finish() throws -> Int? {
        try waitFor("[status ")
        try waitFor("]")
        hasEnded = true
        return screen.firstMatch(of: /\[status (\d+)\]/).flatMap { Int($0.1) }
    }

    private func waitFor(_ text: String) throws {
        while true {
            if let range = received[answeredUpTo...].firstRange(of: Data(text.utf8)) {
                answeredUpTo = range.upperBound
                return
            }
            var request = pollfd(fd: keyboard.descriptor, events: Int16(POLLIN), revents: 0)
            let ready = retryingInterruptions { poll(&request, 1, 60_000) }
            try #require(ready == 1, "\(text) was never shown in: \(screen)")
            var buffer = [UInt8](repeating: 0, count: 4096)
            let count = try keyboard.read(into: &buffer, count: buffer.count)
            received += buffer.prefix(count)
        }
    }
}
