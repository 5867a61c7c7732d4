import KeyholdBase

/// A way to sign, encrypt or agree on a secret. Each gives the same bytes as Apple's algorithm of the same ``name``.
public struct KeyAlgorithm: Hashable, Sendable, CustomStringConvertible {
    /// How an ECDSA signature is written.
    public enum SignatureEncoding: Hashable, Sendable {
        /// X9.62's DER sequence of r and s, which OpenSSL and X.509 use.
        case der
        /// r‖s at fixed width (RFC 4754), which JOSE and CryptoKit's `rawRepresentation` use.
        case raw
    }

    /// What a signature algorithm is given.
    package enum Input: Hashable, Sendable {
        case message(HashAlgorithm)
        /// With no hash named, a digest of any length.
        case digest(HashAlgorithm?)

        package var hash: HashAlgorithm? {
            switch self {
            case .message(let hash): hash
            case .digest(let hash): hash
            }
        }
    }

    package enum Scheme: Hashable, Sendable {
        case ecdsa(Input, SignatureEncoding)
        case ed25519
        case rsaRawSignature
        case rsaPKCS1Signature(Input)
        case rsaPSS(HashAlgorithm, isPrehashed: Bool)
        case rsaEncryption(EncryptionPadding)
        case rsaOAEPWithAESGCM(HashAlgorithm)
        case ecies(HashAlgorithm, hasVariableIV: Bool)
        case ecdh(derivation: HashAlgorithm?)
        case x25519
        case age
    }

    package let scheme: Scheme

    /// The length of a PSS salt, where it is not that of the digest.
    package private(set) var saltLength: Int?

    package init(_ scheme: Scheme) { self.scheme = scheme }

    /// ECDSA over the hash of a message.
    public static func ecdsa(_ hash: HashAlgorithm, encoding: SignatureEncoding = .der) -> KeyAlgorithm {
        KeyAlgorithm(.ecdsa(.message(hash), encoding))
    }

    /// Ed25519 (RFC 8032), which takes the whole message.
    public static let ed25519: KeyAlgorithm = KeyAlgorithm(.ed25519)

    /// An RSA PKCS#1 v1.5 signature over the hash of a message.
    public static func rsaPKCS1Signature(_ hash: HashAlgorithm) -> KeyAlgorithm {
        KeyAlgorithm(.rsaPKCS1Signature(.message(hash)))
    }

    /// RSA-PSS over the hash of a message, with MGF1 of the same hash and a salt as long as the digest.
    public static func rsaPSS(_ hash: HashAlgorithm) -> KeyAlgorithm { KeyAlgorithm(.rsaPSS(hash, isPrehashed: false)) }

    /// RSA-PSS with a salt of any length in bytes, for verifying what other programs have signed.
    ///
    /// Unless the length is the digest's, no key signs with it, and its ``name`` ends in `Salt` and the length.
    public static func rsaPSS(_ hash: HashAlgorithm, saltLength: Int) -> KeyAlgorithm {
        rsaPSS(hash).salted(with: saltLength)
    }

    /// RSA PKCS#1 v1.5 encryption, for old data only: whoever learns which ciphertexts fail can decrypt others.
    public static let rsaPKCS1Encryption: KeyAlgorithm = KeyAlgorithm(.rsaEncryption(.pkcs1))

    /// RSA-OAEP with MGF1 of the same hash and no label. The plaintext must be shorter than the key.
    public static func rsaOAEP(_ hash: HashAlgorithm) -> KeyAlgorithm { KeyAlgorithm(.rsaEncryption(.oaep(hash))) }

    /// Apple's hybrid of RSA-OAEP and AES-GCM, for a plaintext of any length.
    public static func rsaOAEPWithAESGCM(_ hash: HashAlgorithm) -> KeyAlgorithm {
        KeyAlgorithm(.rsaOAEPWithAESGCM(hash))
    }

    /// Apple's ECIES with the X9.63 KDF and AES-GCM. Without `variableIV` it is the legacy form, whose IV is zero.
    public static func ecies(_ hash: HashAlgorithm, variableIV: Bool = true) -> KeyAlgorithm {
        KeyAlgorithm(.ecies(hash, hasVariableIV: variableIV))
    }

    /// ECDH that gives the shared X coordinate as it is.
    public static let ecdh: KeyAlgorithm = KeyAlgorithm(.ecdh(derivation: nil))

    /// ECDH followed by the X9.63 KDF.
    public static func ecdhX963(_ hash: HashAlgorithm) -> KeyAlgorithm { KeyAlgorithm(.ecdh(derivation: hash)) }

    /// X25519 (RFC 7748).
    public static let x25519: KeyAlgorithm = KeyAlgorithm(.x25519)

