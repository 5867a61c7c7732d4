import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let signatureFormat: Option = Option(
        "format", "FORMAT", choices: ["der", "raw", "base64"], help: "How the signature is written")
    fileprivate static let signature: Option = Option(
        "signature", "FILE", letter: "s", help: "The signature, as DER, raw or base64, or an SSH signature")
    fileprivate static let signedNamespace: Option = Option(
        "namespace", "N", letter: "n", help: "What an SSH signature must have been made for (default: file)")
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
        // Nothing is written until every file has been signed.
        let signatures = try jobs.map { try key.sign(contentsOf: Input.open($0.0), using: algorithm) }
        var results: [JSON] = []
        for ((path, destination), signature) in zip(jobs, signatures) {
            do {
                if destination.path != nil || !invocation.has(.json) {
                    try destination.write(isBase64 ? signature.base64EncodedData() + [0x0A] : signature)
                }
            } catch let error as KeychainError where !results.isEmpty {
                throw error.concerning(
                    "wrote the signatures of the \(results.count) before \(path.quoted), and no more")
            }
            results.append([
                "file": JSON(path), "output": JSON(destination.path),
                "signature": JSON(signature.base64EncodedString()),
            ])
        }
        guard invocation.has(.json) else { return }
        let report: JSON = [
            "key": JSON(key.name), "version": JSON(key.version), "algorithm": JSON(algorithm.name),
            "signatures": .list(results),
        ]
        try jobs[0].1.path == nil
            ? invocation.report.details(report) : invocation.report.done("wrote every signature", report)
    }

    static let verify: Command = Command(
        name: "verify", summary: "Check a file's signature", operands: ["[FILE]"],
        options: [.key, .publicKey, .signature, .signatureFormat, .algorithm, .signedNamespace],
        needs: [[.key, .publicKey], [.signature]],
        example: "keyhold verify --public-key release.pem --signature app.tar.sig app.tar"
    ) { invocation in
        let signaturePath = try invocation.required(.signature)
        guard [signaturePath, invocation[.publicKey], invocation.operand(0) ?? "-"].count(where: { $0 == "-" }) <= 1
        else {
            throw invocation.usageError("only one input can be standard input")
        }
        let chosen = try invocation.algorithm()
        let signature = try Input.parse(signaturePath, SignatureFile.init)
        let input = try Input.open(invocation.operand(0))
        let keys = try KeyResolver.publicKeys(of: invocation, everyVersion: true)
        let (signer, algorithm) =
            switch signature {
            case .bare(let bytes): try invocation.verify(bytes, of: input, among: keys, using: chosen)
            case .ssh(let signature): try invocation.verify(signature, of: input, among: keys, using: chosen)
            }
        try invocation.report.done(
            "the signature is valid",
            ["valid": .bool(true), "algorithm": JSON(algorithm.name), "fingerprint": JSON(signer.fingerprint)])
    }
}

private enum SignatureFile {
    case bare(Bytes)
    case ssh(SSHSignature)

    /// No signature is all base64 by chance: DER starts with bytes that are not, and 64 random ones almost never are.
    init(_ file: Secret) throws {
        guard !file.isEmpty else {
            throw KeychainError(.verificationFailed, "the signature is empty", nextStep: "check that signing succeeded")
        }
        let blocks = try PEMBlock.all(in: file) { $0 == "SSH SIGNATURE" }
        let text = try SavedText.utf8(from: Bytes(copying: file))
        let others = [
            ("PGP", "an OpenPGP", "gpg --verify"), ("PKCS7", "a CMS", "openssl cms -verify"),
            ("CMS", "a CMS", "openssl cms -verify"),
        ]
        if let (_, kind, command) = others.first(where: { text.contains("-----BEGIN \($0.0)".utf8) }) {
            throw KeychainError(
                .unsupported, "this is \(kind) signature, which is not read", nextStep: "check it with `\(command)`")
        }
        guard blocks.count <= 1 else {
            throw KeychainError(
                .invalidInput, "the input holds \(blocks.count) signatures", nextStep: "put each in its own file")
        }
        let bytes = Bytes(copying: blocks.first?.der ?? LooseBase64.decode(text) ?? file)
        self = try SSHSignature(bytes).map(Self.ssh) ?? .bare(bytes)
    }
}

extension Invocation {
    fileprivate func verify(
        _ signature: Bytes, of input: OpenFile, among keys: [PublicKey], using chosen: KeyAlgorithm?
    )
        throws -> (PublicKey, KeyAlgorithm)
    {
        guard !has(.signedNamespace) else {
            throw usageError("only an SSH signature has a namespace, and this is not one")
        }
        func algorithm(for key: PublicKey) throws -> KeyAlgorithm {
            let type = key.material.type
            let algorithm = try encoded(KeyAlgorithm.resolve(chosen, for: .verify, with: type))
            let looksRaw =
                signature.count == 2 * type.byteCount && ECDSASignature.raw(fromDER: signature, curve: type) == nil
            return chosen == nil && looksRaw && self[.signatureFormat] != "der"
                ? algorithm.encoded(as: .raw) : algorithm
        }
        // An Ed25519 version has the whole input held in memory, so it is tried only for a signature of its length.
        let fitting = keys.filter { (try? algorithm(for: $0)) != nil }
        let trials = try (fitting.isEmpty ? keys : fitting).preferring {
            try algorithm(for: $0) != .ed25519 || signature.count == 64
        }
        .map { (key: $0, algorithm: try algorithm(for: $0)) }
        let hashes = Set(trials.compactMap(\.algorithm.messageHash))
        let whole = try trials.first { $0.algorithm.messageHash == nil }.map {
            try input.readWhole(limit: $0.algorithm.wholeInputLimit)
        }
        let digests =
            try whole.map { whole in
                try hashes.reduce(into: [HashAlgorithm: Bytes]()) { $0[$1] = try $1.digest(of: whole) }
            }
            ?? HashAlgorithm.digests(hashes, of: input)
        return try trials.firstSuccess(passingOver: .verificationFailed) { key, algorithm in
            let prepared = algorithm.messageHash.flatMap { digests[$0] } ?? whole ?? []
            try SignatureRequest(prepared: prepared, algorithm: algorithm, key: key.material).verify(
                signature, with: key.material)
            return (key, algorithm)
        }
    }

    fileprivate func verify(
        _ signature: SSHSignature, of input: OpenFile, among keys: [PublicKey], using chosen: KeyAlgorithm?
    )
        throws -> (PublicKey, KeyAlgorithm)
    {
        guard chosen == nil, !has(.signatureFormat) else {
            throw usageError("an SSH signature names its own algorithm and format, so leave those options out")
        }
        let result = try signature.verify(contentsOf: input, among: keys)
        guard !signature.namespace.elementsEqual((self[.signedNamespace] ?? "file").utf8) else { return result }
        let namespace = String(decoding: signature.namespace, as: UTF8.self).quoted
        throw KeychainError(
            has(.signedNamespace) ? .verificationFailed : .invalidInput,
            "the signature is this key's, but for the namespace \(namespace), not \((self[.signedNamespace] ?? "file").quoted)",
            nextStep: "if that is what it should be for, give --namespace \(namespace)")
    }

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
