import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct WrappedKeyScenarioTests {
    let message = Data("ship it".utf8)

    @Test("A wrapped key does all that a resident one does, and is found by its own location") func uses() throws {
        try withTestKeychain { keychain in
            try keychain.createKey(named: "resident")
            let made = try keychain.createKey(named: "slim", in: .wrapped)
            let key = try keychain.key(dataRepresentation: #require(made.dataRepresentation))
            try made.publicKey.verify(key.sign(message), for: message)
            #expect(try key.decrypt(made.publicKey.encrypt(message)) == Secret(message))
            let peer = try PrivateKey()
            #expect(try key.sharedSecret(with: peer.publicKey) == peer.sharedSecret(with: key.publicKey))
            #expect(key.location == .wrapped && key.uri == nil && !key.isAdopted)
            #expect(key.accessControl == AccessControl())
            expectFailure(.notExportable) { try key.export() }
            #expect(try keychain.all(.privateKeys.location(.wrapped)).map(\.name) == ["slim"])
            #expect(try keychain.all(.privateKeys.location(.token)).map(\.name) == ["resident"])

            try keychain.update(.privateKeys.named("slim")) { $0.label = "relabelled" }
            let next = try keychain.rotateKey(named: "slim")
            #expect(next.location == .wrapped && next.version == 2 && next.label == "relabelled")
            for version in try keychain.all(.privateKeys.location(.wrapped).includingRetired()) {
                try version.publicKey.verify(version.sign(message), for: message)
            }
            expectFailure(.notPermitted) { try keychain.delete(.privateKeys.location(.wrapped).includingRetired()) }
            #expect(try keychain.deleteAll(.privateKeys.location(.wrapped).includingRetired()) == 2)
        }
    }

    @Test("Presence is asked for at each use, and cannot be dropped") func presence() throws {
        try withAppleTestKeychain { test in
            let options = KeyOptions(accessControl: AccessControl(requiring: .userPresence))
            let key = try test.keychain.createKey(named: "guarded", in: .wrapped, options: options)
            try key.publicKey.verify(key.sign(message), for: message)
            #expect(try key.decrypt(key.publicKey.encrypt(message)) == Secret(message))
            #expect(test.presence.requests.count == 2)
            test.presence.answer = .cancel
            expectFailure(.promptCancelled) { try key.sign(message) }
            test.presence.answer = .fail
            #expect(failure { try key.sharedSecret(with: PrivateKey().publicKey) } != nil)
            test.presence.answer = .approve
            expectFailure(.unsupported) {
                try test.keychain.update(.privateKeys.named("guarded")) { $0.accessControl = AccessControl() }
            }
            #expect(try test.keychain.rotateKey(named: "guarded").accessControl == options.accessControl)
        }
    }

    @Test("An application password can be put on a wrapped key, and holds once it is unwrapped") func password() throws
    {
        try withTestKeychain { keychain in
            _ = try keychain.createKey(named: "slim", in: .wrapped).sign(message)
            let knowing = keychain.authenticated(with: Authentication(applicationPassword: "sesame"))
            try knowing.update(.privateKeys.named("slim")) { $0.accessControl.constraints = .applicationPassword }
            let key = try #require(try knowing.first(.privateKeys.named("slim")))
            try key.publicKey.verify(key.sign(message), for: message)
            expectFailure(.authenticationFailed) { try keychain.first(.privateKeys.named("slim"))?.sign(message) }
        }
    }

    @Test("More keys than a session keeps all sign, also once the token has been away") func manyKeys() throws {
        let faults = try TokenFaults()
        try withTestKeychain(faults: faults) { keychain in
            let keys = try (0..<40).map { _ in try keychain.createKey(in: .wrapped) }
            for _ in 0..<2 {
                for key in keys + keys.reversed() { try key.publicKey.verify(key.sign(message), for: message) }
                faults.unplug()
                faults.plugIn()
            }
            #expect(faults.loginCount > 1)
        }
    }
}
