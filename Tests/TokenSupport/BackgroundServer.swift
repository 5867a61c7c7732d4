internal import CLinux
import Glibc
import KeyholdBase
import Synchronization

/// A server that dies with all its children when the last reference goes, or when the test process does.
package final class BackgroundServer: Sendable {
    private let id: pid_t
    /// `nil` once it has been waited for.
    private let process: Mutex<ChildProcess?>
    /// A watcher in the server's process group reads this pipe, whose closing tells it of a crash in the test process.
    private let lifeline: OpenFile
    private let logDirectory: TemporaryDirectory

    package init(_ arguments: [String], environment: [String: String], isReady: () -> Bool) throws {
        var ends: [Int32] = [0, 0]
        guard keyhold_pipe(&ends) == 0 else { throw KeychainError.system("make a pipe") }
        lifeline = OpenFile(owning: ends[1], name: "lifeline")
        logDirectory = try TemporaryDirectory()
        // The lifeline arrives as standard output, the one stream that can be handed to a child.
        let script =
            #"exec 3<&1 </dev/null >"$0" 2>&1; PATH=$PATH:/usr/sbin; { read -r _ <&3; kill -KILL 0; } & exec "$@""#
        let child = try ChildProcess(
            ["setsid", "sh", "-c", script, "\(logDirectory.path)/log"] + arguments, environment: environment,
            output: OpenFile(owning: ends[0], name: "lifeline"))
        id = child.id
        process = Mutex(child)
        var backOff = BackOff(from: .milliseconds(2), to: .milliseconds(50), givingUpAfter: .seconds(30))
        while !isReady() {
            guard try backOff.wait() else { throw SetupFailure("\(arguments[0]) did not start: \(log)") }
        }
    }

    /// What it has printed.
    package var log: String {
        String(decoding: (try? FileSystem.read("\(logDirectory.path)/log", limit: 1 << 24)) ?? [], as: UTF8.self)
    }

    /// Asks it to stop, as a service manager would, and returns its exit status.
    package func terminate(with signal: Int32 = SIGTERM) -> Int32? {
        guard let child = process.withLock({ $0.take() }) else { return nil }
        kill(id, signal)
        return child.wait()
    }

    /// A socket's file exists a moment before it takes connections, so this asks the kernel's table.
    package static func isListening(at path: String) -> Bool {
        guard FileSystem.exists(path), let table = try? FileSystem.read("/proc/net/unix", limit: 1 << 26) else {
            return false
        }
        let listeningFlag: Substring = "00010000"
        return String(decoding: table, as: UTF8.self).split(separator: "\n").contains {
            $0.hasSuffix(" \(path)") && $0.split(separator: " ").dropFirst(3).first == listeningFlag
        }
    }

    deinit {
        kill(-id, SIGKILL)
        _ = process.withLock { $0?.wait() }
    }
}
