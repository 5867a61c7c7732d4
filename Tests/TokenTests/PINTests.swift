import Harness
import KeyholdBase
import KeyholdPKCS11
import KeyholdTesting
import TestSupport
import Testing
import TokenSupport

struct PINTests {
    let device: FaultyDevice
    var faults: TokenFaults { device.faults }

    init() throws { device = try FaultyDevice() }

    // CKR_PIN_INCORRECT, CKR_GENERAL_ERROR and CKR_USER_TYPE_INVALID.
    @Test("Many callers with a wrong PIN cost one try", arguments: [true, false], [0xA0, 0x05, 0x103])
    func manyCallersWithAWrongPINCostOneTry(warns: Bool, status: Int) async throws {
        faults.limitPINTries(to: 3, warns: warns)
        faults.set(.wrongPINStatus, to: status)
        let codes = try await concurrently(64) { failure { try device.logIn(wrongPIN) }?.code }
        #expect(codes.allSatisfy { $0 == .incorrectPIN })
        #expect(faults.wrongPINCount == 1)
        #expect(try device.logIn().makeKey().signsCorrectly())
    }

    @Test("Unattended logins never lock the token", arguments: [true, false]) func unattendedLoginsNeverLockTheToken(
        warns: Bool
    ) throws {
        faults.limitPINTries(to: 3, warns: warns)
        let codes = (0..<5).map { attempt in failure { try device.logIn(Secret("wrong-\(attempt)")) }?.code }
        #expect(codes == [.incorrectPIN, .incorrectPIN, .pinLocked, .pinLocked, .pinLocked])
        #expect(faults.wrongPINCount == 2)
        try device.logIn(isAttended: true)
        device.logOut()
        #expect(failure { try device.logIn() } == nil)
    }

    @Test("A locked PIN is reported as such", arguments: [true, false]) func aLockedPINIsReportedAsSuch(warns: Bool) {
        faults.limitPINTries(to: 1, warns: warns)
        #expect(failure { try device.logIn(wrongPIN, isAttended: true) }?.code == .incorrectPIN)
        #expect(failure { try device.logIn(isAttended: true) }?.code == .pinLocked)
    }

    @Test("A token that takes any PIN works") func aTokenThatTakesAnyPINWorks() throws {
        faults.set(.acceptsAnyPIN)
        #expect(try device.logIn(wrongPIN).makeKey().signsCorrectly())
    }

    @Test("Each session logs in where it must") func eachSessionLogsInWhereItMust() async throws {
        faults.set(.loginPerSession)
        faults.setLatency(.milliseconds(2))
        let key = try device.logIn().makeKey()
        #expect(try await concurrently(32) { try key.signsCorrectly() }.allSatisfy { $0 })
    }

    @Test("Another token in the slot is sent no PIN", arguments: [TokenFaults.Setting.otherSerial, .otherContents])
    func anotherTokenInTheSlotIsSentNoPIN(difference: TokenFaults.Setting) throws {
        faults.set(.yubiKey)
        let key = try device.logIn().makeKey()
        device.logOut()
        let login = try device.logIn {
            $0.knownKeys = [KnownKey(id: key.id, publicKey: key.publicKey.publicBytes)]
            $0.reconnectPatience = .milliseconds(50)
        }
        let logins = faults.loginCount
        faults.unplug()
        faults.set(difference)
        faults.plugIn()
        let code = failure { try key.through(login).signsCorrectly() }?.code
        #expect(code == (difference == .otherSerial ? .tokenAbsent : .wrongToken))
        #expect(faults.loginCount == logins)
    }

    @Test("Two tokens with one label are sent no PIN") func twoTokensWithOneLabelAreSentNoPIN() {
        faults.set(.twin)
        let logins = faults.loginCount
        #expect(failure { try device.logIn() }?.code == .ambiguous)
        #expect(faults.loginCount == logins)
    }

    @Test("Processes share one PIN counter") func processesShareOnePINCounter() throws {
        let library = try FaultyLibrary()
        let shared = try TokenFaults(stateFile: library.stateFile)
        shared.limitPINTries(to: 3)
        func logIn(_ pin: String) -> Bool {
            let command = ["pkcs11-tool", "--module", library.modulePath, "--login", "--pin", "env:PIN", "-O"]
            return (try? Program.run(command, environment: library.environment.merging(["PIN": pin]) { $1 }))
                != nil
        }
        #expect(logIn(library.pin))
        for _ in 0..<3 { #expect(!logIn("000000")) }
        #expect(shared.wrongPINCount == 3)
        #expect(!logIn(library.pin))
    }
}
