import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing
import TokenSupport

struct YubiKeyKeychainTests {
    let message = Data("ship it".utf8)

    @Test("The program fills slots and never overwrites one") func theProgramFillsSlotsAndNeverOverwritesOne() throws {
        let library = try FaultyLibrary()
        let faults = try TokenFaults(stateFile: library.stateFile)
        faults.imitateYubiKey()
        var user = try Workspace(environment: library.environment, pin: library.pin)
        try user.isRefused("init", "--token", library.uri, with: .missingPIN, saying: "management key")
        let pinFile = try user.write(library.pin, to: "pin")
        try user.isRefused(
            "init", "--token", library.uri, "--so-pin-file", pinFile, with: .incorrectPIN, saying: "not its PIN")
        user.environment["CREDENTIALS_DIRECTORY"] = user.directory.path
        try user.write(try #require(factoryManagementKey.revealString()), to: "keyhold-so-pin")
        try user.run(keyhold: "init", "--token", library.uri)
        #expect(try user.unlockKind() == "rsa")
        try user.keepsAPassword()

        try user.run(keyhold: "key", "create", "release", "--piv-slot", "9c", "--touch")
        try user.run(keyhold: "key", "create", "spare")
        let keys = try user.tokenKeys().sorted { $0.id < $1.id }
        #expect(keys.map(\.id) == ["02", "05", "06", "19"])
        let touches = faults.touchCount
        try user.signsCorrectly(with: "release")
        #expect(faults.touchCount == touches + 1)

        try user.isRefused("key", "create", "other", "--piv-slot", "9c", with: .duplicateItem, saying: "holds a key")
        try user.isRefused("key", "create", "other", "--piv-slot", "82", with: .duplicateItem, saying: "holds a key")
        try user.isRefused("key", "create", "other", "--piv-slot", "f9", with: .notPermitted, saying: "f9")
        try user.isRefused("key", "adopt", "factory", "pkcs11:id=%19", with: .notPermitted, saying: "reserved")
        try user.isRefused("key", "adopt", "unlock", "pkcs11:id=%05", with: .notPermitted, saying: "reserved")
        #expect(try user.tokenKeys().sorted { $0.id < $1.id } == keys)

        try user.run(keyhold: "key", "delete", "release", "--yes")
        #expect(try !user.tokenKeys().contains(keys[0]))
        try user.run(keyhold: "key", "create", "successor", "--piv-slot", "9c")
        try user.signsCorrectly(with: "successor")
        #expect(try user.tokenKeys().contains(keys[3]))
        #expect(faults.wrongPINCount == 0)
    }

    @Test("Each use takes what the policies demand", arguments: [true, false], [true, false])
    func eachUseTakesWhatThePoliciesDemand(pin: Bool, touch: Bool) throws {
        let faults = try TokenFaults.yubiKey()
        let test = try TestKeychain(faults: faults)
        defer { test.remove() }
        var options = KeyOptions(accessControl: AccessControl(requiring: pin ? .devicePasscode : []))
        options.requiresTouch = touch
        let key = try test.keychain.createKey(options: options)
        let (touches, prompts) = (faults.touchCount, test.presence.requests.count)
        for _ in 0..<2 { try key.publicKey.verify(key.sign(message), for: message) }
        #expect(faults.touchCount - touches == (touch ? 2 : 0))
        #expect(test.presence.requests.dropFirst(prompts).count(where: \.needsPIN) == (pin ? 2 : 0))
        #expect(try key.decrypt(key.publicKey.encrypt(message)) == Secret(message))
    }

    @Test("A wrong management key deletes nothing") func aWrongManagementKeyDeletesNothing() throws {
        let faults = try TokenFaults.yubiKey()
        let test = try TestKeychain(faults: faults)
        defer { test.remove() }
        try test.keychain.createKey(named: "release")
        var options = Keychain.Options()
        options.managementKey = .value(Secret(String(repeating: "ab", count: 24)))
        let keychain = try test.reopen(options: options)
        #expect(failure { try keychain.delete(.privateKeys.named("release")) }?.code == .incorrectPIN)
        let key = try #require(try keychain.first(.privateKeys.named("release")))
        try key.publicKey.verify(key.sign(message), for: message)
        #expect(faults.wrongPINCount == 0)
    }

    @Test("A key that could be read is overwritten and its slot used again")
    func aKeyThatCouldBeReadIsOverwrittenAndItsSlotUsedAgain() throws {
        let faults = try TokenFaults.yubiKey()
        try withTestKeychain(faults: faults) { keychain throws in
            var options = KeyOptions()
            options.pivSlot = 0x9A
            let made = faults.generatedKeyCount
            faults.set(.extractableByDefault)
            #expect(failure { try keychain.createKey(options: options) }?.reason.contains("could leave") == true)
            #expect(faults.generatedKeyCount == made + 2)
            #expect(try keychain.count(.privateKeys) == 0)
            faults.set(.extractableByDefault, to: 0)
            #expect(try keychain.createKey(options: options).uri?.contains("id=%01") == true)
        }
    }

    @Test("One set of faults serves only one keychain") func faultsServeOneKeychain() throws {
        let faults = try TokenFaults()
        try withTestKeychain(faults: faults) { _ in
            #expect(failure { try TestKeychain(faults: faults) }?.code == .invalidInput)
        }
    }
}
