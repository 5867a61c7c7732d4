internal import CLinux
import Glibc
import Keyhold
import KeyholdDaemon

/// A private session bus, and a daemon in this process that is its Secret Service.
final class ThrowAwaySession {
    /// Answers every prompt, so that a test can lock and unlock with nobody there.
    private struct Attendant: Person {
        let pin: Secret

        func answer(_ request: SecretRequest) throws -> PersonsAnswer { PersonsAnswer(secret: pin, wasTyped: false) }

        func approve(_ request: PresenceRequest) throws -> Secret? { pin }
    }

    /// It names no directory of services, so that no call can start the user's own keyring.
    private static let busConfiguration: String = """
        <busconfig>
          <type>session</type><listen>unix:tmpdir=/tmp</listen><auth>EXTERNAL</auth>
          <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
          <limit name="max_message_size">134217728</limit><limit name="max_replies_per_connection">50000</limit>
        </busconfig>
        """

    /// The shell ends the bus when its input closes, which happens even if this process is killed.
    private static let busScript: String = """
        dbus-daemon --nofork --print-address --config-file="$1" --address="$2" & exec >&-; read -r _; kill $!; wait
        """

    let environment: [String: String?]
    private let directory: TemporaryDirectory
    private let bus: ChildProcess
    private var lifeline: OpenFile?
    private let daemon: Daemon

    init(home: String, pin: Secret) throws {
        directory = try TemporaryDirectory()
        let address = BusAddress(path: "\(directory.path)/bus")
        (bus, lifeline) = try Self.startBus(at: address, in: directory.path)
        var configuration = KeychainKeeper.Configuration(home: try Home(home))
        (configuration.pin, configuration.person) = (.value(pin), Attendant(pin: pin))
        daemon = try Daemon(configuration, at: nil)
        environment = ["DBUS_SESSION_BUS_ADDRESS": address.text, "KEYHOLD_DAEMON": daemon.socket]
        do {
            daemon.unlockIfAble()
            try daemon.serveSecrets(at: address)
            guard startThread({ [daemon] in try? daemon.run() }) else {
                throw KeychainError.system("start a thread", errno: EAGAIN)
            }
        } catch {
            end()
            throw error
        }
    }

    func end() {
        daemon.stop()
        lifeline = nil
        _ = bus.wait()
        directory.remove()
    }

    private static func startBus(at address: BusAddress, in directory: String) throws -> (ChildProcess, OpenFile) {
        try FileSystem.create("\(directory)/bus.conf", with: Bytes(busConfiguration.utf8))
        let messages = try OpenFile.inMemory(named: "bus")
        let (input, output) = (try pipe(), try pipe())
        let (lifeline, announcements) = (
            OpenFile(owning: input.writer, name: "a pipe"), OpenFile(owning: output.reader, name: "a pipe")
        )
        let child = try ChildProcess(
            ["/bin/sh", "-c", busScript, "sh", "\(directory)/bus.conf", address.text],
            environment: ChildProcess.withoutPIN,
            detachedWith: [input.reader, output.writer].map { OpenFile(owning: $0, name: "a pipe") } + [messages])
        // The bus prints its address once it listens, and would end if nobody read all of that line.
        var byte: UInt8 = 0
        while try announcements.read(into: &byte, count: 1) == 1 {
            if byte == UInt8(ascii: "\n") { return (child, lifeline) }
        }
        let said = String(decoding: try FileSystem.read(messages.pathInProcess, limit: 1 << 16), as: UTF8.self)
        throw KeychainError(
            .daemonUnavailable, "the session bus did not start: \(said.trimmed.printable)",
            nextStep: "install dbus-daemon, and keep the path in TMPDIR short")
    }

    private static func pipe() throws -> (reader: Int32, writer: Int32) {
        var ends: [Int32] = [0, 0]
        guard keyhold_pipe(&ends) == 0 else { throw KeychainError.system("make a pipe") }
        return (ends[0], ends[1])
    }
}
