import FoundationEssentials
import Keyhold

/// One call of a sigstore KMS plug-in, as `pkg/signature/kms/cliplugin` of sigstore/sigstore sends it.
struct CosignRequest {
    enum Method: String {
        case defaultAlgorithm
        case supportedAlgorithms
        case createKey
        case publicKey
        case signMessage
        case verifySignature
    }

    static let sizeLimit: Int = 1 << 16

    /// By their numbers in Go's `crypto.Hash`.
    private static let hashes: [Int: HashAlgorithm] = [5: .sha256, 6: .sha384, 7: .sha512]

    /// The request as it came.
    let json: Bytes
    let method: Method
    /// What follows `keyhold://`.
    let keyName: String
    /// `nil` if the caller leaves it to the key.
    let hash: HashAlgorithm?
    /// That of the message, if the caller has made it.
    let digest: Bytes?
    /// The one to verify.
    let signature: Bytes?

    init(_ json: Bytes) throws {
        guard json.count <= Self.sizeLimit else {
            throw Self.malformed("is larger than the limit of \(describeSize(Self.sizeLimit))")
        }
        guard let request = try? JSONReader.object(in: json), let methodName = request["methodName"].string,
            let name = request["initOptions"]["keyResourceID"].string
        else { throw Self.malformed("is not a JSON object with methodName and initOptions.keyResourceID") }
        guard let method = Method(rawValue: methodName) else {
            throw KeychainError(
                .unsupported, "the method \(methodName.quoted) is unknown", nextStep: "use a newer Keyhold")
        }
        guard !name.isEmpty else {
            throw KeychainError(.invalidInput, "no key is named", nextStep: "give cosign --key keyhold://NAME")
        }
        let arguments = request[methodName]
        let options =
            arguments.member("signOptions") ?? arguments.member("verifyOptions")
            ?? arguments["publicKeyOptions"]
        let version = [options, request["initOptions"]].compactMap { $0["rpcOptions"]["keyVersion"].string }
            .first { !$0.isEmpty }
        (self.json, self.method, keyName) = (json, method, name + (version.map { "@\($0)" } ?? ""))
        signature = try Self.bytes(arguments["signature"], called: "signature")
        digest = try Self.bytes(options["messageOptions"]["digest"], called: "digest")
        // cosign names SHA-256 whatever the key, and sends a digest by the key's own hash.
        hash =
            try digest.map(Self.hash(of:))
            ?? Self.hash(numbered: options["messageOptions"].member("hashFunc") ?? request["initOptions"]["hashFunc"])
    }

    /// Whether the message follows on standard input.
    var hasMessage: Bool { method == .signMessage || method == .verifySignature }

    var needsKey: Bool { hasMessage || method == .publicKey }

    private static func bytes(_ value: JSON, called name: String) throws -> Bytes? {
        if case .null = value { return nil }
        guard let data = value.string.flatMap({ Data(base64Encoded: $0) }) else {
            throw malformed("has a \(name) that is not base64")
        }
        return data.isEmpty ? nil : Bytes(data)
    }

    private static func hash(of digest: Bytes) throws -> HashAlgorithm {
        if let hash = hashes.values.first(where: { $0.digestSize == digest.count }) { return hash }
        throw malformed("has a digest of \(digest.count) bytes, which is not one of SHA-256, SHA-384 or SHA-512")
    }

    private static func hash(numbered value: JSON) throws -> HashAlgorithm? {
        switch value {
        case .null, .number(0): return nil
        case .number(let number) where hashes[number] != nil: return hashes[number]
        default: throw malformed("asks for another hash than SHA-256, SHA-384 or SHA-512")
        }
    }

    private static func malformed(_ fault: String) -> KeychainError {
        KeychainError(.invalidInput, "the request \(fault)", nextStep: "let cosign run this, with --key keyhold://NAME")
    }
}
