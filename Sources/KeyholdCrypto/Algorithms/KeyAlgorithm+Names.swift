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
        guard let algorithm = Self.allCases.first(where: { $0.name.lowercased() == wanted }) else { return nil }
        self = algorithm
    }

    /// The Swift name in Apple's `SecKeyAlgorithm`, such as `ecdsaSignatureMessageX962SHA256`.
    public var name: String {
        switch scheme {
        case .ecdsa(let input, let encoding):
            "ecdsaSignature\(inputName)\(encoding == .der ? "X962" : "RFC4754")\(input.hash?.name ?? "")"
        case .ed25519: "ed25519"
        case .rsaRawSignature: "rsaSignatureRaw"
        case .rsaPKCS1Signature(let input): "rsaSignature\(inputName)PKCS1v15\(input.hash?.name ?? "Raw")"
        case .rsaPSS(let hash, _): "rsaSignature\(inputName)PSS\(hash)"
        case .rsaEncryption(.raw): "rsaEncryptionRaw"
        case .rsaEncryption(.pkcs1): "rsaEncryptionPKCS1"
        case .rsaEncryption(.oaep(let hash)): "rsaEncryptionOAEP\(hash)"
        case .rsaOAEPWithAESGCM(let hash): "rsaEncryptionOAEP\(hash)AESGCM"
        case .ecies(let hash, let hasVariableIV):
            "eciesEncryptionCofactor\(hasVariableIV ? "VariableIV" : "")X963\(hash)AESGCM"
        case .ecdh(let hash): "ecdhKeyExchangeCofactor\(hash.map { "X963\($0)" } ?? "")"
        case .x25519: "x25519"
        }
    }

    private var inputName: String { messageHash == nil ? "Digest" : "Message" }
}
