import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct RotationGuardTests {
    @Test("Rotating a key takes its application password", arguments: [KeyLocation.token, .store])
    func needsPassword(location: KeyLocation) throws {
        try withTestKeychain { keychain in
            let owner = keychain.authenticated(with: Authentication(applicationPassword: "right"))
            let stranger = keychain.authenticated(with: Authentication(applicationPassword: "wrong"))
            let options = KeyOptions(accessControl: AccessControl(requiring: .applicationPassword))
            try owner.createKey(named: "release", in: location, options: options)
            expectFailure(.authenticationFailed) { try stranger.rotateKey(named: "release") }
            #expect(try owner.rotateKey(named: "release").version == 2)
        }
    }
}
