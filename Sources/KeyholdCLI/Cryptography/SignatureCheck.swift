import FoundationEssentials
import KeyholdFormats

/// Checks signatures as a `verify` command line asks, against each version of its key.
struct SignatureCheck {
    let invocation: Invocation
    let keys: [PublicKey]
    let chosen: KeyAlgorithm?

    /// The key that signed, and how.
    func verify(_ signature: SignatureFile, of input: OpenFile) throws -> (PublicKey, KeyAlgorithm) {
        switch signature {
        case .bare(let bytes): try verify(bytes, of: input)
        case .ssh(let signature): try verify(signature, of: input)
        }
    }

    /// Apple's names say whether a signature is DER or raw, and the short ones do not.
    private var namesEncoding: Bool { chosen != nil && invocation.webTokenAlgorithm == nil }

    private func verify(
        _ signature: Bytes, of input: OpenFile
    )
        throws -> (PublicKey, KeyAlgorithm)
    {
        guard !invocation.has(.signedNamespace) else {
            throw invocation.usageError("only an SSH signature has a namespace, and this is not one")
        }
        func algorithm(for key: PublicKey) throws -> KeyAlgorithm {
            let type = key.material.type
            let algorithm = try invocation.encoded(KeyAlgorithm.resolve(chosen, for: .verify, with: type))
            let looksRaw =
                signature.count == 2 * type.byteCount && ECDSASignature.raw(fromDER: signature, curve: type) == nil
            return !namesEncoding && looksRaw && invocation[.signatureFormat] != "der"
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

    private func verify(
        _ signature: SSHSignature, of input: OpenFile
    )
        throws -> (PublicKey, KeyAlgorithm)
    {
        guard chosen == nil, !invocation.has(.signatureFormat) else {
            throw invocation.usageError(
                "an SSH signature names its own algorithm and format, so leave those options out")
        }
        let result = try signature.verify(contentsOf: input, among: keys)
        guard !signature.namespace.elementsEqual((invocation[.signedNamespace] ?? "file").utf8) else { return result }
        let namespace = String(decoding: signature.namespace, as: UTF8.self).quoted
        throw KeychainError(
            invocation.has(.signedNamespace) ? .verificationFailed : .invalidInput,
            "the signature is this key's, but for the namespace \(namespace), not \((invocation[.signedNamespace] ?? "file").quoted)",
            nextStep: "if that is what it should be for, give --namespace \(namespace)")
    }
}
