import CPKCS11
import Harness
import KeyholdBase
import KeyholdCrypto
import Testing
import TokenSupport

@testable import KeyholdPKCS11

extension RealModuleTests {
    @Test("A token that does not pass the trial gets no wrapping key", arguments: [Kind.nss, .tpm])
    func aLaxTokenIsRefused(kind: Kind) throws {
        let login = try TokenLogin(.shared(kind))
        defer { login.close() }
        let error = try #require(failure { try WrappingKey.make(on: login.token, demandingPIN: false) })
        #expect(error.code == .unsupported && error.nextStep.contains("stays on the token"))
        #expect(try WrappingKey.identifiers(on: login.token).isEmpty)
    }

    @Test("The trial tells a wrapping key without a template from one with it") func theTrialNeedsTheTemplate() throws {
        let login = try TokenLogin(.shared(.softHSM))
        defer { login.close() }
        try login.token.withSession { session, _ in
            let plain = Template.transient.with(CKA_VALUE_LEN, number: 32).with(CKA_SENSITIVE, true)
                .with(CKA_WRAP, true).with(CKA_UNWRAP, true)
            let key = try session.generateKey(
                CKM_AES_KEY_GEN, WrappingTrial.forbiddenToWrappingKey.reduce(plain) { $0.with($1, false) })
            defer { try? session.destroy(key) }
            let trial = WrappingTrial(session: session, demandsPIN: false)
            #expect(try trial.flaw(of: key)?.contains("ignores the unwrap template") == true)
            #expect(try trial.flawOfToken() == nil)
        }
    }

    @Test("A session keeps a bounded number of unwrapped keys, which no listing shows and a logout only delays")
    func unwrappedKeysAreBounded() throws {
        let login = try TokenLogin(.shared(.softHSM))
        defer { login.close() }
        let token = login.token
        let wrappingKey = try WrappingKey.make(on: token, demandingPIN: false)
        let keys = try (0..<UnwrappedKeys.limit + 8).map { _ in
            let (publicKey, bytes) = try wrappingKey.generateKey(.p256)
            var key = TokenKey(token: token, id: [], publicKey: publicKey, presence: .none)
            key.wrapped = WrappedForm(wrappingKeyID: wrappingKey.id, bytes: bytes)
            return key
        }
        for key in keys { try key.signChallenge() }
        #expect(try token.withSession { session, _ in try session.search(.transient).count } == UnwrappedKeys.limit)
        #expect(try !token.keys().contains { $0.id == Template.transientID })
        try token.withSession { session, _ in try session.logOut() }
        for key in keys.reversed() { try key.signChallenge() }
    }
}
