import Foundation
import Harness
import Keyhold
import KeyholdTesting
import Testing

/// An error that passes says nothing about what a new key can do.
struct PassingErrorTests {
    let message = Data("ship it".utf8)

    // CKR_FUNCTION_FAILED and CKR_GENERAL_ERROR.
    @Test(
        "One error at any step of the trial costs the key nothing", arguments: [KeyType.p256, .rsa2048], [0x06, 0x05])
    func oneErrorAtAnyStepOfTheTrialCostsTheKeyNothing(type: KeyType, status: Int) throws {
        let faults = try TokenFaults()
        faults.set(.passingStatus, to: status)
        try withTestKeychain(faults: faults) { keychain throws in
            let usesBefore = faults.keyUseCount
            let untroubled = try keychain.createKey(type: type)
            let steps = faults.keyUseCount - usesBefore
            try #require(steps > 0)
            for step in 0..<steps {
                faults.set(.keyUsesBeforeFailure, to: step)
                faults.set(.failingKeyUses, to: 1)
                try expectAWholeKeyOrNone(like: untroubled, in: keychain, faults, "step \(step)")
                #expect(faults.value(of: .keyUsesBeforeFailure) == 0)
            }
        }
    }

    // CloudHSM refuses a new key until two HSMs hold it.
    @Test("A key that is unusable at first is not kept as useless", arguments: [2, 5, 1000])
    func aKeyThatIsUnusableAtFirstIsNotKeptAsUseless(failures: Int) throws {
        let faults = try TokenFaults()
        try withTestKeychain(faults: faults) { keychain throws in
            let untroubled = try keychain.createKey()
            faults.set(.failingKeyUses, to: failures)
            try expectAWholeKeyOrNone(like: untroubled, in: keychain, faults, "\(failures) failures")
        }
    }

    private func expectAWholeKeyOrNone(
        like model: PrivateKey, in keychain: Keychain, _ faults: TokenFaults, _ comment: Comment
    ) throws {
        let count = try keychain.count(.privateKeys)
        let made = try? keychain.createKey(type: model.publicKey.type)
        faults.set(.failingKeyUses, to: 0)
        #expect(try keychain.count(.privateKeys) == count + (made == nil ? 0 : 1), comment)
        guard let made else { return }
        #expect(failure { try made.publicKey.verify(made.sign(message), for: message) } == nil, comment)
        #expect(abilities(of: made) == abilities(of: model), comment)
    }

    private func abilities(of key: PrivateKey) -> [Bool] {
        KeyAlgorithm.allCases.flatMap { algorithm in
            [.sign, .decrypt, .keyAgreement].map { key.supports($0, algorithm) }
        }
    }
}
