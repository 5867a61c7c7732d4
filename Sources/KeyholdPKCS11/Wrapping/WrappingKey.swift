internal import CPKCS11
import KeyholdBase
import KeyholdCrypto
import Synchronization

/// An AES key on a token, under which private keys are kept outside it.
///
/// Its unwrap template makes the token refuse to give such a key back in any form that could be read.
package struct WrappingKey: Sendable {
    private static let idPrefix: Bytes = Bytes("keyhold-wrapping-".utf8)

    package let token: Token
    package let id: Bytes
    /// Whoever unwraps a key chooses whether it asks for the PIN, so the keys that must ask have their own wrapping key.
    package let demandsPIN: Bool

    /// The token's wrapping keys, whether or not they would pass their trial.
    package static func listed(on token: Token) throws -> [(label: Bytes, id: Bytes, uri: TokenURI)] {
        guard token.info.profile.mayWrapKeys else { return [] }
        let found = try token.searching { session, _ in
            let keys = try [false, true].flatMap { demandsPIN in
                try candidates(demandingPIN: demandsPIN, on: session).map { (label(demandingPIN: demandsPIN), $0.id) }
            }
            return keys.isEmpty ? nil : keys
        }
        return (found ?? []).map { label, id in
            var uri = token.info.uri
            (uri.values[.id], uri[text: .type]) = (id, "secret-key")
            return (label, id, uri)
        }
    }

    /// The IDs of the token's wrapping keys.
    package static func identifiers(on token: Token) throws -> Set<Bytes> { Set(try listed(on: token).map(\.id)) }

    /// A wrapping key that has passed its trial, if the token has one. One that a crash left half made does not pass.
    package static func find(on token: Token, demandingPIN demandsPIN: Bool) throws -> WrappingKey? {
        guard token.info.profile.mayWrapKeys else { throw KeychainError.cannotWrap("it has no such function") }
        let found = try token.searching { session, _ in
            try candidates(demandingPIN: demandsPIN, on: session).first { candidate in
                try token.provenWrappingKeys.withLock { $0.contains(candidate.id) }
                    || WrappingTrial(session: session, demandsPIN: demandsPIN).flaw(of: candidate.handle) == nil
            }
        }
        guard let id = found?.id else { return nil }
        if token.provenWrappingKeys.withLock({ !$0.contains(id) }) {
            // Its maker may have been killed before the key was on the disk.
            try token.syncObjects()
            token.provenWrappingKeys.withLock { _ = $0.insert(id) }
        }
        return WrappingKey(token: token, id: id, demandsPIN: demandsPIN)
    }

    /// Makes a wrapping key. The token is first tried with one that does not last, so a refusal leaves nothing on it.
    package static func make(on token: Token, demandingPIN demandsPIN: Bool) throws -> WrappingKey {
        let flaw = try token.withSession { session, _ in
            try WrappingTrial(session: session, demandsPIN: demandsPIN).flawOfToken()
        }
        if let flaw { throw KeychainError.cannotWrap(flaw) }
        let named = Template().with(CKA_TOKEN, true).with(CKA_ID, try idPrefix + Randomness.bytes(count: 10).hex.utf8)
            .with(CKA_LABEL, label(demandingPIN: demandsPIN))
        try token.withSession(.once) { session, _ in try session.generateWrappingKey(named, demandingPIN: demandsPIN) }
        guard let key = try find(on: token, demandingPIN: demandsPIN) else { throw KeychainError.newKeyMissing }
        return key
    }

    /// Has the token make a key pair, and keeps nothing of it there.
    package func generateKey(_ type: KeyType) throws -> (publicKey: KeyMaterial, wrapped: Secret) {
        do {
            return try Self.withKey(id, on: token) { session, handle in
                try session.generateWrappedKey(type, under: handle)
            }
        } catch let error as KeychainError where error.isRefusal && !error.isAboutRoom {
            throw error.concerning("the token cannot wrap \(type) keys").recoded(
                as: .unsupported, nextStep: "choose another type, such as p256, or make a key that stays on the token")
        }
    }

    /// A secret that is always the same, and that only the wrapping key's token can give: a constant, wrapped.
    package static func derivedSecret(ofKeyWithID id: Bytes, on token: Token) throws -> Secret {
        try withKey(id, on: token) { session, handle in
            let object = try session.create(.wrappableZeros)
            defer { try? session.destroy(object) }
            return try session.wrap(object, under: handle)
        }
    }

    private static func withKey<Result>(
        _ id: Bytes, on token: Token, _ work: (TokenSession, CK_OBJECT_HANDLE) throws -> Result
    ) throws -> Result {
        let result = try token.searching { session, _ in
            try session.wrappingKey(withID: id).map { try work(session, $0) }
        }
        if let result { return result }
        try token.requireEveryKeyVisible()
        throw KeychainError.wrappingKeyMissing(from: token.info)
    }

    private static func label(demandingPIN demandsPIN: Bool) -> Bytes {
        Bytes((demandsPIN ? "keyhold-wrapping-presence" : "keyhold-wrapping").utf8)
    }

    /// In the order of their IDs, so that every process chooses the same.
    private static func candidates(demandingPIN demandsPIN: Bool, on session: TokenSession) throws
        -> [(id: Bytes, handle: CK_OBJECT_HANDLE)]
    {
        let named = Template().with(CKA_CLASS, number: CKO_SECRET_KEY).with(CKA_LABEL, label(demandingPIN: demandsPIN))
        return try session.findPrivate(named).map { (id: try session.bytes(CKA_ID, of: $0) ?? [], handle: $0) }
            .filter { $0.id.starts(with: idPrefix) }.sorted { $0.id.lexicographicallyPrecedes($1.id) }
    }
}

extension KeychainError {
    fileprivate static func cannotWrap(_ flaw: String) -> KeychainError {
        KeychainError(
            .unsupported, "the token cannot keep wrapped keys safe: \(flaw)",
            nextStep:
                "make a key that stays on the token, or use a token that enforces unwrap templates, as SoftHSM does"
        )
    }

    static func wrappingKeyMissing(from token: TokenInfo) -> KeychainError {
        KeychainError(
            .itemNotFound, "the token \(token.label.quoted) does not hold the key that wraps this one",
            nextStep: "use the token that made it, or a backup that has that token; or else make a new key")
    }
}
