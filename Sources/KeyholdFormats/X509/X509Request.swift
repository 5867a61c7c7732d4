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
    public init(importing data: some ContiguousBytes) throws {
        let file = Secret(data)
        try KeyFile.requireWithinLimit(file)
        let blocks = try PEMBlock.all(in: file) { $0.hasSuffix("CERTIFICATE REQUEST") }
        guard blocks.count <= 1 else {
            throw KeychainError(
                .invalidInput, "the input holds \(blocks.count) requests", nextStep: "put each in its own file")
        }
        let isBinary = file.withPointer(\.pointee) == 0x30
        let bare = { try isBinary ? nil : LooseBase64.decode(SavedText.utf8(from: Bytes(copying: file))) }
        try self.init(RequestContents(der: blocks.first?.der ?? bare() ?? file))
    }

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
