import FoundationEssentials
import KeyholdFormats

extension Option {
    static let signatureFormat: Option = Option(
        "format", "FORMAT", choices: ["der", "raw", "base64"], help: "How the signature is written")
    fileprivate static let signature: Option = Option(
        "signature", "FILE", letter: "s",
        help: "The signature, as DER, raw or base64, or an SSH signature (default: FILE.sig)")
    static let signedNamespace: Option = Option(
        "namespace", "N", letter: "n", help: "What an SSH signature must have been made for (default: file)")
}

extension Command {
    static let sign: Command = Command(
        name: "sign", summary: "Sign a file, or several, each to FILE.sig", operands: ["[FILE...]"],
        options: [.key, .output, .beside, .signatureFormat, .algorithm], needs: [[.key]],
        example: "keyhold sign --key release app.tar -o app.tar.sig"
    ) { invocation in
        let chosen = try invocation.algorithm()
        let batch = try SigningBatch(invocation, of: .bare, suffix: ".sig")
        let isBase64 = invocation[.signatureFormat] == "base64"
        if !isBase64 { try batch.onlyDestination?.requireFitForBinary(alternative: " or --format base64") }
        let key = try KeyResolver(invocation).key(invocation.required(.key))
        let algorithm = try invocation.encoded(KeyAlgorithm.resolve(chosen, for: .sign, with: key.type))
        try batch.deliver(
            batch.signatures { try key.sign(contentsOf: $0, using: algorithm) },
            about: [
                ("key", JSON(key.attributes.name)), ("version", JSON(key.attributes.version)),
                ("algorithm", JSON(algorithm.name)),
            ]
        ) { isBase64 ? $0.base64EncodedData() + [0x0A] : $0 }
    }

    static let verify: Command = Command(
        name: "verify", summary: "Check a file's signature, or those of several", operands: ["[FILE...]"],
        options: [.key, .publicKey, .signature, .signatureFormat, .algorithm, .signedNamespace],
        needs: [[.key, .publicKey]], example: "keyhold verify --public-key release.pem app.tar"
    ) { invocation in
        let chosen = try invocation.algorithm()
        let files = try invocation.signedFiles()
        // A single file's faults are found before anybody is asked for a PIN.
        let only = try files.count == 1 ? files[0].open() : nil
        let check = SignatureCheck(
            invocation: invocation, keys: try KeyResolver.publicKeys(of: invocation, everyVersion: true), chosen: chosen
        )
        var (results, failures) = ([JSON](), [(path: String, error: KeychainError)]())
        for file in files {
            do {
                let (signature, input) = try only ?? file.open()
                let (signer, algorithm) = try check.verify(signature, of: input)
                results.append([
                    "file": JSON(file.path), "algorithm": JSON(algorithm.name),
                    "fingerprint": JSON(try signer.fingerprint),
                ])
            } catch let error as KeychainError where files.count > 1 {
                failures.append((file.path, error))
            }
        }
        if let (path, error) = failures.first(where: { $0.error.code == .verificationFailed }) ?? failures.first {
            let names = failures.map(\.path.quoted).joined(separator: ", ")
            throw error.concerning(path.quoted).concerning(
                "\(failures.count) of \(files.count) files failed (\(names))")
        }
        try invocation.report.done(
            files.count == 1 ? "the signature is valid" : "all \(files.count) signatures are valid",
            [
                "valid": .bool(true), "algorithm": results[0]["algorithm"], "fingerprint": results[0]["fingerprint"],
                "files": .list(results),
            ])
    }
}

private struct FileToVerify {
    let path: String
    /// `nil` if the signature is beside the file.
    let signaturePath: String?

    func open() throws -> (SignatureFile, OpenFile) {
        if let signaturePath { return try (Input.parse(signaturePath, SignatureFile.init), Input.open(path)) }
        let (input, beside) = (try Input.open(path), path + ".sig")
        guard FileSystem.exists(beside) else {
            throw KeychainError(
                .invalidInput, "there is no signature \(beside.quoted)",
                nextStep: path.hasSuffix(".sig")
                    ? "name the file that was signed, not its signature" : "name the signature with --signature")
        }
        return (try Input.parse(beside, SignatureFile.init), input)
    }
}

extension Invocation {
    /// At least one.
    fileprivate func signedFiles() throws -> [FileToVerify] {
        let paths = operands.isEmpty ? ["-"] : operands
        guard ([self[.signature], self[.publicKey]] + paths).count(where: { $0 == "-" }) <= 1 else {
            throw usageError("only one input can be standard input")
        }
        guard paths.count == 1 || !(has(.signature) || paths.contains("-")) else {
            throw usageError(
                "several files are each checked against FILE.sig, so neither --signature nor standard input can be used"
            )
        }
        guard has(.signature) || paths != ["-"] else { throw usageError("--signature is missing") }
        // A pattern such as `dist/*` names the signatures too.
        let signatures = Set(paths.map { $0 + ".sig" })
        return paths.filter { !signatures.contains($0) }.map { FileToVerify(path: $0, signaturePath: self[.signature]) }
    }

    /// `algorithm` in the encoding that `--format` asks for.
    func encoded(_ algorithm: KeyAlgorithm) -> KeyAlgorithm {
        let encodings: [String: KeyAlgorithm.SignatureEncoding] = ["der": .der, "raw": .raw]
        return self[.signatureFormat].flatMap { encodings[$0] }.map(algorithm.encoded) ?? algorithm
    }
}

extension KeyAlgorithm {
    /// Only ECDSA signatures have two encodings.
    func encoded(as encoding: SignatureEncoding) -> KeyAlgorithm {
        guard case .ecdsa(let input, _) = scheme else { return self }
        return KeyAlgorithm(.ecdsa(input, encoding))
    }
}
