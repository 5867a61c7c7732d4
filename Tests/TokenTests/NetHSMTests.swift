import Harness
import Keyhold
import KeyholdTesting
import Testing

struct NetHSMTests {
    let hsm: ImitatedHSM
    var user: Workspace { hsm.user }
    var faults: TokenFaults { hsm.faults }
    let creation: [String]

    init() throws {
        hsm = try ImitatedHSM(.netHSM, .configuredAdministrator)
        creation = ["init", "--token", hsm.library.uri]
    }

    @Test("A keychain opens for an operator who sees no serial number")
    func aKeychainOpensForAnOperatorWhoSeesNoSerialNumber() throws {
        try user.run(keyhold: "init", "--token", hsm.library.uri)
        #expect(try hsm.keyObjects() == ["Private", "Public"])
        try user.run(keyhold: "key", "create", "release")
        faults.set(.configuredAdministrator, to: 0)
        try user.keepsAPassword()
        try user.signsCorrectly(with: "release")
    }

    @Test("A keychain of version 1 opens whoever is configured", arguments: [0, 1], [0, 1])
    func aKeychainOfVersion1OpensWhoeverIsConfigured(then: Int, now: Int) throws {
        faults.set(.configuredAdministrator, to: then)
        try hsm.makeKeychainOfVersion1()
        faults.set(.configuredAdministrator, to: now)
        try user.keepsAPassword()
    }

    @Test("A key is deleted though its public half goes by itself") func aKeyIsDeletedThoughItsPublicHalfGoesByItself()
        throws
    {
        try user.run(keyhold: "init", "--token", hsm.library.uri)
        let before = try hsm.keyObjects()
        try user.run(keyhold: "key", "create", "release")
        try user.run(keyhold: "key", "delete", "release", "--yes")
        #expect(try hsm.keyObjects() == before)
        #expect(try !user.run(keyhold: "key", "list").contains("release"))
    }

    @Test("Network errors at login are not held against the PIN") func networkErrorsAtLoginAreNotHeldAgainstThePIN()
        throws
    {
        try user.run(keyhold: "init", "--token", hsm.library.uri)
        faults.set(.failingLogins, to: 1000)
        for _ in 0..<3 { try failsWithoutAskingForATouch(["secret", "list"]) }
        faults.set(.failingLogins, to: 0)
        try user.keepsAPassword()
    }

    @Test("A running process logs in once the network is back") func aRunningProcessLogsInOnceTheNetworkIsBack() throws
    {
        let faults = try TokenFaults()
        let test = try TestKeychain(closedOn: .netHSM, faults: faults)
        defer { test.remove() }
        faults.set(.failingLogins, to: 1000)
        #expect(failure { try test.reopen() } != nil)
        faults.set(.failingLogins, to: 0)
        #expect(failure { try test.reopen().close() } == nil)
    }

    @Test("An init whose key cannot sign leaves no key") func anInitWhoseKeyCannotSignLeavesNoKey() throws {
        faults.set(.failingKeyUses, to: 1000)
        try failsWithoutAskingForATouch(creation)
        #expect(faults.generatedKeyCount > 0)
        #expect(try hsm.keyObjects() == [])
    }

    @Test("What needs an administrator fails cleanly without one") func whatNeedsAnAdministratorFailsCleanlyWithoutOne()
        throws
    {
        faults.set(.configuredAdministrator, to: 0)
        try failsWithoutAskingForATouch(creation)
        #expect(try hsm.keyObjects() == [])

        faults.set(.configuredAdministrator)
        try user.run(keyhold: "init", "--token", hsm.library.uri)
        try user.run(keyhold: "key", "create", "release")
        faults.set(.configuredAdministrator, to: 0)
        try failsWithoutAskingForATouch(["key", "create", "spare"])
        try user.signsCorrectly(with: "release")
        try failsWithoutAskingForATouch(["key", "delete", "release", "--yes"])
    }

    private func failsWithoutAskingForATouch(_ arguments: [String], at: SourceLocation = #_sourceLocation) throws {
        let program = try user.attempt(keyhold: arguments)
        #expect(program.status != 0, "\(arguments)", sourceLocation: at)
        #expect(!program.errors.contains("touch"), "\(arguments): \(program.errors)", sourceLocation: at)
    }
}
