import Harness
import Keyhold
import KeyholdTesting
import Testing
import TokenSupport

struct UnattendedRunTests {
    @Test("Repeated runs with a wrong PIN never lock the token", arguments: [true, false])
    func repeatedRunsWithAWrongPINNeverLockTheToken(warns: Bool) throws {
        let library = try FaultyLibrary()
        let faults = try TokenFaults(stateFile: library.stateFile)
        faults.limitPINTries(to: 3, warns: warns)
        let user = try Workspace(environment: library.environment, pin: library.pin)
        try user.run(keyhold: "init", "--token", library.uri)
        var job = user
        job.environment["KEYHOLD_PIN"] = "000000"

        #expect(try (0..<6).map { _ in try job.attempt(keyhold: ["key", "list"]).status } == [5, 5, 6, 6, 6, 6])
        #expect(faults.wrongPINCount == 2)
        try user.isRefused("key", "list", with: .pinLocked, saying: "terminal")
        try user.run(keyhold: "token", "clear-failures")
        if warns {
            // The token's own flag still says that one try is left, and that one is a person's.
            try user.isRefused("key", "list", with: .pinLocked, saying: "only a person")
        } else {
            try user.keepsAPassword()
        }
        #expect(faults.wrongPINCount == (warns ? 2 : 0))
    }

    @Test("Repeated runs never lock a TPM") func repeatedRunsNeverLockATPM() throws {
        let token = try RealToken(.tpm)
        defer { withExtendedLifetime(token) {} }
        let user = try Workspace(environment: token.environment, pin: token.pin)
        try user.run(keyhold: "init", "--token", token.uri)
        var job = user
        job.environment["KEYHOLD_PIN"] = "000000"
        #expect(try (0..<5).map { _ in try job.attempt(keyhold: ["key", "list"]).status } == [5, 5, 6, 6, 6])
        try user.run(keyhold: "token", "clear-failures")
        try user.keepsAPassword()
    }

    @Test("Many callers with a wrong PIN cost one try", arguments: [true, false])
    func manyCallersWithAWrongPINCostOneTry(warns: Bool) async throws {
        let faults = try TokenFaults()
        let test = try TestKeychain(faults: faults)
        defer { test.remove() }
        await test.keychain.close()
        faults.limitPINTries(to: 3, warns: warns)
        let codes = try await concurrently(64) {
            failure { try Keychain.open(home: test.home, pin: .value(wrongPIN)) }?.code
        }
        #expect(codes.allSatisfy { $0 == .incorrectPIN })
        #expect(faults.wrongPINCount == 1)
        try await test.reopen().checkHealth()
    }
}
