import Harness
import KeyholdBase
import KeyholdPKCS11
import KeyholdTesting
import Testing

struct RecoveryTests {
    let device: FaultyDevice
    var faults: TokenFaults { device.faults }

    init() throws { device = try FaultyDevice() }

    // Removed, device error, not present, session invalid, session closed and not initialized.
    @Test("Removal at any call is survived", arguments: [0x32, 0x30, 0xE0, 0xB3, 0xB0, 0x190])
    func removalAtAnyCallIsSurvived(status: Int) throws {
        let key = try device.logIn().makeKey()
        faults.set(.removalStatus, to: status)
        for call in 1...24 {
            // Starting from a lost connection puts the calls of a reconnection in the line of fire too.
            faults.unplug()
            faults.plugIn()
            faults.set(.removalCountdown, to: call)
            #expect(try key.signsCorrectly(), "call \(call)")
        }
        #expect(faults.wrongPINCount == 0)
    }

    @Test("A removed token is absent until it returns") func aRemovedTokenIsAbsentUntilItReturns() throws {
        let key = try device.logIn { $0.reconnectPatience = .milliseconds(50) }.makeKey()
        faults.unplug()
        #expect(failure { try key.signsCorrectly() }?.code == .tokenAbsent)
        #expect(failure { try key.token.keys() }?.code == .tokenAbsent)
        faults.plugIn()
        try waitUntil { (try? key.signsCorrectly()) == true }
    }

    @Test("Voided handles are found again", arguments: [TokenFaults.Setting.handleChanges, .finalizedByAnother])
    func voidedHandlesAreFoundAgain(cause: TokenFaults.Setting) throws {
        let key = try device.logIn().makeKey()
        #expect(try key.signsCorrectly())
        faults.set(cause)
        #expect(try key.signsCorrectly())
    }

    @Test("A module that another library started is not finalized")
    func aModuleThatAnotherLibraryStartedIsNotFinalized() throws {
        faults.set(.alreadyInitialized)
        let key = try device.logIn { $0.reconnectPatience = .milliseconds(50) }.makeKey()
        let finalizations = faults.count(of: .finalizations)
        faults.unplug()
        #expect(failure { try key.signsCorrectly() }?.code == .tokenAbsent)
        #expect(faults.count(of: .finalizations) == finalizations)
    }

    @Test("A call that hangs ends at its deadline and costs no try") func aCallThatHangsEndsAtItsDeadlineAndCostsNoTry()
        async throws
    {
        let key = try device.logIn().makeKey()
        let logins = faults.loginCount
        faults.hang()
        let error = await #expect(throws: KeychainError.self) {
            try await key.token.workers.run(.abandon, timeout: .milliseconds(100)) { try key.signsCorrectly() }
        }
        #expect(error?.code == .timedOut)
        #expect(try key.token.keys().count == 1)
        faults.resume()
        #expect(try key.signsCorrectly())
        #expect(faults.loginCount == logins)
    }

    @Test("A lost reply makes no second key") func aLostReplyMakesNoSecondKey() throws {
        let login = try device.logIn()
        faults.set(.losesGenerationReply)
        #expect(try login.makeKey().signsCorrectly())
        #expect(faults.generatedKeyCount == 1)
    }

    @Test("Callers queue for the sessions that there are", arguments: [1, 3])
    func callersQueueForTheSessionsThatThereAre(limit: Int) async throws {
        faults.limitSessions(to: limit)
        faults.set(.refusesReadOnlySessions)
        faults.setLatency(.milliseconds(1))
        let key = try device.logIn().makeKey()
        #expect(try await concurrently(48) { try key.signsCorrectly() }.allSatisfy { $0 })
        device.logOut()
        #expect(faults.openSessionCount == 0)
    }

    @Test("A write-protected token signs but makes no key") func aWriteProtectedTokenSignsButMakesNoKey() throws {
        let key = try device.logIn().makeKey()
        device.logOut()
        faults.set(.writeProtected)
        let login = try device.logIn()
        #expect(try key.through(login).signsCorrectly())
        #expect(failure { try login.makeKey() }?.code == .readOnly)
    }
}
