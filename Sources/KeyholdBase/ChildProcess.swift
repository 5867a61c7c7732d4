internal import CLinux
import Glibc

/// A program that this process started. It is spawned, never forked, since a fork would share the token's sessions.
package struct ChildProcess {
    /// For a program that should not inherit the PIN.
    package static let withoutPIN: [String: String?] = ["KEYHOLD_PIN": nil, "KEYHOLD_PIN_FILE": nil]

    package let id: pid_t

    /// Starts `arguments[0]`, found on the `PATH`, with default signal handling.
    ///
    /// - Parameters:
    ///   - environment: Variables to set, or with `nil` to remove.
    ///   - secrets: More variables to set, byte for byte.
    ///   - output: Where its standard output goes, if not where ours does.
    ///   - files: Its descriptors from 0 up to 3. With these it gets no others, and a session of its own with no terminal.
    package init(
        _ arguments: [String], environment: [String: String?] = [:], secrets: [String: Secret] = [:],
        output: OpenFile? = nil, detachedWith files: [OpenFile] = []
    ) throws {
        let secretEntries = secrets.map { Secret(joining: [Secret("\($0.key)="), $0.value]) }
        // Only pointers and descriptors are used below, so an optimized build would free their owners before the spawn.
        defer { withExtendedLifetime((secretEntries, output, files)) {} }
        let lent = secretEntries.map {
            $0.withPointer { UnsafeMutablePointer<CChar>(OpaquePointer($0)) } as UnsafeMutablePointer<CChar>?
        }
        let added = environment.compactMap { name, value in value.map { strdup("\(name)=\($0)") } }
        let vector = arguments.map { strdup($0) }
        var actions = posix_spawn_file_actions_t()
        var attributes = posix_spawnattr_t()
        posix_spawn_file_actions_init(&actions)
        posix_spawnattr_init(&attributes)
        defer {
            posix_spawn_file_actions_destroy(&actions)
            posix_spawnattr_destroy(&attributes)
            for text in added + vector { free(text) }
        }
        if let output { posix_spawn_file_actions_adddup2(&actions, output.descriptor, STDOUT_FILENO) }
        for (file, number) in zip(files, Int32(0)...) {
            posix_spawn_file_actions_adddup2(&actions, file.descriptor, number)
        }
        // A program that outlives this one must not keep open what this one inherited, such as a pipe or a lock.
        for number in try files.isEmpty ? [] : FileSystem.entries(of: "/proc/self/fd").compactMap({ Int32($0) })
        where number >= files.count {
            posix_spawn_file_actions_addclose(&actions, number)
        }
        let newSession: Int32 = files.isEmpty ? 0 : 0x80  // POSIX_SPAWN_SETSID, which Swift's Glibc module hides.
        var signals = sigset_t()
        sigemptyset(&signals)
        posix_spawnattr_setsigmask(&attributes, &signals)
        for signal in [SIGPIPE, SIGXFSZ] { sigaddset(&signals, signal) }
        posix_spawnattr_setsigdefault(&attributes, &signals)
        posix_spawnattr_setflags(&attributes, Int16(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | newSession))
        var id = pid_t()
        let table = ProcessEnvironment.entries(omitting: Array(environment.keys) + secrets.keys) + added + lent + [nil]
        let status = posix_spawnp(&id, arguments.first ?? "", &actions, &attributes, vector + [nil], table)
        guard status == 0 else { throw KeychainError.system("run \((arguments.first ?? "").quoted)", errno: status) }
        self.id = id
    }

    /// Waits for the end, and gives the exit status as a shell would: 128 plus the number of a fatal signal.
    package func wait() -> Int32 {
        var status: Int32 = 0
        _ = retryingInterruptions { waitpid(id, &status, 0) }
        return status & 0x7F == 0 ? (status >> 8) & 0xFF : 128 + status & 0x7F
    }

    package static func output(ofShellCommand command: String, limit: Int) throws -> Secret {
        try output(of: ["/bin/sh", "-c", command], limit: limit)
    }

    package static func output(of arguments: [String], environment: [String: String?] = [:], limit: Int) throws
        -> Secret
    {
        var ends: [Int32] = [0, 0]
        guard keyhold_pipe(&ends) == 0 else { throw KeychainError.system("make a pipe") }
        let reader = OpenFile(owning: ends[0], name: "the command's output")
        let child = try ChildProcess(
            arguments, environment: environment, output: OpenFile(owning: ends[1], name: "a pipe"))
        let output = Result { try reader.readAll(limit: limit) }
        if case .failure = output { kill(child.id, SIGKILL) }
        let status = child.wait()
        let text = try output.get()
        guard status == 0 else {
            throw KeychainError(
                .systemFailure, "the command exited with status \(status)", nextStep: "run it by itself to see why")
        }
        return text
    }
}