    /// The same signature algorithm, taking a finished digest in place of the message.
    package var prehashed: KeyAlgorithm {
        switch scheme {
        case .ecdsa(let input, let encoding): KeyAlgorithm(.ecdsa(.digest(input.hash), encoding))
        case .rsaPKCS1Signature(let input): KeyAlgorithm(.rsaPKCS1Signature(.digest(input.hash)))
        case .rsaPSS(let hash, _): KeyAlgorithm(.rsaPSS(hash, isPrehashed: true)).salted(with: saltLength)
        case .ed25519, .rsaRawSignature, .rsaEncryption, .rsaOAEPWithAESGCM, .ecies, .ecdh, .x25519, .age: self
        }
    }

    func salted(with length: Int?) -> KeyAlgorithm {
        var algorithm = self
        if case .rsaPSS(let hash, _) = scheme { algorithm.saltLength = length == hash.digestSize ? nil : length }
        return algorithm
    }

    /// The hash that a signature algorithm applies to its input, if it applies one.
    package var messageHash: HashAlgorithm? {
        switch scheme {
        case .ecdsa(.message(let hash), _), .rsaPKCS1Signature(.message(let hash)), .rsaPSS(let hash, false): hash
        case .ecdsa(.digest, _), .rsaPKCS1Signature(.digest), .rsaPSS(_, true): nil
        case .ed25519, .rsaRawSignature, .rsaEncryption, .rsaOAEPWithAESGCM, .ecies, .ecdh, .x25519, .age: nil
        }
    }

    /// The same text as ``name``.
    public var description: String { name }
}

extension KeyAlgorithm: CaseIterable {
    /// Every algorithm that has a name.
    public static var allCases: [KeyAlgorithm] {
        let inputs: [Input] = HashAlgorithm.all.flatMap { [.message($0), .digest($0)] } + [.digest(nil)]
        var schemes: [Scheme] = inputs.flatMap { [.ecdsa($0, .der), .ecdsa($0, .raw), .rsaPKCS1Signature($0)] }
        schemes += [
            .ed25519, .rsaRawSignature, .rsaEncryption(.raw), .rsaEncryption(.pkcs1), .ecdh(derivation: nil), .x25519,
        ]
        for hash in HashAlgorithm.all {
            schemes += [.rsaPSS(hash, isPrehashed: false), .rsaPSS(hash, isPrehashed: true)]
            schemes += [.rsaEncryption(.oaep(hash)), .rsaOAEPWithAESGCM(hash), .ecdh(derivation: hash)]
            schemes += [.ecies(hash, hasVariableIV: false)] + (hash == .sha1 ? [] : [.ecies(hash, hasVariableIV: true)])
        }
        return schemes.map(KeyAlgorithm.init).sorted { $0.name < $1.name }
    }

    /// The algorithm with this Swift name in Apple's `SecKeyAlgorithm`, in any letter case, or `ed25519` or `x25519`.
    ///
    /// Apple's `Standard` and `Cofactor` forms give the same bytes on the NIST curves, so they are one algorithm here.
    public init?(name: String) {
        var wanted = name.lowercased().replacing("standard", with: "cofactor")
        if wanted == "ecdsasignaturerfc4754" { wanted = "ecdsasignaturedigestrfc4754" }
        let saltLength = wanted.firstRange(of: "salt").flatMap { UInt16(wanted[$0.upperBound...]) }.map(Int.init)
        if saltLength != nil, wanted.firstRange(of: "pss") != nil {
            wanted = String(wanted.split(separator: "salt").first ?? "")
        }
        guard let algorithm = Self.allCases.first(where: { $0.name.lowercased() == wanted }) else { return nil }
        self = algorithm.salted(with: saltLength)
    }

    /// The Swift name in Apple's `SecKeyAlgorithm`, such as `ecdsaSignatureMessageX962SHA256`.
    public var name: String {
        switch scheme {
        case .ecdsa(let input, let encoding):
            "ecdsaSignature\(inputName)\(encoding == .der ? "X962" : "RFC4754")\(input.hash?.name ?? "")"
        case .ed25519: "ed25519"
        case .rsaRawSignature: "rsaSignatureRaw"
        case .rsaPKCS1Signature(let input): "rsaSignature\(inputName)PKCS1v15\(input.hash?.name ?? "Raw")"
        case .rsaPSS(let hash, _): "rsaSignature\(inputName)PSS\(hash)\(saltLength.map { "Salt\($0)" } ?? "")"
        case .rsaEncryption(.raw): "rsaEncryptionRaw"
        case .rsaEncryption(.pkcs1): "rsaEncryptionPKCS1"
        case .rsaEncryption(.oaep(let hash)): "rsaEncryptionOAEP\(hash)"
        case .rsaOAEPWithAESGCM(let hash): "rsaEncryptionOAEP\(hash)AESGCM"
        case .ecies(let hash, let hasVariableIV):
            "eciesEncryptionCofactor\(hasVariableIV ? "VariableIV" : "")X963\(hash)AESGCM"
        case .ecdh(let hash): "ecdhKeyExchangeCofactor\(hash.map { "X963\($0)" } ?? "")"
        case .x25519: "x25519"
        case .age: "age"
        }
    }

    private var inputName: String { messageHash == nil ? "Digest" : "Message" }
}
