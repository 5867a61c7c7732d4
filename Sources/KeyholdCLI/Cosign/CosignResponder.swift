import FoundationEssentials
import Keyhold

/// Answers cosign's requests for one key, which it looks up once.
final class CosignResponder {
    private static let algorithms: [String] = [
        "ecdsa-sha2-256-nistp256", "ecdsa-sha2-384-nistp384", "ecdsa-sha2-512-nistp521", "rsa-sign-pkcs1-2048-sha256",
        "rsa-sign-pkcs1-3072-sha256", "rsa-sign-pkcs1-4096-sha256", "ed25519",
    ]

    private let resolver: KeyResolver
    private let user: CosignUser?
    private(set) var key: PrivateKey?

    init(_ invocation: Invocation, asking user: CosignUser? = nil) throws {
        let access = try KeychainAccess(invocation)
        (resolver, self.user) = (KeyResolver(user.map { access.asking($0) } ?? access), user)
    }

    /// cosign shows this, and ignores the exit status.
    static func answer(for error: KeychainError) -> JSON {
        // The usual advice names options, and cosign passes none on.
        let advice = "set KEYHOLD_PIN or KEYHOLD_PIN_FILE, or for a key in the keychain run `keyhold unlock` first"
        let shown = error.code == .missingPIN ? error.recoded(as: .missingPIN, nextStep: advice) : error
        return ["errorMessage": JSON("keyhold: \(shown) (\(error.code))")]
    }

    func answer(_ request: CosignRequest, message: OpenFile) throws -> JSON {
        .object([(request.method.rawValue, try result(of: request, message: message))])
    }

    private func result(of request: CosignRequest, message: OpenFile) throws -> JSON {
        switch request.method {
        case .defaultAlgorithm: return ["defaultAlgorithm": JSON(Self.algorithms[0])]
        case .supportedAlgorithms: return ["supportedAlgorithms": JSON(Self.algorithms)]
        case .createKey:
            throw KeychainError(
                .unsupported, "cosign cannot make a key",
                nextStep: "run `keyhold key create NAME`, and then `cosign public-key --key keyhold://NAME`")
        case .publicKey: return ["publicKeyPEM": JSON(try key(for: request).publicKey.export().base64EncodedString())]
        case .signMessage: return ["signature": JSON(try sign(message, for: request).base64EncodedString())]
        case .verifySignature:
            try verify(message, for: request)
            return .object([])
        }
    }

    private func key(for request: CosignRequest) throws -> PrivateKey {
        // The key is kept so that one run has one version, but it must not outlive its deletion.
        if let reference = key?.persistentReference,
            try resolver.keychain().count(.privateKeys.persistentReference(reference)) == 0
        {
            key = nil
            throw KeychainError(
                .itemNotFound, "the key \(request.keyName.quoted) has been deleted", nextStep: "run cosign again")
        }
        if let key { return key }
        let found = try resolver.key(request.keyName)
        key = found
        user?.didLogIn()
        return found
    }

    private func sign(_ message: OpenFile, for request: CosignRequest) throws -> Data {
        let key = try key(for: request)
        guard key.type != .ed25519 else { return try key.sign(Self.whole(message, for: request)) }
        let algorithm = try Self.algorithm(for: key.type, with: request.hash)
        return try request.digest.map { try key.sign(digest: $0, using: algorithm) }
            ?? key.sign(contentsOf: message, using: algorithm)
    }

    private func verify(_ message: OpenFile, for request: CosignRequest) throws {
        let (key, signature) = (try key(for: request).publicKey, request.signature ?? [])
        let type = key.material.type
        guard type != .ed25519 else { return try key.verify(signature, for: Self.whole(message, for: request)) }
        if let digest = request.digest {
            return try key.verify(signature, forDigest: digest, using: Self.algorithm(for: type, with: request.hash))
        }
        // cosign signs with the key's own hash, and names SHA-256 when it verifies.
        let hashes = try [request.hash, KeyAlgorithm.preferred(for: .verify, with: type).messageHash].compactMap { $0 }
        try Array(HashAlgorithm.digests(Set(hashes), of: message)).firstSuccess(passingOver: .verificationFailed) {
            try key.verify(signature, forDigest: $0.value, using: Self.algorithm(for: type, with: $0.key))
        }
    }

    private static func algorithm(for type: KeyType, with hash: HashAlgorithm?) throws -> KeyAlgorithm {
        let preferred = try KeyAlgorithm.preferred(for: .sign, with: type)
        return hash.map { type.family == .rsa ? .rsaPKCS1Signature($0) : .ecdsa($0) } ?? preferred
    }

    /// A caller that sends a digest may leave the message out, and the empty one must not be signed in its place.
    private static func whole(_ message: OpenFile, for request: CosignRequest) throws -> Bytes {
        let bytes = try message.readWhole(limit: KeyAlgorithm.ed25519.wholeInputLimit)
        guard let digest = request.digest, try request.hash?.digest(of: bytes) != digest else { return bytes }
        throw KeychainError(
            .unsupported, "Ed25519 needs the whole message, and only a digest was sent",
            nextStep: "use a P-256 or RSA key")
    }
}
