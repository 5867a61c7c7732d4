import Foundation
import Harness
import Keyhold
import KeyholdTesting
import TestSupport
import Testing
import TokenSupport

/// An HSM behind an imitation of its maker's module, and someone who runs `keyhold` on it.
struct ImitatedHSM {
    let library: FaultyLibrary
    let faults: TokenFaults
    let user: Workspace

    init(_ settings: TokenFaults.Setting...) throws {
        // A YubiHSM's PIN is a key's number and a password.
        library = try FaultyLibrary(pin: "0001password")
        faults = try TokenFaults(stateFile: library.stateFile)
        for setting in settings { faults.set(setting) }
        user = try Workspace(environment: library.environment, pin: library.pin)
    }

    /// Makes a key as the device's own tools would. The type is one of `pkcs11-tool`'s.
    func makeKey(_ type: String, label: String, id: String) throws {
        let hex = id.utf8.map { String(format: "%02x", $0) }.joined()
        try runTool("--keypairgen", "--key-type", type, "--usage-sign", "--label", label, "--id", hex)
    }

    /// The kind of each key on the device, in order: "Private", "Public" or "Secret".
    func keyObjects() throws -> [String] {
        try runTool("--list-objects").split(separator: "\n").filter { $0.contains(" Key Object") }
            .map { String($0.prefix { $0 != " " }) }.sorted()
    }

    /// Makes a keychain as 1.0.0 did here: with an RSA unlock key, which it took to be visible before login.
    func makeKeychainOfVersion1() throws {
        try makeKey("rsa:2048", label: "unlock", id: "unlock")
        try user.run(keyhold: "init", "--token", library.uri, "--unlock-key", "pkcs11:object=unlock")
        let file = URL(fileURLWithPath: "\(user.home)/settings.json")
        var settings = try #require(JSONSerialization.jsonObject(with: Data(contentsOf: file)) as? [String: Any])
        var unlock = try #require(settings["unlock"] as? [String: Any])
        unlock["isVisible"] = true
        settings["unlock"] = unlock
        try JSONSerialization.data(withJSONObject: settings).write(to: file)
        #expect(try user.unlockKind() == "rsa")
    }

    @discardableResult private func runTool(_ arguments: String...) throws -> String {
        let softHSM = try #require(library.environment["FAULTY_TOKEN_MODULE"])
        let login = ["--module", softHSM, "--login", "--pin", "env:KEYHOLD_PIN"]
        return try Program.run(["pkcs11-tool"] + login + arguments, environment: user.environment).text
    }
}

extension TestKeychain {
    /// A closed keychain that this process can open on an imitated HSM.
    ///
    /// An HSM's module cannot set a token up, so the imitation begins once the keychain is there.
    init(closedOn module: TokenFaults.Setting, faults: TokenFaults) throws {
        // Refusing this attribute makes the unlock key an RSA key, which every HSM can use.
        let valueLength = 0x161
        faults.set(.refusedAttribute, to: valueLength)
        try self.init(faults: faults)
        keychain.close()
        faults.set(.refusedAttribute, to: 0)
        faults.set(module)
    }
}
