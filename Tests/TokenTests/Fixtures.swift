import KeyholdBase
import KeyholdCrypto
import KeyholdPKCS11
import KeyholdTesting
import Testing
import TokenSupport

let rightPIN: Secret = "246810"
let wrongPIN: Secret = "135791"
let factoryManagementKey = TokenFaults.yubiKeyManagementKey

extension TokenLogin {
    convenience init(_ address: TokenAddress, pin: Secret, isAttended: Bool = false, policy: TokenPolicy = .init())
        throws
    {
        try self.init(address, policy: policy) { _ in Credential(pin: pin, isAttended: isAttended) }
    }

    convenience init(_ real: RealToken, policy: TokenPolicy = .init()) throws {
        try self.init(.uri(TokenURI(real.uri)), pin: Secret(real.pin), policy: policy)
    }

    func makeKey(_ type: KeyType = .p256, presence: TokenPresence = .none, slot: UInt8? = nil) throws -> TokenKey {
        var request = KeyPairRequest(type: type, label: "test key", uses: .all) { factoryManagementKey }
        request.presence = presence
        request.pivSlot = slot
        let made = try token.create(request, id: token.uniqueID(for: request))
        return TokenKey(token: token, id: made.id, publicKey: try #require(made.publicKey), presence: made.presence)
    }

    func makeUnlockKey() throws -> UnlockKey { try UnlockKey.create(on: token, pivSlot: nil) { factoryManagementKey } }
}

extension TokenKey {
    /// Signs something random, and has OpenSSL check the result.
    func signsCorrectly() throws -> Bool {
        let digest = try Randomness.bytes(count: 32)
        let isRSA = publicKey.type.family == .rsa
        let input = isRSA ? HashAlgorithm.sha256.digestInfoPrefix + digest : digest
        let primitive: SignaturePrimitive = isRSA ? .rsaPKCS1 : .ecdsa
        return try publicKey.isValid(sign(input, with: primitive), for: input, with: primitive)
    }

    func agreesWithOpenSSL() throws -> Bool {
        let peer = try KeyMaterial.generate(publicKey.type)
        return try sharedSecret(with: peer) == peer.sharedSecret(with: publicKey)
    }

    func decryptsCorrectly(_ padding: EncryptionPadding) throws -> Bool {
        try decrypt(publicKey.encrypt("attack at dawn", padding: padding), padding: padding) == "attack at dawn"
    }

    func provenAbilities(uses: TokenKeyUses, claimed: TokenKeyAbilities) throws -> TokenKeyAbilities {
        try KeyTrial(self).abilities(for: uses, claimed: claimed)
    }

    func enforcesPINForEachUse(signs: Bool) throws -> Bool { try KeyTrial(self).enforcesPINForEachUse(signs: signs) }

    func through(_ login: TokenLogin) -> TokenKey {
        TokenKey(token: login.token, id: id, publicKey: publicKey, presence: presence)
    }

    func presenting(_ pin: Secret) -> TokenKey {
        var key = self
        key.credential = Credential(pin: pin, isAttended: true)
        return key
    }
}

/// Runs `body` on `count` threads at once.
func concurrently<Value: Sendable>(
    _ count: Int, on workers: WorkerPool = .general, _ body: @escaping @Sendable () throws -> Value
) async throws -> [Value] {
    try await withThrowingTaskGroup(of: Value.self) { group in
        for _ in 0..<count { group.addTask { try await workers.run(.awaitOutcome, body) } }
        return try await group.reduce(into: []) { $0.append($1) }
    }
}

func waitUntil(_ condition: () -> Bool) throws {
    var backOff = BackOff(from: .milliseconds(1), to: .milliseconds(10), givingUpAfter: .seconds(30))
    while !condition() {
        guard try backOff.wait() else { throw KeychainError(.timedOut, "it never happened", nextStep: "") }
    }
}
