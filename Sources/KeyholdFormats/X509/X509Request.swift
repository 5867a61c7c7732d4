import FoundationEssentials

/// A certificate signing request (PKCS#10) whose signature is right.
///
/// That proves only that its sender holds the key. Whether they own its names is for the issuer to judge.
public struct X509Request: Sendable {
    let contents: RequestContents
    /// The key that is to be certified.
    public let publicKey: PublicKey

    /// Reads PEM or DER.
    ///
    /// - Throws: `verificationFailed` if the signature is wrong.
    public init(importing data: some ContiguousBytes) throws { try self.init(RequestContents(file: Secret(data))) }

    init(_ contents: RequestContents) throws {
        self.contents = contents
        publicKey = try PublicKey(contents.key)
    }

    /// The subject in the text form of RFC 4514.
    public var subjectName: String { contents.subjectName }

    /// The DNS names, IP addresses, e-mail addresses and URIs that it asks for.
    public var alternativeNames: [X509AlternativeName] {
        contents.names.compactMap { $0.map(X509AlternativeName.init(checked:)) }
    }

    /// The request as DER.
    public var derRepresentation: Data { Data(contents.der) }

    /// The request as PEM text.
    public var pemRepresentation: String {
        PEMBlock.encode(Secret(contents.der), label: "CERTIFICATE REQUEST").revealString() ?? ""
    }
}
