import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// Signatures after a key's first take a shorter path, which must keep every rule of the ordinary one.
@Suite(.alsoThroughDaemon) struct RepeatedSigningTests {
    @Test("Later signatures verify, and stop at a lock, a deletion or a close", arguments: KeyType.curves)
    func laterSignatures(type: KeyType) throws {
        let test = try TestKeychain()
        let (key, other) = (
            try test.keychain.createKey(named: "a", type: type), try test.keychain.createKey(type: type)
        )
        for message in (0..<40).map({ Data(repeating: 7, count: $0) }) {
            for signer in [key, other] { try signer.publicKey.verify(signer.sign(message), for: message) }
        }
        let digest = Data(repeating: 9, count: min(type.bits / 8, 64))
        try key.publicKey.verify(key.sign(digest: digest), forDigest: digest)
        expectFailure(.invalidInput) { try key.sign(digest: digest.dropLast()) }

        test.keychain.lock()
        expectFailure(.keychainLocked) { try key.sign(digest) }
        try test.keychain.unlock(pin: .value(test.pin))
        try test.keychain.delete(.privateKeys.named("a"))
        try test.keychain.createKey(named: "a", type: type)
        expectFailure(.itemNotFound) { try key.sign(digest) }
        let stillOpen = try test.reopen()
        _ = try other.sign(digest)
        test.keychain.close()
        expectFailure(.keychainClosed) { try other.sign(digest) }
        stillOpen.close()
    }
}
