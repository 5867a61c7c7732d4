import Foundation
import Keyhold
import TestSupport

@testable import KeyholdPKCS11

/// A keychain that holds some of everything, in a temporary directory with its secrets, a backup and a list of its items.
struct Sample: Sendable {
    enum Way: String, CaseIterable {
        case token, recoveryCode, passphrase
    }

    static let committed: String = "\(repositoryRoot)/Tests/FormatTests/Fixtures/format-1"

    let directory: TemporaryDirectory

    init() throws { directory = try TemporaryDirectory() }

    init(copying source: String) throws {
        try self.init()
        try Program.run(["cp", "-R", "\(source)/.", directory.path])
        // Git keeps no modes.
        try Program.run(["chmod", "-R", "u+w,go=", directory.path])
    }

    var home: String { path("home") }
    var store: String { path("home/store.db") }
    var pin: PINSource { .file(path("pin.txt")) }

    var expected: [Entry] {
        get throws { try JSONDecoder().decode([Entry].self, from: Data(contents(of: "expected.json"))) }
    }

    var options: Keychain.Options {
        var options = Keychain.Options()
        options.treatsBiometryAsPresence = true
        options.presencePrompt = { _ in try secret("pin") }
        return options
    }

    /// What other programs need to reach the keychain and its token.
    var environment: [String: String] {
        get throws {
            [
                "KEYHOLD_HOME": home, "KEYHOLD_PIN": try secret("pin").revealString() ?? "",
                "SOFTHSM2_CONF": "\(home)/softhsm/softhsm2.conf", "KEYHOLD_DAEMON": "",
                "XDG_RUNTIME_DIR": directory.path, "PATH": "\(Program.buildDirectory):/usr/bin:/bin",
            ]
        }
    }

    func path(_ name: String) -> String { "\(directory.path)/\(name)" }

    func contents(of name: String) throws -> Bytes { try FileSystem.read(path(name), limit: 1 << 24) }

    func secret(_ name: String) throws -> Secret { try SavedText.singleValue(in: Secret(contents(of: "\(name).txt"))) }

    func save(_ secret: Secret, as name: String) throws {
        try FileSystem.replace(path("\(name).txt"), with: Secret(joining: [secret, "\n"]))
    }

    func saveExpected(_ entries: [Entry]) throws {
        let encoder = JSONEncoder()
        encoder.outputFormatting = [.prettyPrinted, .sortedKeys, .withoutEscapingSlashes]
        try FileSystem.replace(path("expected.json"), with: encoder.encode(entries) + [0x0A])
    }

    /// The token's configuration and the daemon's lock name paths. They and the other locks are made again when needed.
    func removeLocalFiles() throws {
        try Program.run(["find", home, "(", "-name", "*.conf", "-o", "-name", "*lock*", ")", "-delete"])
    }

    /// Copies a new sample to where `KEYHOLD_NEW_FIXTURE` says, if that is set.
    func keepIfAsked() throws {
        guard let destination = ProcessEnvironment["KEYHOLD_NEW_FIXTURE"] else { return }
        try FileSystem.requireUnused(destination)
        try Program.run(["cp", "-R", directory.path, destination])
    }

    /// Runs a bash script in the sample's directory, on a session bus of its own, and gives its output.
    @discardableResult func run(_ script: String) throws -> String {
        try Program.run(
            ["dbus-run-session", "--", "bash", "-euo", "pipefail", "-c", script], environment: environment,
            directory: directory.path
        ).text
    }

    /// Has the real program's daemon hold the keychain, unlocked, and gives `body` its socket.
    func withDaemon<Result>(_ body: (String) throws -> Result) throws -> Result {
        let environment = try environment
        try Program.run([Program.keyhold, "unlock"], environment: environment)
        defer { _ = try? Program([Program.keyhold, "lock", "--stop"], environment: environment) }
        return try body(String(decoding: contents(of: "home/daemon.lock"), as: UTF8.self))
    }

    func credential(_ way: Way) throws -> SlotCredential? {
        switch way {
        case .token: nil
        case .recoveryCode: .recoveryCode(try RecoveryCode(secret("recovery-code")))
        case .passphrase: .passphrase(.file(path("passphrase.txt")))
        }
    }

    /// Any way but the token's moves the keychain to a new token.
    func open(by way: Way = .token) throws -> Keychain {
        try authenticated(
            credential(way).map { try Keychain.recover(using: $0, home: home, pin: pin, options: options).keychain }
                ?? Keychain.open(home: home, pin: pin, options: options))
    }

    func authenticated(_ keychain: Keychain) throws -> Keychain {
        keychain.authenticated(with: Authentication(applicationPassword: try secret("application-password")))
    }

    func rekey(_ keychain: Keychain) throws {
        try keychain.rekey(keeping: Way.allCases.compactMap(credential), deliverRecoveryCode: nil)
    }

    /// Has another program make a key on the token.
    func makeForeignKey(type: String, id: String) throws {
        try Program.run(
            [
                "pkcs11-tool", "--module", SoftHSMConfiguration.libraryPath(), "--login", "--pin", "env:KEYHOLD_PIN",
                "--keypairgen", "--key-type", type, "--id", id, "--usage-sign",
            ], environment: environment)
    }
}
