internal import CLinux
import Glibc
import KeyholdBase

/// A server that dies with all its children when the last reference goes, or when the test process does.
final class BackgroundServer: Sendable {
    private let shell: ChildProcess
    /// The shell reads this pipe, whose closing tells it of a crash in the test process.
    private let lifeline: OpenFile

    init(_ arguments: [String], environment: [String: String], isReady: () -> Bool) throws {
        try ChildProcess.run(["sh", "-c", #"command -v "$0" || { echo "$0 is not installed"; exit 1; }"#, arguments[0]])
        var ends: [Int32] = [0, 0]
        guard keyhold_pipe(&ends) == 0 else { throw KeychainError.system("make a pipe") }
        lifeline = OpenFile(owning: ends[1], name: "lifeline")
        shell = try ChildProcess(
            ["sh", "-c", #""$@" & read -r _; kill -KILL 0"#, "sh"] + arguments, environment: environment,
            input: OpenFile(owning: ends[0], name: "lifeline"))
        var backOff = BackOff(from: .milliseconds(2), to: .milliseconds(50), givingUpAfter: .seconds(30))
        while !isReady() {
            guard try backOff.wait() else { throw SetupFailure("\(arguments[0]) did not start: \(shell.output)") }
        }
    }

    /// A socket's file exists a moment before it takes connections, so this asks the kernel's table.
    static func isListening(at path: String) -> Bool {
        guard FileSystem.exists(path), let table = try? FileSystem.read("/proc/net/unix", limit: 1 << 26) else {
            return false
        }
        let listeningFlag: Substring = "00010000"
        return String(decoding: table, as: UTF8.self).split(separator: "\n").contains {
            $0.hasSuffix(" \(path)") && $0.split(separator: " ").dropFirst(3).first == listeningFlag
        }
    }

    deinit {
        kill(-shell.identifier, SIGKILL)
        shell.wait()
    }
}
