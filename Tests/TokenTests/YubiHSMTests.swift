import Harness
import KeyholdTesting
import Testing

struct YubiHSMTests {
    let hsm: ImitatedHSM
    var user: Workspace { hsm.user }

    init() throws { hsm = try ImitatedHSM(.yubiHSM) }

    @Test("A keychain has an HMAC key and opens again") func aKeychainHasAnHMACKeyAndOpensAgain() throws {
        try user.run(keyhold: "init", "--token", hsm.library.uri)
        #expect(try user.unlockKind() == "hmac")
        #expect(try hsm.keyObjects() == ["Secret"])
        try user.keepsAPassword()
    }

    @Test("An init whose key cannot sign leaves no key") func anInitWhoseKeyCannotSignLeavesNoKey() throws {
        hsm.faults.set(.failingKeyUses, to: 1000)
        #expect(try user.attempt(keyhold: ["init", "--token", hsm.library.uri]).status != 0)
        #expect(hsm.faults.generatedKeyCount > 0)
        #expect(try hsm.keyObjects() == [])
    }

    @Test("A keychain of version 1 opens") func aKeychainOfVersion1Opens() throws {
        try hsm.makeKeychainOfVersion1()
        try user.keepsAPassword()
    }

    @Test("A key is made, used and destroyed", arguments: ["p256", "rsa2048"]) func aKeyIsMadeUsedAndDestroyed(
        type: String
    ) throws {
        try user.run(keyhold: "init", "--token", hsm.library.uri)
        let before = try hsm.keyObjects()
        try user.run(keyhold: "key", "create", "release", "--type", type)
        try user.signsCorrectly(with: "release")
        try user.run(keyhold: "key", "delete", "release", "--yes")
        #expect(try hsm.keyObjects() == before)
    }
}
