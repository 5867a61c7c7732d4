import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// What programs for Apple's platforms commonly do with passwords.
@Suite(.alsoThroughDaemon) struct PasswordScenarioTests {
    let test: TestKeychain
    let keychain: Keychain
    let login = GenericPassword(
        service: "mail", account: "ann", value: "first", label: "Mail", accessControl: AccessControl(.whenUnlocked))
    let guarded = GenericPassword(
        account: "ann", value: "guarded", label: "Bank",
        accessControl: AccessControl(.whenPasscodeSetThisDeviceOnly, requiring: .userPresence))
    let mail = Query.genericPasswords.label("Mail").account("ann")
    let bank = Query.genericPasswords.label("Bank").account("ann")
    let entry = Query.genericPasswords.service("wrapper").account("token").generic(Data(text: "token"))
        .accessibility(.alwaysThisDeviceOnly)

    init() throws {
        test = try TestKeychain()
        keychain = test.keychain
    }

    func wrapped(_ value: Secret) -> GenericPassword {
        GenericPassword(
            service: "wrapper", account: "token", value: value, accessControl: AccessControl(.alwaysThisDeviceOnly)
        )
        .with { $0.generic = Data(text: "token") }
    }

    @Test("A saved password has its attributes and its dates") func save() throws {
        let saved = try keychain.add(login).attributes
        #expect(saved.label == "Mail" && saved.account == "ann" && saved.service == "mail")
        #expect(saved.accessControl.accessibility == .whenUnlocked)
        #expect(saved.creationDate != nil && saved.modificationDate == saved.creationDate)
        #expect(try keychain.attributes(of: mail) == [saved])
    }

    @Test("A password is read by its attributes, and another account finds nothing") func read() throws {
        try keychain.add(login)
        #expect(try keychain.first(mail.service("mail"))?.value == "first")
        #expect(try keychain.first(.genericPasswords.label("Mail").account("bob").service("mail")) == nil)
    }

    @Test("Changing a password's value keeps its other attributes") func change() throws {
        let before = try keychain.add(login)
        #expect(try keychain.update(mail) { $0.value = "second" } == 1)
        let after = try #require(try keychain.first(mail))
        #expect(after.value == "second" && after.service == "mail")
        #expect(after.creationDate == before.creationDate && after.modificationDate != before.modificationDate)
    }

    @Test("A change that repeats every attribute keeps the item's reference") func changeByRepeatingEverything() throws
    {
        let reference = try #require(try keychain.add(login).attributes.persistentReference)
        try keychain.update(mail) {
            $0 = GenericPassword(service: "mail", account: "ann", value: "second", label: "Mail")
        }
        #expect(try keychain.first(.genericPasswords.persistentReference(reference))?.value == "second")
    }

    @Test("A delete removes every match and nothing else") func remove() throws {
        for password in [login, login.with { $0.service = "news" }, login.with { $0.account = "bob" }] {
            try keychain.add(password)
        }
        #expect(try keychain.delete(mail) == 2)
        #expect(try keychain.attributes(of: .genericPasswords).map(\.account) == ["bob"])
        #expect(try keychain.delete(mail) == 0)
    }

    @Test("A delete minds the case of letters, and accepts a limit") func searchOptionsInADelete() throws {
        try keychain.add(login)
        #expect(try keychain.delete(.genericPasswords.account("ANN")) == 0)
        #expect(try keychain.delete(mail.limit(.max)) == 1)
    }

    @Test("A key-value wrapper sets, reads, changes and removes an entry") func keyValueWrapper() throws {
        try keychain.add(wrapped("first"))
        #expect(try keychain.first(entry)?.value == "first")
        try keychain.update(entry) { $0.value = "second" }
        #expect(try keychain.first(entry)?.value == "second")
        try keychain.delete(entry)
        #expect(try keychain.first(entry) == nil)
    }

    @Test("Adding a password twice is refused, and an update replaces it") func insertOrReplace() throws {
        try keychain.add(wrapped("first"))
        expectFailure(.duplicateItem, "account \"token\"") { try keychain.add(wrapped("second")) }
        #expect(try keychain.all(entry).map(\.value) == ["first"])
        try keychain.update(entry) { $0.value = "second" }
        #expect(try keychain.all(entry).map(\.value) == ["second"])
    }

    @Test("Programs share an item through an access group, and see no other") func sharing() throws {
        let app = try keychain.confined(to: ["app", "team"])
        try app.add(wrapped("shared").with { $0.accessGroup = "team" })
        try app.add(login)

        let widget = try test.reopen().confined(to: ["widget", "team"])
        #expect(try widget.first(entry.accessGroup("team"))?.value == "shared")
        #expect(try widget.first(mail) == nil)
        let stranger = try test.reopen().confined(to: ["stranger"])
        #expect(try stranger.first(entry) == nil)
        expectFailure(.notPermitted, "team") { try stranger.first(entry.accessGroup("team")) }
    }

    @Test("Each of the five classes of item is stored and found by itself") func fiveClasses() throws {
        let key = try keychain.add(PrivateKey.fromOpenSSL(.p256))
        let certificate = try keychain.add(
            X509Certificate(importing: OpenSSLProgram.certificate(for: OpenSSLProgram.key(.p256))))
        try keychain.add(login)
        try keychain.add(InternetPassword(server: "example.com", account: "ann", value: "web"))

        #expect(try keychain.all(.genericPasswords).map(\.value) == ["first"])
        #expect(try keychain.all(.internetPasswords).map(\.value) == ["web"])
        #expect(try keychain.all(.certificates).map(\.derRepresentation) == [certificate.derRepresentation])
        #expect(try keychain.all(.privateKeys).map(\.publicKey) == [key.publicKey])
        #expect(try keychain.all(.identities).map(\.privateKey.publicKey) == [certificate.publicKey])
        #expect(try keychain.count(.publicKeys) + keychain.count(.secretKeys) == 0)
    }

    @Test("Storing a guarded password asks the user nothing") func guardWithPresence() throws {
        #expect(try keychain.add(guarded).accessControl == guarded.accessControl)
        #expect(test.presence.requests.isEmpty)
    }

    @Test("Each read of a guarded password asks the user, with the program's reason") func readWithConsent() throws {
        try keychain.add(guarded)
        #expect(try keychain.authenticated(with: Authentication(reason: "Log in")).first(bank)?.value == "guarded")
        #expect(try keychain.first(bank)?.value == "guarded")
        #expect(test.presence.requests.map(\.reason) == ["Log in", nil])
    }

    @Test("A cancelled or failed prompt withholds a password until the user approves") func refusal() throws {
        try keychain.add(guarded)
        test.presence.answer = .cancel
        expectFailure(.promptCancelled) { try keychain.first(bank) }
        test.presence.answer = .fail
        expectFailure(.incorrectPIN) { try keychain.first(bank) }
        test.presence.answer = .approve
        #expect(try keychain.first(bank)?.value == "guarded")
    }
}
