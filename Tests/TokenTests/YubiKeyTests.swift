import Harness
import KeyholdBase
import KeyholdCrypto
import KeyholdPKCS11
import KeyholdTesting
import Testing

struct YubiKeyTests {
    let device: FaultyDevice
    let login: TokenLogin

    init() throws {
        device = try FaultyDevice()
        device.faults.imitateYubiKey()
        login = try device.logIn { $0.sessionLimit = 8 }
    }

    @Test("Keys fill the retired slots and never the attestation slot")
    func keysFillTheRetiredSlotsAndNeverTheAttestationSlot() throws {
        let keys = try (0..<20).map { _ in try login.makeKey() }
        #expect(keys.map(\.id) == (5...24).map { [$0] })
        #expect(failure { try login.makeKey() }?.code == .tokenFailed)
        #expect(failure { try login.makeKey(slot: 0x82) }?.code == .duplicateItem)
        #expect(failure { try login.makeKey(slot: 0xF9) }?.code == .notPermitted)
        #expect(failure { try login.token.onlyKey(matching: TokenURI("pkcs11:id=%19")) }?.code == .notPermitted)
        #expect(try keys.allSatisfy { try $0.signsCorrectly() })
    }

    @Test("The unlock key is RSA") func theUnlockKeyIsRSA() throws {
        let key = try login.makeUnlockKey()
        #expect(key.publicKey?.type == .rsa2048)
        #expect(try key.isVisibleWithoutLogin())
    }

    @Test("A destroyed key does not come back") func aDestroyedKeyDoesNotComeBack() throws {
        let key = try login.makeKey()
        #expect(try key.destroy { factoryManagementKey } != nil)
        device.logOut()
        #expect(failure { try key.through(device.logIn()).signsCorrectly() }?.code == .itemNotFound)
    }

    @Test("A slot is not written again unseen after a lost connection")
    func aSlotIsNotWrittenAgainUnseenAfterALostConnection() throws {
        let key = try login.makeKey()
        let earlier = device.faults.generatedKeyCount
        device.faults.set(.losesGenerationReply)
        try key.destroy { factoryManagementKey }
        #expect(device.faults.generatedKeyCount == earlier + 1)
        #expect(failure { try key.signsCorrectly() }?.code == .itemNotFound)
    }

    @Test("A wrong management key costs no PIN try", arguments: ["135791", String(repeating: "ab", count: 24)])
    func aWrongManagementKeyCostsNoPINTry(text: String) throws {
        let key = try login.makeKey()
        #expect(failure { try key.destroy { Secret(text) } }?.code == .incorrectPIN)
        #expect(device.faults.wrongPINCount == 0)
        #expect(try key.signsCorrectly())
    }

    @Test("The one secret handle gives each caller its own secret") func theOneSecretHandleGivesEachCallerItsOwnSecret()
        async throws
    {
        let key = try login.makeKey()
        #expect(try await concurrently(64) { try key.agreesWithOpenSSL() }.allSatisfy { $0 })
    }

    @Test("A PIN for each use covers signing, agreement and decryption")
    func aPINForEachUseCoversSigningAgreementAndDecryption() throws {
        let key = try login.makeKey(presence: .pin).presenting(rightPIN)
        #expect(try key.enforcesPINForEachUse(signs: true))
        for _ in 0..<2 { #expect(try key.signsCorrectly() && key.agreesWithOpenSSL()) }
        #expect(try login.makeKey(.rsa2048, presence: .pin).presenting(rightPIN).decryptsCorrectly(.oaep(.sha256)))
    }

    @Test("A signature takes one touch, and a missed touch costs no PIN try")
    func aSignatureTakesOneTouchAndAMissedTouchNoTry() throws {
        let key = try login.makeKey(presence: .touch)
        #expect(try key.signsCorrectly())
        #expect(device.faults.count(of: .touches) == 1)
        let (logins, userNotLoggedIn) = (device.faults.loginCount, 0x101)
        device.faults.set(.keyUseStatus, to: userNotLoggedIn)
        #expect(failure { try key.signsCorrectly() }?.code == .notPermitted)
        #expect(device.faults.loginCount == logins)
    }
}
