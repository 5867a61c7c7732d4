import Foundation
import Harness
import Keyhold
import KeyholdPKCS11
import KeyholdTesting
import Testing

/// A private SoftHSM is started afresh after many key agreements, since it keeps a little memory for each.
@Suite(.blocking) struct RenewalTests {
    let faults: TokenFaults
    let test: TestKeychain
    let key: PrivateKey
    let reconnections = Monitor(0)

    init() throws {
        var options = Keychain.Options()
        options.observer = { [reconnections] event in
            if event.operation == .reconnectToken { reconnections.withLock { $0 += 1 } }
        }
        faults = try TokenFaults()
        test = try TestKeychain(faults: faults, options: options)
        key = try test.keychain.createKey()
    }

    /// Four threads agree and sign, until they have passed the limit together.
    private func workPastTheLimit() async throws {
        let peer = try await PrivateKey(type: .p256)
        let expected = try await peer.sharedSecret(with: key.publicKey)
        let wrongResults = try await concurrently(4) { [key] in
            try (0..<SoftHSMRenewal.objectLimit / 4 + 20).count { step in
                if step.isMultiple(of: 8) { try key.publicKey.verify(key.sign(Data([1])), for: Data([1])) }
                return try key.sharedSecret(with: peer.publicKey) != expected
            }
        }
        #expect(wrongResults == [0, 0, 0, 0])
    }

    @Test("Calls that are under way notice nothing of a renewal") func renewsUnnoticed() async throws {
        defer { test.remove() }
        let (logins, stops) = (faults.loginCount, faults.count(of: .finalizations))
        try await workPastTheLimit()
        #expect(faults.loginCount == logins + 1 && faults.count(of: .finalizations) == stops + 1)
        #expect(reconnections.withLock { $0 } == 0)
    }

    @Test("A PIN that changed between the module's start and the login is noticed too")
    func noticesPINChangeBeforeLogin() throws {
        defer { test.remove() }
        let user = try Workspace(environment: [:], pin: Workspace.pin)
        try user.run("keyhold init --recovery-file code; echo 'a newer, longer PIN' > new")
        let address = TokenAddress.privateSoftHSM(PrivateSoftHSM(directory: "\(user.home)/softhsm"))
        let login = try TokenLogin(address, policy: TokenPolicy()) { _ in
            try user.run("keyhold token change-pin --new-pin-file new")
            return Credential(pin: Secret(Workspace.pin), isAttended: false)
        }
        defer { login.close() }
        let (key, peer) = (try login.makeKey(), try KeyMaterial.generate(.p256))
        for _ in 0...SoftHSMRenewal.objectLimit { _ = try key.sharedSecret(with: peer) }
        #expect(try key.signsCorrectly())
    }

    @Test("A process whose PIN another has changed keeps its login") func keepsLoginAfterPINChange() async throws {
        defer { test.remove() }
        try Workspace(sharing: test).run(
            "echo 'a newer, longer PIN' > new; keyhold token change-pin --new-pin-file new")
        let logins = faults.loginCount
        try await workPastTheLimit()
        #expect(faults.loginCount == logins && faults.wrongPINCount == 0)
    }
}
