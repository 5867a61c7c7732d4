import Keyhold
import KeyholdDaemon

/// A daemon on a thread of this process, which stops when the last reference goes.
final class TestDaemon: Sendable {
    private let daemon: Daemon

    var socket: String { daemon.socket }

    init(home: String, pin: Secret, options: Keychain.Options) throws {
        var configuration = KeychainKeeper.Configuration(home: try Home(home))
        (configuration.pin, configuration.options) = (.value(pin), options)
        let daemon = try Daemon(configuration, at: "\(home)/daemon.sock")
        self.daemon = daemon
        daemon.unlockIfAble()
        guard startThread({ try? daemon.run() }) else {
            throw KeychainError(.systemFailure, "no thread can be started", nextStep: "run fewer tests at once")
        }
    }

    deinit { stop() }

    func stop() { daemon.stop() }
}
