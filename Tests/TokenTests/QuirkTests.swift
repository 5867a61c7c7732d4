import Harness
import KeyholdBase
import KeyholdCrypto
import KeyholdPKCS11
import KeyholdTesting
import Testing

struct QuirkTests {
    let device: FaultyDevice
    var faults: TokenFaults { device.faults }

    init() throws { device = try FaultyDevice() }

    @Test("The faulty module knows every setting and counter") func theModuleKnowsEverySettingAndCounter() {
        #expect(TokenFaults.Setting.allCases.allSatisfy { faults.value(of: $0) == 0 })
        #expect(TokenFaults.Counter.allCases.allSatisfy { faults.count(of: $0) >= 0 })
    }

    @Test(
        "A key is made, used and destroyed despite a token's quirk",
        arguments: [
            TokenFaults.Setting.barePoints, .shortSignatures, .zeroPadding, .missingAttributes, .strictTemplates,
            .extractableByDefault, .rewritesIDs,
        ])
    func aKeyLivesItsLifeDespite(quirk: TokenFaults.Setting) throws {
        faults.set(quirk)
        let login = try device.logIn()
        #expect(login.token.info.model == "Faulty token")
        #expect(try login.makeUnlockKey().signature(of: [1]).count == 32)
        // One P-521 signature in four has a leading zero in both halves.
        let key = try login.makeKey(.p521)
        #expect(try (0..<40).allSatisfy { _ in try key.signsCorrectly() })
        #expect(try login.token.key(withID: key.id)?.isExtractable == false)
        try key.destroy { factoryManagementKey }
        #expect(try login.token.keys().isEmpty)
    }

    @Test("A key that could be read is not kept") func aKeyThatCouldBeReadIsNotKept() throws {
        let extractable = 0x162
        faults.set(.refusedAttribute, to: extractable)
        faults.set(.extractableByDefault)
        let login = try device.logIn()
        #expect(failure { try login.makeKey() }?.code == .unsupported)
        #expect(try login.token.keys().isEmpty)
    }

    @Test("A full token and a vendor code are explained") func aFullTokenAndAVendorCodeAreExplained() throws {
        let login = try device.logIn()
        let key = try login.makeKey()
        faults.set(.full)
        #expect(failure { try login.makeKey() }?.reason.contains("full") == true)
        faults.set(.keyUseStatus, to: 0x8000_0042)
        #expect(failure { try key.signsCorrectly() }?.reason.contains("0x80000042") == true)
    }

    @Test("Every derived secret is destroyed") func everyDerivedSecretIsDestroyed() throws {
        let key = try device.logIn().makeKey()
        #expect(try (0..<300).allSatisfy { _ in try key.agreesWithOpenSSL() })
        #expect(faults.count(of: .derivedObjects) == 0)
    }

    @Test(
        "Whether a key can agree on secrets is found by trial",
        arguments: [TokenFaults.Setting.unlistedECDH, .absentECDH, .unreadableECDH])
    func agreementIsFoundByTrial(quirk: TokenFaults.Setting) throws {
        faults.set(quirk)
        let key = try device.logIn().makeKey()
        let abilities = try key.provenAbilities(uses: .all, claimed: [])
        #expect(abilities.canSign)
        #expect(abilities.contains(.agreement) == (quirk == .unlistedECDH))
        #expect(failure { try key.agreesWithOpenSSL() }?.code == (quirk == .unlistedECDH ? nil : .unsupported))
        #expect(faults.count(of: .derivedObjects) == 0)
    }
}
