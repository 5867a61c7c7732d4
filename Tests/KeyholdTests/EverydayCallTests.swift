import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// The calls that most programs meet in their first hour.
@Suite(.alsoThroughDaemon) struct EverydayCallTests {
    let test: TestKeychain
    let keychain: Keychain

    init() throws {
        test = try TestKeychain()
        keychain = test.keychain
    }

    func newKey() throws -> P256.Signing.PrivateKey {
        try .init(x963Representation: PrivateKey(type: .p256).export(as: .x963))
    }

    @Test("A public key has the forms that swift-crypto takes") func publicKeyForms() throws {
        let key = try keychain.createKey(named: "k").publicKey
        #expect(try key.x963Representation.count == 65 && key.x963Representation.first == 4)
        #expect(try key.derRepresentation.suffix(65) == key.x963Representation)
        #expect(try key.pemRepresentation.hasPrefix("-----BEGIN PUBLIC KEY-----\n"))
        #expect(try PublicKey(importing: Data(key.pemRepresentation.utf8)) == key)
        expectFailure(.unsupported) { try PrivateKey(type: .ed25519).publicKey.x963Representation }
    }

    @Test("A stored key is found by its label, replaced with its guards kept, and removed") func upsertAndRemove()
        throws
    {
        let (first, second) = try (newKey(), newKey())
        try keychain.upsert(first, label: "device", accessControl: AccessControl(.afterFirstUnlock))
        try keychain.upsert(second, label: "device")
        #expect(try keychain.key(P256.Signing.PrivateKey.self, label: "device") == second)
        #expect(
            try keychain.all(.privateKeys.label("device")).map(\.accessControl.accessibility) == [.afterFirstUnlock])
        #expect(try !keychain.remove(P256.KeyAgreement.PrivateKey.self, label: "device"))
        #expect(try keychain.remove(P256.Signing.PrivateKey.self, label: "device"))
        #expect(try keychain.count(.privateKeys) == 0)
    }

    @Test("An upsert does not replace an item of another type") func upsertSparesOtherTypes() throws {
        let key = try newKey()
        try keychain.add(key, label: "device")
        expectFailure(.duplicateItem, "stored as") {
            try keychain.upsert(
                P256.KeyAgreement.PrivateKey(x963Representation: newKey().x963Representation), label: "device")
        }
        try keychain.add(GenericPassword(account: "vault", value: "kept"))
        expectFailure(.duplicateItem, "ordinary") { try keychain.upsert(SymmetricKey(data: [1]), account: "vault") }
        #expect(try !keychain.remove(SymmetricKey.self, account: "vault"))
        #expect(try keychain.key(P256.Signing.PrivateKey.self, label: "device") == key)
        #expect(try keychain.first(.genericPasswords)?.value == "kept")
    }

    @Test("Keys are stored together or not at all") func transactions() throws {
        let (signer, sealer) = (try newKey(), SymmetricKey(data: [1, 2, 3]))
        expectFailure(.duplicateItem) {
            try keychain.transaction { transaction in
                try transaction.add(signer, label: "device")
                try transaction.add(sealer, account: "vault")
                try transaction.add(sealer, account: "vault")
            }
        }
        #expect(try keychain.count(.privateKeys) + keychain.count(.genericPasswords) == 0)
        try keychain.add(signer, label: "old")
        try keychain.transaction { transaction in
            let moved = try transaction.key(P256.Signing.PrivateKey.self, label: "old")
            try transaction.upsert(#require(moved), label: "new")
            try transaction.remove(P256.Signing.PrivateKey.self, label: "old")
            try transaction.upsert(sealer, account: "vault")
            let (readKey, readSealer) = try (
                transaction.key(P256.Signing.PrivateKey.self, label: "new"),
                transaction.key(SymmetricKey.self, account: "vault")
            )
            #expect(readKey == signer && readSealer == sealer)
        }
        #expect(try keychain.attributes(of: .privateKeys).map(\.label) == ["new"])
    }

    @Test("Post-quantum keys are stored and loaded") func postQuantumKeys() async throws {
        let key = try MLDSA65.PrivateKey(integrityCheckedRepresentation: Data(repeating: 7, count: 64))
        let publicKey = try MLDSA65.PublicKey(rawRepresentation: Data(repeating: 9, count: 1952))
        try await keychain.add(key, account: "signer")
        try await keychain.upsert(publicKey, account: "peer")
        #expect(try await keychain.key(MLDSA65.PrivateKey.self, account: "signer") == key)
        #expect(try await keychain.key(MLDSA65.PublicKey.self, account: "peer") == publicKey)
        #expect(try await keychain.remove(MLDSA65.PrivateKey.self, account: "signer"))
    }

    @Test("Deleting an item spares one that has taken its place") func deleteItem() throws {
        let password = GenericPassword(service: "db", account: "app", value: "one")
        expectFailure(.invalidInput, "did not come from") { try keychain.delete(password) }
        let stored = try keychain.add(password)
        #expect(try keychain.delete(stored) == 1)
        try keychain.add(password)
        #expect(try keychain.delete(stored) == 0 && keychain.count(.genericPasswords) == 1)
        let old = try keychain.createKey(named: "k")
        let new = try keychain.rotateKey(named: "k")
        #expect(try keychain.delete(old) == 1)
        #expect(try keychain.all(.privateKeys.includingRetired()).map(\.publicKey) == [new.publicKey])
    }

    @Test("An error is caught by its code") func catchByCode() throws {
        try keychain.createKey(named: "k")
        var caught = ""
        do {
            try keychain.createKey(named: "k")
        } catch KeychainError.itemNotFound {
            caught = "missing"
        } catch KeychainError.duplicateItem {
            caught = "duplicate"
        }
        #expect(caught == "duplicate")
    }

    @Test("Options take their settings at once, and keep the other defaults") func optionsInitializer() {
        let options = Keychain.Options(isReadOnly: true, timeout: .seconds(5), maximumQueuedCalls: 7)
        #expect(options.isReadOnly && options.timeout == .seconds(5) && options.maximumQueuedCalls == 7)
        #expect(options.reconnectTimeout == Keychain.Options().reconnectTimeout)
    }

    struct Login: Codable, Equatable {
        var user: String
        @StoredSecret var password: Secret
        var token: StoredSecret?
    }

    @Test("A secret in a stored value goes into the keychain, and nowhere else") func storedSecret() throws {
        let app = keychain.service("app")
        let login = Login(user: "ann", password: "plum orchard", token: StoredSecret(wrappedValue: Secret([0xFF, 0])))
        try app.set(encoding: login, for: "login")
        #expect(try app.value(Login.self, for: "login") == login)
        expectFailure(.notPermitted) { try JSONEncoder().encode(login) }
        #expect(!"\(login)".contains("plum"))
        try app.set(#"{"user":"ann","password":"older"}"#, for: "login")
        #expect(try app.value(Login.self, for: "login")?.password == "older")
    }

    @Test(
        "A decoding error names the member, and nothing of the value",
        arguments: [
            (#"{"hidden":{"password":"p"}}"#, #""*.user" is missing"#),
            (#"{"hidden":{"user":7,"password":"p"}}"#, #""*.user" is of another type"#),
        ])
    func decodingErrors(json: String, fault: String) throws {
        let app = keychain.service("app")
        try app.set(json, for: "logins")
        let error = expectFailure(.invalidInput, fault) { try app.value([String: Login].self, for: "logins") }
        #expect(error?.description.contains("hidden") == false)
    }
}
