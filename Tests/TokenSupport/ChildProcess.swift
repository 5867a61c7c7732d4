import Glibc
import KeyholdBase

/// A program in a process group of its own, with its output collected.
package struct ChildProcess: Sendable {
    let identifier: pid_t
    private let name: String
    private let log: OpenFile

    /// Runs a program to its end and returns what it printed. Throws unless it succeeds.
    @discardableResult package static func run(_ arguments: [String], environment: [String: String] = [:]) throws
        -> String
    {
        let child = try ChildProcess(arguments, environment: environment, input: OpenFile(path: "/dev/null"))
        guard child.wait() == 0 else { throw SetupFailure("\(child.name) failed: \(child.output)") }
        return child.output
    }

    /// The child gets `environment` and `PATH` only, so the developer's own tokens stay out of its reach.
    init(_ arguments: [String], environment: [String: String], input: OpenFile) throws {
        name = arguments[0]
        log = try OpenFile.inMemory(named: "output")
        var actions = posix_spawn_file_actions_t()
        posix_spawn_file_actions_init(&actions)
        defer { posix_spawn_file_actions_destroy(&actions) }
        posix_spawn_file_actions_adddup2(&actions, input.descriptor, STDIN_FILENO)
        posix_spawn_file_actions_adddup2(&actions, log.descriptor, STDOUT_FILENO)
        posix_spawn_file_actions_adddup2(&actions, log.descriptor, STDERR_FILENO)

        var attributes = posix_spawnattr_t()
        posix_spawnattr_init(&attributes)
        defer { posix_spawnattr_destroy(&attributes) }
        // The threads that run tests block most signals, which a child would inherit.
        var noSignals = sigset_t()
        sigemptyset(&noSignals)
        posix_spawnattr_setsigmask(&attributes, &noSignals)
        posix_spawnattr_setflags(&attributes, Int16(POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK))

        let searchPath = "\(ProcessEnvironment["PATH"] ?? "/usr/bin:/bin"):/usr/sbin"
        let variables = environment.merging(["PATH": searchPath]) { given, _ in given }
        let argumentTable = arguments.map { strdup($0) } + [nil]
        let variableTable = variables.map { strdup("\($0)=\($1)") } + [nil]
        defer { for text in argumentTable + variableTable { free(text) } }
        var identifier = pid_t()
        let status = posix_spawnp(&identifier, name, &actions, &attributes, argumentTable, variableTable)
        withExtendedLifetime(input) {}
        guard status == 0 else { throw SetupFailure("cannot run \(name): \(String(cString: strerror(status)))") }
        self.identifier = identifier
    }

    var output: String {
        String(decoding: (try? FileSystem.read(log.pathInProcess, limit: 1 << 24)) ?? [], as: UTF8.self)
    }

    @discardableResult func wait() -> Int32 {
        var status: Int32 = -1
        _ = retryingInterruptions { waitpid(identifier, &status, 0) }
        return status
    }
}
