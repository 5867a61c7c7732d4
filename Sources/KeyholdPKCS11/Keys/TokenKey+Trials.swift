internal import CPKCS11
import KeyholdBase
import KeyholdCrypto

// Attributes and lists of mechanisms lie, so what a key can do and what guards it are found by trying.
extension TokenKey {
    /// Tries each of the key's uses. Where every try would need a touch, it takes `claimed` after one signature.
    package func provenAbilities(uses: TokenKeyUses, claimed: TokenKeyAbilities) throws -> TokenKeyAbilities {
        var key = self
        key.credential = try token.acceptedCredential()
        guard !presence.needsTouch else {
            if uses.signs { try key.signChallenge() }
            return claimed
        }
        var proven: TokenKeyAbilities = []
        let type = publicKey.type
        for primitive in TokenKeyAbilities.signatures(for: type) where uses.signs {
            let input = try challenge(for: primitive)
            if try succeeds({ try publicKey.isValid(key.sign(input, with: primitive), for: input, with: primitive) }) {
                proven.insert(TokenKeyAbilities(primitive))
            }
        }
        for padding in TokenKeyAbilities.paddings(for: type) where uses.decrypts {
            let plaintext = try Randomness.secret(count: 16).leftPadded(to: padding == .raw ? type.byteCount : 0)
            guard let ciphertext = try? publicKey.encrypt(plaintext, padding: padding) else { continue }
            if try succeeds({ try key.decrypt(ciphertext, padding: padding) == plaintext }) {
                proven.insert(TokenKeyAbilities(padding))
            }
        }
        if uses.agrees, type.family == .ellipticCurve {
            let peer = try KeyMaterial.generate(type)
            if try succeeds({ try key.sharedSecret(with: peer) == peer.sharedSecret(with: publicKey) }) {
                proven.insert(.agreement)
            }
        }
        return proven
    }

    /// Whether the token really refuses to use the key without a fresh PIN. Some only store the attribute.
    package func enforcesPINForEachUse(signs: Bool) throws -> Bool {
        var key = self
        key.credential = nil
        do {
            // A PIV card lets the first use after a login pass.
            for _ in 0..<2 {
                if signs {
                    try key.signChallenge()
                } else {
                    _ = try key.decrypt(
                        publicKey.encrypt(Randomness.secret(count: 16), padding: .pkcs1), padding: .pkcs1)
                }
            }
            return false
        } catch let error as KeychainError where error.hasStatus(CKR_USER_NOT_LOGGED_IN) {
            return true
        }
    }

    /// Signs something random and checks the result, which proves that the key is there and its guards were passed.
    package func signChallenge() throws {
        let primitive: SignaturePrimitive = publicKey.type.family == .rsa ? .rsaPKCS1 : .ecdsa
        let input = try challenge(for: primitive)
        guard try !publicKey.isValid(sign(input, with: primitive), for: input, with: primitive) else { return }
        throw KeychainError(
            .tokenFailed, "the token made a wrong signature", nextStep: "check the token with the vendor's tool")
    }

    func challenge(for primitive: SignaturePrimitive) throws -> Bytes {
        switch primitive {
        case .rsaPKCS1: try HashAlgorithm.sha256.digestInfoPrefix + Randomness.bytes(count: 32)
        case .rsaPSS(let hash): try Randomness.bytes(count: hash.digestSize)
        case .rsaRaw: try [0] + Randomness.bytes(count: publicKey.type.byteCount - 1)
        case .ecdsa, .ed25519: try Randomness.bytes(count: 32)
        }
    }

    private func succeeds(_ trial: () throws -> Bool) throws -> Bool {
        do {
            return try trial()
        } catch let error as KeychainError where error.isRefusal || error.code == .itemNotFound {
            return false
        }
    }
}
