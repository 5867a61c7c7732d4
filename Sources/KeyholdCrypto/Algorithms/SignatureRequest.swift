import FoundationEssentials
import KeyholdBase

/// A message or digest, checked and hashed, ready for a key to sign or verify.
package struct SignatureRequest: Sendable {
    package let primitive: SignaturePrimitive
    package let input: Bytes
    /// What the caller gave or hashed: the digest, or the message for an algorithm that takes it whole.
    package let prepared: Bytes
    private var isDER: Bool = false
    private let saltLength: Int?
    private let takesDigest: Bool

    /// `algorithm` must suit `key`.
    package init(_ data: some DataProtocol, algorithm: KeyAlgorithm, key: KeyMaterial) throws {
        try self.init(algorithm: algorithm, key: key) { update in
            for region in data.regions { try region.withUnsafeBytes(update) }
        }
    }

    /// `feed` passes the message on piece by piece.
    package init(
        algorithm: KeyAlgorithm, key: KeyMaterial, feed: ((UnsafeRawBufferPointer) throws -> Void) throws -> Void
    ) throws {
        var input = Bytes()
        if let hash = algorithm.messageHash {
            input = try hash.digest(streaming: feed)
        } else {
            try feed { input += $0 }
        }
        try self.init(prepared: input, algorithm: algorithm, key: key)
    }

    /// Reads `file` to its end, in constant memory unless the algorithm needs the whole message.
    package init(contentsOf file: OpenFile, algorithm: KeyAlgorithm, key: KeyMaterial) throws {
        let input =
            if let hash = algorithm.messageHash {
                try hash.digest(streaming: file.forEachChunk)
            } else {
                try file.readWhole(limit: algorithm.wholeInputLimit)
            }
        try self.init(prepared: input, algorithm: algorithm, key: key)
    }

    /// `data` is the digest, or the message for an algorithm that takes it whole.
    package init(prepared data: Bytes, algorithm: KeyAlgorithm, key: KeyMaterial) throws {
        func digest(_ hash: HashAlgorithm?, atMost longest: Int) throws -> Bytes {
            let lengths = hash.map { $0.digestSize...$0.digestSize } ?? 1...longest
            guard !lengths.contains(data.count) else { return data }
            throw KeychainError(
                .invalidInput,
                "the digest has \(data.count) bytes, but \(algorithm) takes \(hash.map { "\($0.digestSize)" } ?? "1 to \(longest)")",
                nextStep: "pass the binary digest, or sign the message itself with a Message algorithm")
        }
        let width = key.type.byteCount
        prepared = data
        (saltLength, takesDigest) = (algorithm.saltLength, algorithm.messageHash == nil)
        switch algorithm.scheme {
        case .ecdsa(let kind, let encoding):
            // ECDSA uses only the leftmost bits of a long digest, and some tokens refuse the rest.
            let whole = try digest(kind.hash, atMost: 1024)
            (primitive, input) = (.ecdsa, whole.count <= width ? whole : Bytes(whole.prefix(width)))
            isDER = encoding == .der
        case .rsaPKCS1Signature(let kind):
            let prefix = kind.hash?.digestInfoPrefix ?? []
            (primitive, input) = (.rsaPKCS1, prefix + (try digest(kind.hash, atMost: width - 11)))
        case .rsaPSS(let hash, _): (primitive, input) = (.rsaPSS(hash), try digest(hash, atMost: width))
        case .rsaRawSignature: (primitive, input) = (.rsaRaw, Bytes(copying: try key.rawBlock(data)))
        case .ed25519: (primitive, input) = (.ed25519, data)
        case .rsaEncryption, .rsaOAEPWithAESGCM, .ecies, .ecdh, .x25519, .age:
            throw KeychainError(.unsupported, "\(algorithm) does not sign", nextStep: "choose a signature algorithm")
        }
    }

    package func signature(by key: any PrivateKeyPrimitives) throws -> Data {
        let signature = try key.sign(input, with: primitive)
        let encoded = isDER ? ECDSASignature.der(fromRaw: signature) : signature
        // `Data(encoded)` is slower, since it makes dynamic casts.
        return Data(bytes: encoded, count: encoded.count)
    }

    package func verify(_ signature: Bytes, with key: KeyMaterial) throws {
        let raw = isDER ? ECDSASignature.raw(fromDER: signature, curve: key.type) : signature
        if saltLength == nil, let raw, try key.isValid(raw, for: input, with: primitive) { return }
        if let (hash, digest) = rsaDigest,
            let found = try key.saltLength(ofPSS: signature, forDigest: digest, hash: hash)
        {
            if found == saltLength { return }
            let fitting = KeyAlgorithm(.rsaPSS(hash, isPrehashed: takesDigest)).salted(with: found)
            let expected = primitive == .rsaPKCS1 ? "PKCS#1 v1.5" : "one of \(saltLength ?? hash.digestSize)"
            throw KeychainError(
                .verificationFailed,
                "the signature is this key's, but it is PSS with a salt of \(found) bytes, where \(expected) is expected",
                nextStep: "to accept that, verify with the algorithm \(fitting) (--algorithm)"
            ).marked(.otherPadding)
        }
        throw KeychainError(
            .verificationFailed,
            raw == nil ? "the signature is not a DER signature of a \(key.type) key" : "the signature does not match",
            nextStep: "check that the data, the key, the algorithm and the signature's format are the signer's")
    }

    package var rsaDigest: (HashAlgorithm, Bytes)? {
        if case .rsaPSS(let hash) = primitive { return (hash, input) }
        guard primitive == .rsaPKCS1 else { return nil }
        return HashAlgorithm.all.first { input.dropLast($0.digestSize).elementsEqual($0.digestInfoPrefix) }.map {
            ($0, Bytes(input.suffix($0.digestSize)))
        }
    }
}

extension KeyAlgorithm {
    /// The most that is read for a signature algorithm that does not hash its input piece by piece.
    package var wholeInputLimit: Int { self == .ed25519 ? 1 << 30 : 1 << 20 }
}
