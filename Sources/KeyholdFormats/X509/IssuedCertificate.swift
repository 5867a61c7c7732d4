import FoundationEssentials

/// An authority's record of a certificate that it issued. It is not an item, so no query finds it.
public struct IssuedCertificate: Sendable {
    package let summary: CertificateSummary
    let entry: AuthorityEntry
    /// `nil` unless it has been revoked.
    public let revocation: X509Revocation?

    /// The subject in the text form of RFC 4514.
    public var subjectName: String { summary.subjectName }

    /// The contents of the serial number's DER integer.
    public var serialNumber: Data { Data(summary.serialNumber) }

    /// The end of the certificate's validity.
    public var notValidAfter: Date { summary.notAfter }

    /// The certificate itself. It is parsed at each use, which the other properties do not need.
    public var certificate: X509Certificate {
        get throws {
            guard let contents = CertificateContents(der: summary.der) else {
                throw KeychainError.damagedStore(
                    "OpenSSL cannot read the issued certificate \(summary.serialNumber.hex)")
            }
            return X509Certificate(contents)
        }
    }

    package var attributes: ItemAttributes<AuthorityEntry> { entry.attributes }
}

/// What listings and searches need of a certificate. It is recorded too, since parsing thousands would take seconds.
package struct CertificateSummary: Sendable {
    package let der: Bytes
    package let serialNumber: Bytes
    package let label: String
    package let subjectName: String
    package let issuerName: String
    /// The alternative names with their prefixes.
    package let names: [String]
    package let notBefore: Date
    package let notAfter: Date
    package let publicKeyHash: Bytes
    package let isAuthority: Bool

    package init(_ certificate: X509Certificate) {
        let contents = certificate.contents
        (der, serialNumber, label) = (contents.der, contents.serialNumber, contents.summary)
        (subjectName, issuerName) = (contents.subjectName, contents.issuerName)
        names = certificate.alternativeNames.map(\.description)
        (notBefore, notAfter) = (contents.notBefore, contents.notAfter)
        (publicKeyHash, isAuthority) = (contents.publicKeyHash, contents.isAuthority)
    }

    init(_ entry: AuthorityEntry) {
        let details = entry.details
        (der, serialNumber, label) = (details[.issuedDER] ?? [], entry.serial, details[text: .label] ?? "")
        (subjectName, issuerName) = (details[text: .subjectText] ?? "", details[text: .issuerText] ?? "")
        names = (details[text: .alternativeNames] ?? "").split(separator: " ").map(String.init)
        (notBefore, notAfter) = (details[date: .notBefore] ?? .distantPast, details[date: .notAfter] ?? .distantPast)
        (publicKeyHash, isAuthority) = (details[.publicKeyHash] ?? [], details[flag: .isAuthority])
    }

    var details: Fields {
        var details = Fields([.publicKeyHash: publicKeyHash, .issuedDER: der])
        (details[text: .label], details[text: .subjectText]) = (label, subjectName)
        (details[text: .issuerText], details[text: .alternativeNames]) = (issuerName, names.joined(separator: " "))
        (details[date: .notBefore], details[date: .notAfter]) = (notBefore, notAfter)
        details[flag: .isAuthority] = isAuthority
        return details
    }

    /// Whether `name` is its common name, its whole subject or one of its alternative names, in any case.
    package func isNamed(_ name: String) -> Bool {
        let values = names.map { String($0.drop { $0 != ":" }.dropFirst()) }
        let wanted = name.lowercased()
        return !name.isEmpty && ([label, subjectName] + names + values).contains { $0.lowercased() == wanted }
    }
}

extension Field {
    fileprivate static let issuedDER: Field = Field(162)
    fileprivate static let subjectText: Field = Field(163)
    fileprivate static let issuerText: Field = Field(164)
    fileprivate static let alternativeNames: Field = Field(165)
    fileprivate static let notBefore: Field = Field(166)
    fileprivate static let notAfter: Field = Field(167)
    fileprivate static let isAuthority: Field = Field(168)
}
