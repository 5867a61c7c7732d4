import FoundationEssentials

/// An X.509 certificate. No two in an access group have the same version, issuer and serial number.
///
/// The keychain keeps certificates and does not judge them: it checks no signature, date or chain.
public struct X509Certificate: CertificateItem {
    /// What the certificate can be found by. Its label starts as the subject's common name.
    public var attributes: ItemAttributes<X509Certificate>
    package let contents: CertificateContents

    /// How the keychain stores certificates.
    public static let itemClass: ItemClass<X509Certificate> = ItemClass(
        recordClass: .certificate, noun: "certificate", decode: { try X509Certificate($0) },
        encode: { [$0.draft] })

    /// Reads the one certificate in PEM, DER, PKCS#7 or PKCS#12 data.
    public init(importing data: some ContiguousBytes, passphrase: PINSource? = nil) throws {
        let all = try Self.all(in: data, passphrase: passphrase)
        guard all.count == 1 else {
            throw KeychainError(
                .invalidInput, "the input holds \(all.count) certificates",
                nextStep: "read them with X509Certificate.all(in:)")
        }
        self = all[0]
    }

    /// Reads the one certificate in data that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        let file = Secret(data)
        self = try await Lane.slowReading.run { try X509Certificate(importing: file, passphrase: passphrase) }
    }

    /// Reads every certificate in PEM, DER, PKCS#7 or PKCS#12 data, in order. It throws if there is none.
    public static func all(in data: some ContiguousBytes, passphrase: PINSource? = nil) throws -> [X509Certificate] {
        try KeyFile(data, for: .certificates, passphrase: passphrase).allCertificates().map(X509Certificate.init)
    }

    /// Reads every certificate in data that may be encrypted, without blocking the caller's thread.
    public static func all(in data: some ContiguousBytes, passphrase: PINSource) async throws -> [X509Certificate] {
        let file = Secret(data)
        return try await Lane.slowReading.run { try all(in: file, passphrase: passphrase) }
    }

    package init(_ contents: CertificateContents) {
        self.contents = contents
        attributes = ItemAttributes(.certificate)
        attributes.fields = attributes.fields.overlaid(with: Self.fields(of: contents))
        attributes.label = contents.summary
    }

    init(_ found: FoundItem) throws {
        guard let contents = CertificateContents(der: found.value) else {
            throw KeychainError.damagedStore(
                "OpenSSL cannot read the certificate in record \(found.attributes.recordID)")
        }
        self.contents = contents
        attributes = ItemAttributes(found.attributes)
    }

    /// The certificate as DER.
    public var derRepresentation: Data { Data(contents.der) }

    /// The certificate as PEM text.
    public var pemRepresentation: String {
        PEMBlock.encode(Secret(contents.der), label: "CERTIFICATE").revealString() ?? ""
    }

    /// The subject in the text form of RFC 4514.
    public var subjectName: String { contents.subjectName }

    /// The issuer in the text form of RFC 4514.
    public var issuerName: String { contents.issuerName }

    /// The start of the certificate's validity.
    public var notValidBefore: Date { contents.notBefore }

    /// The end of the certificate's validity.
    public var notValidAfter: Date { contents.notAfter }

    /// The certified key. It throws if Keyhold does not handle that type of key.
    public var publicKey: PublicKey {
        get throws { try PublicKey(contents.publicKey()) }
    }

    var draft: Draft {
        Draft(
            fields: attributes.fields.removing([.subjectKeyID]).overlaid(with: Self.fields(of: contents)),
            content: .value(Secret(contents.der)))
    }

    private static func fields(of contents: CertificateContents) -> Fields {
        var fields = Fields([
            .subject: contents.subject, .issuer: contents.issuer, .serialNumber: contents.serialNumber,
            .publicKeyHash: contents.publicKeyHash,
        ])
        fields[.subjectKeyID] = contents.subjectKeyID
        fields[integer: .certificateVersion] = contents.version
        return fields
    }
}

extension Keychain {
    /// The stored certificate that signed `certificate`, then the one that signed that, and so on up to a root.
    ///
    /// It ends early where the keychain has no issuer. It says nothing of whether the chain is to be trusted.
    public func issuers(of certificate: X509Certificate) throws -> [X509Certificate] {
        var stored: [Bytes: X509Certificate] = [:]
        return try certificate.contents.issuers { subject in
            let found = try all(.certificates.subject(Data(subject)))
            for candidate in found { stored[candidate.contents.der] = candidate }
            return found.map(\.contents)
        }.compactMap { stored[$0.der] }
    }

    /// The stored certificates that lead from `certificate` up to a root.
    public func issuers(of certificate: X509Certificate) async throws -> [X509Certificate] {
        try await lane(for: .reading).run { try issuers(of: certificate) }
    }
}

extension KeyFile {
    package init(_ data: some ContiguousBytes, for interest: Interest, passphrase: PINSource?) throws {
        let passphrase = passphrase?.remembering()
        try self.init(Secret(data), for: interest) {
            guard let passphrase else {
                throw KeychainError(.authenticationFailed, "the input is encrypted", nextStep: "give its passphrase")
            }
            return try passphrase.secret(
                for: SecretRequest(
                    noun: "passphrase", question: "Passphrase for the file", alternatives: "--passphrase-file"))
        }
    }
}
