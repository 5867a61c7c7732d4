// A signing service on a Unix socket: ServerExample SOCKET KEY-NAME
//
// It finds its keychain through KEYHOLD_HOME, and the PIN in the systemd credential keyhold-pin or KEYHOLD_PIN_FILE.
import Dispatch
import Glibc
import Keyhold

func log(_ line: String) { _ = write(STDERR_FILENO, line + "\n", line.utf8.count + 1) }

func serve(keyNamed name: String, at path: String) async throws {
    let service = try await SigningService(keyNamed: name)
    let listener = try Listener(path: path)

    signal(SIGTERM, SIG_IGN)
    let termination = DispatchSource.makeSignalSource(signal: SIGTERM)
    termination.setEventHandler { @Sendable in listener.stop() }
    termination.activate()
    defer { termination.cancel() }

    await withDiscardingTaskGroup { group in
        for await connection in listener.connections() {
            group.addTask { await connection.send(service.reply(to: connection.request())) }
        }
    }
    await service.close()
}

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
