import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// What only a connected keychain does. The library's own tests cover the rest, since they run through a daemon too.
@Suite(.blocking) struct ConnectedKeychainTests {
    let test: TestKeychain
    let keychain: Keychain

    init() throws {
        test = try TestKeychain.withDaemon()
        keychain = test.keychain
    }

    @Test("Maintenance is refused, with the way to do it") func maintenance() throws {
        let calls: [() throws -> Void] = [
            { _ = try keychain.slots() }, { try keychain.backup(to: "\(test.home)/copy") },
            { try keychain.changePIN(to: .value("another")) }, { try keychain.moveStore(to: "sqlite") },
            { try keychain.adoptKey(at: "pkcs11:object=any") },
        ]
        for call in calls { expectFailure(.unsupported, "maintenance") { try call() } }
    }

    @Test("Locking and closing affect only that client") func ownLock() throws {
        try keychain.service("app").set("kept", for: "ann")
        let other = try test.reopen()
        other.lock()
        expectFailure(.keychainLocked) { try other.first(.genericPasswords) }
        expectFailure(.incorrectPIN) { try other.unlock(pin: .value("not the PIN")) }
        #expect(try keychain.first(.genericPasswords)?.value == "kept")
        try other.unlock(pin: .value(test.pin))
        #expect(try other.count(.genericPasswords) == 1)
        other.close()
        try keychain.checkHealth()
    }

    @Test("A key is a reference, which follows its record's guards and ends with it") func references() throws {
        let key = try keychain.createKey(named: "key", in: .store)
        try keychain.update(.privateKeys.named("key")) { $0.accessControl = AccessControl(requiring: .userPresence) }
        _ = try key.sign(Data())
        #expect(test.presence.requests.map { $0.summary.hasSuffix(#"wants to sign with the key "key""#) } == [true])
        try keychain.delete(.privateKeys.named("key"))
        expectFailure(.itemNotFound) { try key.sign(Data()) }
    }

    @Test("Deleting an exportable key and then adding it, as Apple's programs do, keeps the key") func deleteThenAdd()
        throws
    {
        let key = try keychain.createKey(named: "key", in: .store)
        try keychain.delete(.privateKeys.named("key"))
        try key.publicKey.verify(keychain.add(key).sign(Data()), for: Data())
    }

    @Test("Locking the daemon ends a transaction that is open") func lockDuringTransaction() throws {
        expectFailure(.keychainLocked) {
            try keychain.transaction { transaction in
                try transaction.add(GenericPassword(account: "ann", value: "lost"))
                try DaemonControl(at: DaemonAddress(path: test.daemonSocket ?? "")).lock()
                // A body that catches the error still commits nothing.
                #expect((try? transaction.first(.genericPasswords)) == nil)
            }
        }
        #expect(try Keychain.open(home: test.home, pin: .value(test.pin)).count(.genericPasswords) == 0)
    }

    @Test("A change that has committed when the lock comes is finished, and reported as done") func lockAfterCommit()
        async throws
    {
        for _ in 0..<20 { try await keychain.createKey() }
        let direct = try await Keychain.open(home: test.home, pin: .value(test.pin))
        async let deleted = keychain.deleteAll(.privateKeys)
        while try await direct.count(.privateKeys) > 0 {}
        try DaemonControl(at: DaemonAddress(path: test.daemonSocket ?? "")).lock()
        #expect(try await deleted == 20)
    }

    @Test("A key that has a reserved key's name is an ordinary key", arguments: ["keyhold-unlock", "keyhold-presence"])
    func reservedName(name: String) throws {
        try keychain.createKey(named: name)
        #expect(try keychain.delete(.privateKeys.named(name)) == 1)
    }

    @Test("A closure may make further calls, and its own error undoes only its step") func nesting() throws {
        let key = try keychain.createKey()
        try keychain.transaction { transaction in
            try transaction.add(GenericPassword(account: "ann", value: "first"))
            #expect(throws: CancellationError.self) {
                try transaction.update(.genericPasswords.account("ann")) { _ in throw CancellationError() }
            }
            try transaction.update(.genericPasswords.account("ann")) { password in
                password.value = Secret(try key.sign(Data()))
                password.label = "\(try keychain.count(.genericPasswords))"
            }
        }
        let password = try #require(try keychain.first(.genericPasswords))
        try key.publicKey.verify(password.value.revealData(), for: Data())
        #expect(password.label == "1")
    }

    @Test("A child process with the test's environment goes through the daemon") func child() throws {
        var user = try Workspace(sharing: test)
        user.environment["KEYHOLD_PIN"] = nil
        try user.run("printf kept | keyhold secret set app")
        #expect(try keychain.first(.genericPasswords)?.value == "kept")
    }
}
