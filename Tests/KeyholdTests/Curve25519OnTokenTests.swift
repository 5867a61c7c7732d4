import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

@Suite(.alsoThroughDaemon) struct Curve25519OnTokenTests {
    @Test("An X25519 key on the token shares a secret with a key in OpenSSL", arguments: [true, false])
    func agreeing(isImported: Bool) throws {
        try withTestKeychain { keychain throws in
            let key =
                try isImported ? keychain.importToToken(PrivateKey(type: .x25519)) : keychain.createKey(type: .x25519)
            let peer = try PrivateKey(type: .x25519)
            #expect(key.location == .token && key.isImported == isImported)
            #expect(try key.sharedSecret(with: peer.publicKey) == peer.sharedSecret(with: key.publicKey))
            let lowOrder = try PublicKey(rawRepresentation: Data(count: 32), family: .x25519)
            #expect(#expect(throws: KeychainError.self) { try key.sharedSecret(with: lowOrder) }?.code == .invalidInput)
        }
    }

    @Test("An X25519 key that needs presence asks for it, though it cannot sign")
    func presence() throws {
        let test = try TestKeychain()
        defer { test.remove() }
        let key = try test.keychain.createKey(
            type: .x25519, options: KeyOptions(accessControl: AccessControl(requiring: .userPresence)))
        let peer = try PrivateKey(type: .x25519)
        #expect(try key.sharedSecret(with: peer.publicKey) == peer.sharedSecret(with: key.publicKey))
        test.presence.answer = .fail
        #expect(
            #expect(throws: KeychainError.self) { try key.sharedSecret(with: peer.publicKey) }?.code == .incorrectPIN)
    }

    @Test("An Ed25519 key on the token signs messages of any length", arguments: [0, 1, 100_000])
    func signing(length: Int) throws {
        try withTestKeychain { keychain throws in
            let key = try keychain.createKey(type: .ed25519)
            try key.publicKey.verify(key.sign(Data(count: length)), for: Data(count: length))
        }
    }
}
