internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

/// Finds what a key can do and what guards it by trying, since attributes and lists of mechanisms lie.
package struct KeyTrial {
    /// A new key may not work at once: CloudHSM refuses one until a second HSM holds it.
    private static let patienceForFirstUse: Duration = .seconds(5)
    private static let patienceOnceItWorks: Duration = .milliseconds(100)

    private var key: TokenKey
    private let family: any TokenKeyFamily

    /// No person is asked: where a use needs the PIN, it gets the one that the process logged in with.
    package init(_ key: TokenKey) throws {
        self.key = key
        self.key.credential = try key.token.acceptedCredential()
        family = try key.publicKey.type.onToken
    }

    /// Tries each of the key's uses. Where every try would need a touch, it takes `claimed` after one.
    ///
    /// - Throws: The token's error, if it failed at the key's main use without saying that it cannot do it.
    package func abilities(for uses: TokenKeyUses, claimed: TokenKeyAbilities) throws -> TokenKeyAbilities {
        guard !key.presence.needsTouch else {
            if uses.signs || family.agrees { try proveKeyIsThere() }
            return claimed
        }
        var proven: TokenKeyAbilities = []
        var firstFailure: KeychainError?
        for (ability, trial) in trials(for: uses) {
            let isFirst = proven.isEmpty && firstFailure == nil
            do {
                if try succeeds(within: isFirst ? Self.patienceForFirstUse : Self.patienceOnceItWorks, trial) {
                    proven.insert(ability)
                }
            } catch let error as KeychainError where error.mayPass {
                // Some tokens have no better way to say that they lack a lesser use.
                if isFirst { firstFailure = error }
            }
        }
        if let firstFailure { throw firstFailure.concerning("the key failed its trial") }
        return proven
    }

    /// Whether the token really refuses to use the key without a fresh PIN. Some only store the attribute.
    package func enforcesPINForEachUse(signs: Bool) throws -> Bool {
        var unattended = key
        unattended.credential = nil
        do {
            // A PIV card lets the first use after a login pass.
            for _ in 0..<2 {
                _ = try succeeds(within: Self.patienceForFirstUse, countingRefusalsAsFailure: false) {
                    guard signs else { return try unattended.decryptsCorrectly(.pkcs1) }
                    try unattended.signChallenge()
                    return true
                }
            }
            return false
        } catch let error as KeychainError where error.hasStatus(CKR_USER_NOT_LOGGED_IN) {
            return true
        }
    }

    /// Uses the key once. It throws `itemNotFound` if another key has taken its place.
    func proveKeyIsThere() throws {
        if key.canBeChallenged { return try key.signChallenge() }
        guard try key.agreesCorrectly() else { throw key.missing }
    }

    /// The key's main use comes first.
    private func trials(for uses: TokenKeyUses) -> [(TokenKeyAbilities, () throws -> Bool)] {
        let signatures = (uses.signs ? family.signatures : []).map { primitive in
            (TokenKeyAbilities(primitive), { try key.signsCorrectly(with: primitive) })
        }
        let decryptions = (uses.decrypts ? family.paddings : []).map { padding in
            (TokenKeyAbilities(padding), { try key.decryptsCorrectly(padding) })
        }
        return signatures + decryptions + (uses.agrees && family.agrees ? [(.agreement, key.agreesCorrectly)] : [])
    }

    /// An error that may pass is tried again, at least twice, and then thrown.
    private func succeeds(within patience: Duration, countingRefusalsAsFailure: Bool = true, _ trial: () throws -> Bool)
        throws -> Bool
    {
        var backOff = BackOff(from: .milliseconds(20), to: .milliseconds(500), givingUpAfter: patience)
        var tries = 0
        while true {
            do {
                return try trial()
            } catch let error as KeychainError where error.mayPass {
                tries += 1
                guard try backOff.wait() || tries < 3 else { throw error }
            } catch let error as KeychainError where error.isRefusal && countingRefusalsAsFailure {
                return false
            }
        }
    }
}

extension KeychainError {
    /// Whether the token failed without saying that it cannot do what was asked.
    fileprivate var mayPass: Bool {
        code == .itemNotFound
            || (code == .tokenFailed && !isAboutInput && !hasStatus(CKR_HOST_MEMORY, CKR_ARGUMENTS_BAD))
    }
}

extension TokenKey {
    fileprivate func decryptsCorrectly(_ padding: EncryptionPadding) throws -> Bool {
        let plaintext = try Randomness.secret(count: 16).leftPadded(to: padding == .raw ? publicKey.type.byteCount : 0)
        guard let ciphertext = try? publicKey.encrypt(plaintext, padding: padding) else { return false }
        do {
            return try decryptOrThrow(ciphertext, padding: padding) == plaintext
        } catch let rejection as RejectedCiphertext {
            // This ciphertext is known to be good.
            throw rejection.cause
        }
    }

    fileprivate func agreesCorrectly() throws -> Bool {
        var key = self
        key.isResultChecked = true
        let peer = try KeyMaterial.generate(publicKey.type)
        return try key.sharedSecret(with: peer) == peer.sharedSecret(with: publicKey)
    }
}
