import FoundationEssentials
import Keyhold

extension Option {
    fileprivate static let signatureFormat: Option = Option(
        "format", "FORMAT", choices: ["der", "raw", "base64"], help: "How the signature is written")
    fileprivate static let signature: Option = Option(
        "signature", "FILE", letter: "s", help: "The signature, as DER, raw or base64")
}

extension Command {
    static let sign: Command = Command(
        name: "sign", summary: "Sign a file, or several, each to FILE.sig", operands: ["[FILE...]"],
        options: [.key, .output, .signatureFormat, .algorithm], needs: [[.key]],
        example: "keyhold sign --key release app.tar -o app.tar.sig"
    ) { invocation in
        let name = try invocation.required(.key)
        let chosen = try invocation.algorithm()
        let paths = invocation.operands.isEmpty ? ["-"] : invocation.operands
        guard paths.count == 1 || !(invocation.has(.output) || paths.contains("-")) else {
            throw invocation.usageError(
                "several files are each signed to FILE.sig, so neither -o nor standard input can be used")
        }
        let inputs = Set(paths.compactMap(FileSystem.resolved))
        let jobs = try paths.map { path in
            // Only a check: opening a pipe twice would lose its writer.
            if FileSystem.status(of: path).map({ $0.isRegularFile || $0.isDirectory }) ?? true {
                _ = try Input.open(path)
            }
            let output = paths.count == 1 ? invocation[.output] : path + ".sig"
            let clash = output.flatMap(FileSystem.resolved).flatMap { inputs.contains($0) ? $0 : nil }
            return (path, try Destination(output, for: invocation, sparing: [clash]))
        }
        let isBase64 = invocation[.signatureFormat] == "base64"
        if !isBase64 { try jobs.first?.1.requireFitForBinary(alternative: " or --format base64") }
        let key = try KeyResolver(invocation).key(name)
        let algorithm = try invocation.encoded(KeyAlgorithm.resolve(chosen, for: .sign, with: key.type))
        var results: [JSON] = []
        for (path, destination) in jobs {
            let signature = try key.sign(contentsOf: Input.open(path), using: algorithm)
            if destination.path != nil || !invocation.has(.json) {
                try destination.write(isBase64 ? signature.base64EncodedData() + [0x0A] : signature)
            }
            results.append([
                "file": JSON(path), "output": JSON(destination.path),
                "signature": JSON(signature.base64EncodedString()),
            ])
        }
        if invocation.has(.json) {
            try invocation.report.details([
                "key": JSON(key.name), "version": JSON(key.version), "algorithm": JSON(algorithm.name),
                "signatures": .list(results),
            ])
        }
    }

    static let verify: Command = Command(
        name: "verify", summary: "Check a file's signature", operands: ["[FILE]"],
        options: [.key, .publicKey, .signature, .signatureFormat, .algorithm],
        needs: [[.key, .publicKey], [.signature]],
        example: "keyhold verify --public-key release.pem --signature app.tar.sig app.tar"
    ) { invocation in
        let signaturePath = try invocation.required(.signature)
        guard [signaturePath, invocation[.publicKey], invocation.operand(0) ?? "-"].count(where: { $0 == "-" }) <= 1
        else {
            throw invocation.usageError("only one input can be standard input")
        }
        let chosen = try invocation.algorithm()
        let signature = try Input.parse(signaturePath, decodeSignature)
        let input = try Input.open(invocation.operand(0))
        let keys = try KeyResolver.publicKeys(of: invocation, everyVersion: true)
        let newest = keys[0].material
        var algorithm = try invocation.encoded(KeyAlgorithm.resolve(chosen, for: .verify, with: newest.type))
        let looksRaw =
            signature.count == 2 * newest.type.byteCount
            && ECDSASignature.raw(fromDER: signature, curve: newest.type) == nil
        if chosen == nil, looksRaw, invocation[.signatureFormat] != "der" { algorithm = algorithm.encoded(as: .raw) }
        let request = try SignatureRequest(contentsOf: input, algorithm: algorithm, key: newest)
        let signer = try firstSuccess(among: keys.filter { $0.type == newest.type }, passingOver: .verificationFailed) {
            key in
            try request.verify(signature, with: key.material)
            return key
        }
        try invocation.report.done(
            "the signature is valid",
            ["valid": .bool(true), "algorithm": JSON(algorithm.name), "fingerprint": JSON(signer.fingerprint)])
    }
}

/// No signature is all base64 by chance: DER starts with bytes that are not, and 64 random ones almost never are.
private func decodeSignature(_ file: Secret) throws -> Bytes {
    guard !file.isEmpty else {
        throw KeychainError(.verificationFailed, "the signature is empty", nextStep: "check that signing succeeded")
    }
    let bytes = Bytes(copying: file)
    return try LooseBase64.decode(SavedText.utf8(from: bytes)).map(Bytes.init(copying:)) ?? bytes
}

/// The result for the first key that `attempt` does not fail on with `code`, or else the first failure.
func firstSuccess<Key, Result>(
    among keys: [Key], passingOver code: KeychainError.Code, _ attempt: (Key) throws -> Result
) throws -> Result {
    var failure: KeychainError?
    for key in keys {
        do {
            return try attempt(key)
        } catch let error as KeychainError where error.code == code {
            failure = failure ?? error
        }
    }
    throw failure ?? KeychainError(.itemNotFound, "there is no key to try", nextStep: "name one with --key")
}

extension Invocation {
    /// `algorithm` in the encoding that `--format` asks for.
    fileprivate func encoded(_ algorithm: KeyAlgorithm) -> KeyAlgorithm {
        let encodings: [String: KeyAlgorithm.SignatureEncoding] = ["der": .der, "raw": .raw]
        return self[.signatureFormat].flatMap { encodings[$0] }.map(algorithm.encoded) ?? algorithm
    }
}

extension KeyAlgorithm {
    /// Only ECDSA signatures have two encodings.
    fileprivate func encoded(as encoding: SignatureEncoding) -> KeyAlgorithm {
        guard case .ecdsa(let input, _) = scheme else { return self }
        return KeyAlgorithm(.ecdsa(input, encoding))
    }
}
