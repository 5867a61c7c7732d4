import FoundationEssentials
import KeyholdBase

/// A message or digest, checked and hashed, ready for a key to sign or verify.
package struct SignatureRequest: Sendable {
    package let primitive: SignaturePrimitive
    package let input: Bytes
    private let isDER: Bool

    /// `algorithm` must suit `key`.
    package init(_ data: some DataProtocol, algorithm: KeyAlgorithm, key: KeyMaterial) throws {
        guard let hash = algorithm.messageHash else {
            try self.init(prepared: Bytes(data), algorithm: algorithm, key: key)
            return
        }
        let digest = try hash.digest { update in
            for region in data.regions { try region.withUnsafeBytes(update) }
        }
        try self.init(prepared: digest, algorithm: algorithm, key: key)
    }

    /// Reads `file` to its end, in constant memory unless the algorithm needs the whole message.
    package init(contentsOf file: OpenFile, algorithm: KeyAlgorithm, key: KeyMaterial) throws {
        let input =
            if let hash = algorithm.messageHash {
                try hash.digest(streaming: file.forEachChunk)
            } else {
                Bytes(copying: try file.readAll(limit: algorithm == .ed25519 ? 1 << 30 : 1 << 20))
            }
        try self.init(prepared: input, algorithm: algorithm, key: key)
    }

    private init(prepared data: Bytes, algorithm: KeyAlgorithm, key: KeyMaterial) throws {
        func digest(_ hash: HashAlgorithm?, atMost longest: Int) throws -> Bytes {
            let lengths = hash.map { $0.digestSize...$0.digestSize } ?? 1...longest
            guard !lengths.contains(data.count) else { return data }
            throw KeychainError(
                .invalidInput,
                "the digest has \(data.count) bytes, but \(algorithm) takes \(hash.map { "\($0.digestSize)" } ?? "1 to \(longest)")",
                nextStep: "pass the binary digest, or sign the message itself with a Message algorithm")
        }
        let width = key.type.byteCount
        switch algorithm.scheme {
        case .ecdsa(let kind, let encoding):
            // ECDSA uses only the leftmost bits of a long digest, and some tokens refuse the rest.
            (primitive, input, isDER) = (
                .ecdsa, Bytes(try digest(kind.hash, atMost: 1024).prefix(width)), encoding == .der
            )
        case .rsaPKCS1Signature(let kind):
            let prefix = kind.hash?.digestInfoPrefix ?? []
            (primitive, input, isDER) = (.rsaPKCS1, prefix + (try digest(kind.hash, atMost: width - 11)), false)
        case .rsaPSS(let hash, _):
            (primitive, input, isDER) = (.rsaPSS(hash), try digest(hash, atMost: width), false)
        case .rsaRawSignature:
            (primitive, input, isDER) = (.rsaRaw, Bytes(copying: try key.rawBlock(Secret(data))), false)
        default:
            (primitive, input, isDER) = (.ed25519, data, false)
        }
    }

    package func signature(by key: some PrivateKeyPrimitives) throws -> Data {
        let signature = try key.sign(input, with: primitive)
        return Data(isDER ? ECDSASignature.der(fromRaw: signature) : signature)
    }

    package func verify(_ signature: Bytes, with key: KeyMaterial) throws {
        let raw = isDER ? ECDSASignature.raw(fromDER: signature, curve: key.type) : signature
        if let raw, try key.isValid(raw, for: input, with: primitive) { return }
        throw KeychainError(
            .verificationFailed,
            raw == nil ? "the signature is not a DER signature of a \(key.type) key" : "the signature does not match",
            nextStep: "check that the data, the key, the algorithm and the signature's format are the signer's")
    }
}
