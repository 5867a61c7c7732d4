import Foundation
import Glibc
import Harness
import Keyhold
import TestSupport
import Testing

/// What a client and the daemon say to each other about a sample of ``Additions``. `conversation.py` records it, and
/// later stands in for either of them.
struct Conversation {
    static let fileName: String = "conversation.txt"
    private static let script: [String] = [
        "/usr/bin/python3", "-B", "\(repositoryRoot)/Tests/FormatTests/conversation.py",
    ]

    private let sample: Sample

    init(in sample: Sample) { self.sample = sample }

    func record(to file: String) throws {
        try sample.withDaemon { try talk(to: ["record", file, $0]) }
    }

    func replayToDaemon() throws -> Program {
        try sample.withDaemon { try Program(Self.script + ["be-client", sample.path(Self.fileName), $0]) }
    }

    func replayToClient() throws { try talk(to: ["be-daemon", sample.path(Self.fileName)]) }

    private func talk(to role: [String]) throws {
        let directory = try TemporaryDirectory()
        defer { directory.remove() }
        let socket = "\(directory.path)/socket"
        let listener = try ChildProcess(Self.script + role + [directory.path])
        do {
            var backOff = BackOff(from: .milliseconds(10), to: .milliseconds(100), givingUpAfter: .seconds(120))
            while !FileSystem.exists(socket) { try #require(try backOff.wait(), "conversation.py does not listen") }
            try makeCalls(at: socket)
        } catch {
            kill(listener.id, SIGTERM)
            _ = listener.wait()
            throw error
        }
        #expect(listener.wait() == 0)
    }

    /// The committed conversation holds these calls in this order, so they cannot change.
    private func makeCalls(at socket: String) throws {
        let control = try DaemonControl(at: DaemonAddress(path: socket))
        try control.lock()
        #expect(try !control.status().isUnlocked)
        try control.unlock(pin: sample.pin, for: .seconds(3600))
        #expect(try control.status().secondsLeft != nil)

        let keychain = try Keychain.connect(to: socket, options: sample.options)
        try keychain.checkHealth()
        try read(from: keychain)
        try useKeys(of: keychain)
        try write(to: keychain)
        keychain.close()
        try control.lock(andStop: true)
    }

    private func read(from keychain: Keychain) throws {
        let guarded = Query.genericPasswords.account("guarded")
        #expect(try keychain.count(.genericPasswords.service("db")) == 2)
        #expect(try keychain.confined(to: ["default"]).first(.genericPasswords.account("app"))?.value == "plum orchard")
        #expect(try keychain.first(guarded)?.value == "under guard")
        expectFailure(.interactionNotAllowed) {
            try keychain.authenticated(with: Authentication(interaction: .fail)).first(guarded)
        }
        #expect(try !keychain.approve().isEmpty)
        keychain.lock()
        expectFailure(.keychainLocked) { try keychain.first(.genericPasswords.account("app")) }
        try keychain.unlock(pin: sample.pin)
    }

    /// Each of these has one right answer, so that the daemon's can be compared with the recorded one.
    private func useKeys(of keychain: Keychain) throws {
        func key(_ name: String) throws -> PrivateKey { try #require(try keychain.first(.privateKeys.named(name))) }
        let message = Data("a message".utf8)
        let (signer, rsa, inbox, exportable) = try (key("signer"), key("slim-rsa"), key("inbox"), key("exportable"))
        for key in [signer, rsa] { try key.publicKey.verify(key.sign(message), for: message) }
        #expect(
            try rsa.decrypt(rsa.publicKey.encrypt(message, using: .rsaOAEP(.sha1)), using: .rsaOAEP(.sha1))
                == Secret(message))
        let peer = try PrivateKey(rawRepresentation: Bytes(1...32), family: inbox.attributes.type.family)
        #expect(try inbox.sharedSecret(with: peer.publicKey) == peer.sharedSecret(with: inbox.publicKey))
        let exported = try PrivateKey(
            rawRepresentation: exportable.export(as: .raw), family: exportable.attributes.type.family)
        #expect(exported.publicKey.rawRepresentation == exportable.publicKey.rawRepresentation)
        #expect(try keychain.strandings(of: [signer, rsa]) == [nil, nil])
        expectFailure(.unsupported) { try signer.attestation() }
    }

    private func write(to keychain: Keychain) throws {
        let added = Query.genericPasswords.account("added")
        try keychain.add(GenericPassword(account: "added", value: "first"))
        expectFailure(.duplicateItem) { try keychain.add(GenericPassword(account: "added", value: "again")) }
        #expect(try keychain.update(added) { $0.value = "second" } == 1)
        #expect(throws: CancellationError.self) {
            try keychain.transaction { transaction in
                #expect(try transaction.delete(added) == 1)
                #expect(try transaction.count(added) == 0)
                throw CancellationError()
            }
        }
        #expect(throws: CancellationError.self) { try keychain.update(added) { _ in throw CancellationError() } }
        #expect(try keychain.first(added)?.value == "second")
        #expect(try keychain.update(.genericPasswords.account("guarded")) { $0.value = "changed" } == 1)
        #expect(try keychain.createKey(named: "made").attributes.version == 1)
    }
}
