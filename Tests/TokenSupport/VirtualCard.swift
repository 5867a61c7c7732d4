import Foundation
import KeyholdBase
import Synchronization
import TestSupport

/// The YubiKey of `Tests/VirtualCard`, behind a pcscd of its own. Both stop when the last reference goes.
package final class VirtualCard: Sendable {
    package enum Firmware: String, CaseIterable, Sendable {
        case v43 = "4.3.7"
        case v52 = "5.2.7"
        case v54 = "5.4.3"
        case v57 = "5.7.1"
    }

    package static let pin: String = "123456"
    package static let managementKey: String = String(repeating: "0102030405060708", count: 3)
    /// Before firmware 5.3, ykcs11 cannot see the key in 82. The first empty retired slot is 84.
    package static let usualKeys: [String] = ["9a,certificate", "82,imported", "83"]
    package static let openSCURI: String = "pkcs11:manufacturer=piv_II?module-name=opensc-pkcs11"

    package let directory: TemporaryDirectory
    /// What a child process needs to reach this card, and no other.
    package let environment: [String: String]
    /// The card as its owner had it.
    package let original: CardMemory
    private let servers: Mutex<[BackgroundServer]>

    /// `keys` and `options` are those of `start-card`. By default even firmware 5.7 has a 3DES management key, which is
    /// the one kind that every ykcs11 can use.
    package init(_ firmware: Firmware = .v54, keys: [String] = usualKeys, options: [String] = ["--triple-des"]) throws {
        directory = try TemporaryDirectory()
        let path = directory.path
        let environment = [
            "PCSCLITE_CSOCK_NAME": "\(path)/run/pcscd.comm", "KEYHOLD_YUBIKEY_MODULE": try Self.ykcs11(),
            "XDG_CACHE_HOME": "\(path)/cache",
        ]
        self.environment = environment
        let command = ["\(repositoryRoot)/Tests/VirtualCard/start-card", path, "--firmware", firmware.rawValue]
        let server = try BackgroundServer(command + keys.flatMap { ["--key", $0] } + options, environment: [:]) {
            Self.logLines(in: path).contains("# on") && Self.isInReader(environment)
        }
        servers = Mutex([server])
        original = try Self.decode("\(path)/card.json")
    }

    /// The installed ykcs11, unless `KEYHOLD_TEST_YKCS11` names another.
    package static func ykcs11() throws -> String {
        try ProcessInfo.processInfo.environment["KEYHOLD_TEST_YKCS11"]
            ?? SystemLibrary.path(of: "libykcs11.so", fromPackage: "ykcs11")
    }

    package static func ykcs11URI() throws -> String { "pkcs11:?module-path=\(try ykcs11())" }

    /// Version 2.2 knows neither key policies nor AES management keys.
    package static var hasOldModule: Bool { (try? FileSystem.absolute(ykcs11()).contains(".so.2.2.")) == true }

    // MARK: Looking inside

    package var memory: CardMemory { get throws { try Self.decode("\(directory.path)/card.json") } }
    package var login: CardLogin { get throws { try Self.decode("\(directory.path)/login.json") } }
    package var log: CardLog { CardLog(lines: Self.logLines(in: directory.path)) }
    /// The file with the root that the card's attestations lead to.
    package var attestationRoot: String { "\(directory.path)/root.pem" }

    package func log(during work: () throws -> Void) rethrows -> CardLog {
        let start = log.lines.count
        try work()
        return CardLog(lines: Array(log.lines.dropFirst(start)))
    }

    // MARK: What the owner and other programs do

    /// Runs `yubico-piv-tool`, which takes PINs from `answers`. It fails if another program holds on to the card.
    @discardableResult package func pivTool(_ arguments: String..., answers: [String] = []) throws -> String {
        try Program.run(
            ["timeout", "20", "yubico-piv-tool", "--stdin-input"] + arguments,
            input: Data(answers.map { $0 + "\n" }.joined().utf8), environment: environment
        ).text
    }

    package func changePIN(from old: String = pin, to new: String) throws {
        try pivTool("--action", "change-pin", answers: [old, new, new])
    }

    /// Takes the card out until pcscd has noticed, and puts it back.
    package func replug() throws {
        let marker = "\(directory.path)/unplugged"
        // A failed reset also shows the reader as empty. If the card returns before pcscd's own polling has missed it,
        // pcscd never sees it again.
        let removals = { self.servers.withLock { $0[0].log }.components(separatedBy: "Card Removed").count }
        let earlier = removals()
        try FileSystem.replace(marker, with: Data())
        try wait { removals() > earlier }
        try FileSystem.remove(marker)
        try wait { Self.isInReader(environment) }
    }

    /// Changes the PIN as `ykman` does, with no reset, so that the card stays logged in.
    package func changePINQuietly(to new: String) throws {
        let pins = [Self.pin, new].map { Bytes($0.utf8).hex + "ffff" }.joined()
        try Program.run(
            [
                "timeout", "20", "opensc-tool", "--reader", "0", "--card-driver", "default", "--send-apdu",
                "0024008010\(pins)",
            ],
            environment: environment)
    }

    /// Serves the card through `p11-kit server`, as another machine would. It gives the server's address.
    package func forward() throws -> String {
        let socket = "\(directory.path)/p11-kit"
        let server = try BackgroundServer(
            ["p11-kit", "server", "--foreground", "--name", socket, "--provider", Self.ykcs11(), "pkcs11:"],
            environment: environment
        ) { BackgroundServer.isListening(at: socket) }
        servers.withLock { $0.append(server) }
        return "unix:path=\(socket)"
    }

    /// Selects the management applet, as `ykman` does. That ends the PIV login with no reset to tell of it.
    package func switchApplet() throws {
        let select = ["timeout", "20", "opensc-tool", "--reader", "0", "--send-apdu", "00A4040008A000000527471117"]
        // The tool gives up if another program resets the card between its connecting and its command.
        for _ in 0..<3 where (try? Program.run(select, environment: environment)) != nil { return }
        try Program.run(select, environment: environment)
    }

    /// Connects another program for as long as the card runs, so that pcscd never ends a login by cutting the power.
    package func keepPowered() throws {
        let marker = "\(directory.path)/held"
        let holder = try BackgroundServer(
            ["/usr/bin/python3", "\(repositoryRoot)/Tests/VirtualCard/hold.py", "Yubico YubiKey CCID 00 00", marker],
            environment: environment
        ) { FileSystem.exists(marker) }
        servers.withLock { $0.append(holder) }
    }

    /// From now on, questions about this slot end in an error, which ykcs11 takes for an empty slot.
    package func failQuestions(about slot: String) throws {
        try FileSystem.replace("\(directory.path)/failing-slot", with: Data(slot.utf8))
    }

    private func wait(until condition: () -> Bool) throws {
        var backOff = BackOff(from: .milliseconds(50), to: .milliseconds(100), givingUpAfter: .seconds(30))
        while !condition() {
            guard try backOff.wait() else { throw SetupFailure("pcscd did not notice the card's coming or going") }
        }
    }

    private static func isInReader(_ environment: [String: String]) -> Bool {
        let readers = try? Program.run(["timeout", "20", "opensc-tool", "--list-readers"], environment: environment)
        return readers?.text.contains(" Yes ") == true
    }

    private static func logLines(in directory: String) -> [Substring] {
        ((try? String(contentsOfFile: "\(directory)/apdu.log", encoding: .utf8)) ?? "").split(separator: "\n")
    }

    private static func decode<Value: Decodable>(_ path: String) throws -> Value {
        try JSONDecoder().decode(Value.self, from: Data(contentsOf: URL(fileURLWithPath: path)))
    }
}
