import Dispatch
import Glibc
import Keyhold

/// A signing service on a Unix socket: ServerExample SOCKET KEY-NAME
///
/// It uses the daemon that KEYHOLD_DAEMON names. Without one it finds its keychain through KEYHOLD_HOME, and the PIN in
/// the systemd credential keyhold-pin or KEYHOLD_PIN_FILE. Any number of replicas can share a keychain.
@main struct Server {
    /// The number of the request that a task serves, for the log.
    @TaskLocal static var request: Int?

    // Top-level code would get the blocking form of each call, even after `await`.
    static func main() async {
        guard CommandLine.arguments.count == 3 else {
            log("usage: ServerExample SOCKET KEY-NAME")
            exit(2)
        }
        do {
            try await serve(keyNamed: CommandLine.arguments[2], at: CommandLine.arguments[1])
        } catch {
            log("\(error)")
            exit(1)
        }
    }

    private static func serve(keyNamed name: String, at path: String) async throws {
        let service = try await SigningService(keyNamed: name)

        signal(SIGTERM, SIG_IGN)
        let (terminations, sink) = AsyncStream<Void>.makeStream()
        let termination = DispatchSource.makeSignalSource(signal: SIGTERM)
        termination.setEventHandler { @Sendable in sink.finish() }
        termination.activate()
        defer { termination.cancel() }

        let listener = try Listener(path: path)
        await withDiscardingTaskGroup { group in
            group.addTask {
                for await _ in terminations {}
                listener.stop()
            }
            var count = 0
            for await connection in listener.connections() {
                count += 1
                group.addTask { [count] in
                    await $request.withValue(count) { await connection.send(service.reply(to: connection.request())) }
                }
            }
        }
        try await service.close()
    }
}

func log(_ line: String) { _ = write(STDERR_FILENO, line + "\n", line.utf8.count + 1) }
