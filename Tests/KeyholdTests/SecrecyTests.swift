import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct SecrecyTests {
    @Test("Nothing that was stored can be found in the keychain's files") func filesRevealNothing() throws {
        let test = try TestKeychain()
        let words = ["service", "account", "value", "label", "server", "name", "tag", "group"].map { "orchard-\($0)" }
        let keychain = try test.keychain.confined(to: [words[7]])
        try keychain.add(
            GenericPassword(service: words[0], account: words[1], value: Secret(words[2]), label: words[3]))
        try keychain.add(InternetPassword(server: words[4], account: words[1], value: Secret(words[2])))
        try keychain.add(
            X509Certificate(importing: OpenSSLProgram.certificate(for: OpenSSLProgram.key(.p256), name: words[4])))
        try keychain.createKey(named: words[5], options: KeyOptions(tag: words[6]))
        let stored = try keychain.createKey(in: .store).export(as: .x963).revealData()
        let needles = words.map { Data(text: $0) } + [stored.suffix(32), stored.prefix(65), test.pin.revealData()]

        let names = try FileManager.default.contentsOfDirectory(atPath: test.home).filter {
            !["softhsm", "daemon.sock"].contains($0)
        }
        #expect(names.contains("store.db"))
        for name in names {
            let contents = try Data(contentsOf: URL(fileURLWithPath: "\(test.home)/\(name)"))
            for needle in needles { #expect(contents.range(of: needle) == nil, "\(name) holds \(needle.text)") }
        }
    }

    @Test(
        "A store does not open with another token", .directOnly(because: "connecting opens nothing"),
        arguments: [["store.db"], ["store.db", "settings.json"]])
    func anotherToken(copied: [String]) throws {
        let (owner, other) = try (TestKeychain(), TestKeychain())
        try owner.keychain.service("app").set("kept", for: "ann")
        other.keychain.close()
        for name in copied {
            try Data(contentsOf: URL(fileURLWithPath: "\(owner.home)/\(name)")).write(
                to: URL(fileURLWithPath: "\(other.home)/\(name)"))
        }
        expectFailure(copied.count == 1 ? .storeDamaged : .wrongToken) { try other.reopen() }
    }

    @Test("Two keychains in one process keep to their own tokens and PINs") func twoKeychains() throws {
        let (first, second) = try (TestKeychain(), TestKeychain())
        let keys = try [first, second].map { try $0.keychain.createKey(named: "release") }
        #expect(keys[0].publicKey != keys[1].publicKey)
        for key in keys + keys { try key.proveBySigning() }
        expectFailure(.incorrectPIN) { try Keychain.open(home: first.home, pin: .value(second.pin)) }
        first.remove()
        #expect(!FileManager.default.fileExists(atPath: first.home))
        try keys[1].proveBySigning()
    }

    @Test("Descriptions and dumps hold no secret") func redaction() throws {
        let test = try TestKeychain()
        let secret: Secret = "hunter2hunter2"
        let authentication = Authentication(applicationPassword: secret)
        let key = try test.keychain.createKey(in: .store)
        try key.proveBySigning()
        let subjects: [Any] = [
            secret, authentication, PINSource.value(secret), PINSource.command("echo hunter2hunter2"), key, test,
            try SecretKey(rawRepresentation: secret), try test.keychain.add(GenericPassword(value: secret)),
            InternetPassword(server: "example.com", value: secret), test.keychain.authenticated(with: authentication),
        ]
        let secrets = try [secret.revealData(), test.pin.revealData(), key.export(as: .x963).revealData().suffix(32)]
        for subject in subjects {
            var shown = "\(subject) \(String(reflecting: subject))"
            dump(subject, to: &shown)
            // A dump gives each byte of an array a line of its own.
            shown = shown.split { !$0.isLetter && !$0.isNumber }.joined(separator: " ")
            for bytes in secrets {
                let forms = [bytes.text, bytes.hex, bytes.prefix(8).map(String.init).joined(separator: " ")]
                #expect(!forms.contains { shown.contains($0) }, "\(type(of: subject))")
            }
        }
        #expect("\(secret)" == "<redacted>")
    }
}
