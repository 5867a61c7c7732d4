import FoundationEssentials

/// A certificate revocation list, or CRL.
public struct X509RevocationList: Sendable {
    package static let sizeLimit: Int = 32 << 20

    let contents: RevocationListContents

    /// Reads PEM or DER, of up to 32 MiB. It does not check the signature.
    public init(importing data: some ContiguousBytes) throws {
        let file = Secret(data)
        guard file.count <= Self.sizeLimit else {
            throw KeychainError(
                .invalidInput, "the file is larger than the limit of \(describeSize(Self.sizeLimit))",
                nextStep: "check that it is the right file")
        }
        let blocks = try PEMBlock.all(in: file) { $0 == "X509 CRL" }
        guard blocks.count <= 1 else {
            throw KeychainError(
                .invalidInput, "the input holds \(blocks.count) revocation lists", nextStep: "put each in its own file")
        }
        self.init(try RevocationListContents(der: blocks.first?.der ?? file))
    }

    init(_ contents: RevocationListContents) { self.contents = contents }

    /// Higher than that of each earlier list of its authority. Only another program's list may have none.
    public var number: Int? { contents.number }

    /// When the list begins to be valid.
    public var thisUpdate: Date { contents.thisUpdate }

    /// When verifiers stop accepting the list. Only another program's list may have no such date.
    public var nextUpdate: Date? { contents.nextUpdate }

    /// The certificates that it revokes.
    public var revocations: [X509Revocation] { contents.entries.map(X509Revocation.init) }

    /// The list as DER.
    public var derRepresentation: Data { Data(contents.der) }

    /// The list as PEM text.
    public var pemRepresentation: String {
        PEMBlock.encode(Secret(contents.der), label: "X509 CRL").revealString() ?? ""
    }

    package func isSigned(by key: PublicKey) -> Bool { contents.isSigned(by: key.material) }
}
