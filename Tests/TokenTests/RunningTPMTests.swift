import Foundation
import Harness
import Keyhold
import TestSupport
import Testing
import TokenSupport

// Nested, because these tests use the process's one TPM, and so must take turns with its other users.
extension RealModuleTests {
    /// The TPM's module lists its objects once, yet this process must follow what another one does to the keys.
    final class RunningTPMTests {
        private let message = Data("ship it".utf8)
        private let other: Workspace
        private let keychain: Keychain

        init() throws {
            let token = try RealToken.shared(.tpm)
            other = try Workspace(environment: token.environment, pin: token.pin)
            keychain = try Keychain.create(
                home: other.home, setup: Keychain.Setup(token: token.uri), pin: .value(Secret(token.pin)))
        }

        deinit { keychain.close() }

        private func key(_ name: String) throws -> PrivateKey {
            try #require(try keychain.first(.privateKeys.named(name)))
        }

        @Test("A key that another process made or rotated signs") func aKeyThatAnotherProcessMadeOrRotatedSigns() throws
        {
            try other.run(keyhold: "key", "create", "rotated")
            let first = try key("rotated")
            try first.publicKey.verify(first.sign(message), for: message)
            try other.run(keyhold: "key", "rotate", "rotated")
            let second = try key("rotated")
            #expect(second.publicKey != first.publicKey)
            try second.publicKey.verify(second.sign(message), for: message)
        }

        @Test("Deleting a key that another process made destroys it")
        func deletingAKeyThatAnotherProcessMadeDestroysIt() throws {
            try other.run(keyhold: "key", "create", "doomed")
            #expect(try other.tokenKeys().contains { $0.label == "doomed" })
            #expect(try keychain.delete(.privateKeys.named("doomed")) == 1)
            #expect(try !other.tokenKeys().contains { $0.label == "doomed" })
        }

        @Test("A key that another process deleted signs no more") func aKeyThatAnotherProcessDeletedSignsNoMore() throws
        {
            let key = try keychain.createKey(named: "gone")
            try key.publicKey.verify(key.sign(message), for: message)
            try other.run(keyhold: "key", "delete", "gone", "--yes")
            #expect(failure { try key.sign(message) }?.code == .itemNotFound)
        }
    }
}
