import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let subject: Option = Option("subject", "DN", help: "The subject, as CN=a,O=b or /O=b/CN=a")
    fileprivate static let san: Option = Option("san", "NAME", help: "A DNS name, IP address, e-mail address or URI")
        .repeating
    fileprivate static let authority: Option = Option("ca", help: "For a certificate authority, which may sign others")
    fileprivate static let days: Option = Option(
        "days", "N", help: "How long it is valid (default: 365, or 3650 with --ca)")
    fileprivate static let purpose: Option = Option(
        "purpose", "USE", choices: X509Options.Purpose.all.map(\.description), help: "What it is for, by default TLS"
    ).repeating
    fileprivate static let pathLength: Option = Option(
        "path-length", "N", help: "With --ca, how many more authorities may follow it")
    fileprivate static let issuer: Option = Option(
        "issuer", "CERT", help: "The key's own certificate: a file, or the label, ID or key of a stored one")
}

extension Command {
    static let certRequest: Command = Command(
        name: "cert request", summary: "Make a certificate signing request",
        options: [.key, .subject, .san, .authority, .output],
        needs: [[.key], [.subject]],
        example: "keyhold cert request --key web --subject CN=example.com --san example.com -o web.csr"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation)
        let (subject, names) = (try invocation.checkedSubject(), try invocation.alternativeNames())
        let request = try KeyResolver(invocation).key(invocation.required(.key)).certificateRequest(
            subject: subject, names: names, isAuthority: invocation.has(.authority))
        try destination.deliver(
            request.pemRepresentation,
            about: [
                ("subject", JSON(request.subjectName)), ("names", JSON(request.alternativeNames.map(\.description))),
            ])
    }

    static let certSelfSign: Command = Command(
        name: "cert self-sign", summary: "Make a self-signed certificate, or with --ca a root",
        options: [.key, .subject, .san, .authority, .days, .purpose, .pathLength, .output],
        needs: [[.key], [.subject]],
        example: "keyhold cert self-sign --key root --subject 'CN=Example Root' --ca -o root.pem"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation)
        let (subject, names) = (try invocation.checkedSubject(), try invocation.alternativeNames())
        let options = try invocation.certificateOptions()
        let key = try KeyResolver(invocation).key(invocation.required(.key))
        try invocation.deliver(
            key.selfSignedCertificate(subject: subject, names: names, options: options), signedBy: key, to: destination)
    }

    static let certIssue: Command = Command(
        name: "cert issue", summary: "Certify a request's key, subject and names; --san replaces the names",
        operands: ["[REQUEST]"], options: [.key, .issuer, .san, .authority, .days, .purpose, .pathLength, .output],
        needs: [[.key], [.issuer]],
        example: "keyhold cert issue --key root --issuer root.pem web.csr --days 90 -o web.pem"
    ) { invocation in
        let destination = try Destination(
            invocation[.output], for: invocation, sparing: [invocation[.issuer], invocation.operand(0)])
        let (names, options) = (try invocation.alternativeNames(), try invocation.certificateOptions())
        let request = try Input.parse(invocation.operand(0)) { try X509Request(importing: $0) }
        let (key, chain) = try invocation.issuingKey()
        try invocation.deliver(
            key.issueCertificate(for: request, under: chain, names: names.isEmpty ? nil : names, options: options),
            signedBy: key, to: destination)
    }
}

extension Invocation {
    /// Checked here too, so that a mistake is reported before the PIN is asked for.
    fileprivate func checkedSubject() throws -> String {
        let subject = try required(.subject)
        _ = try SubjectName.der(from: subject)
        return subject
    }

    fileprivate func alternativeNames() throws -> [X509AlternativeName] {
        try all(.san).map { try X509AlternativeName($0) }
    }

    fileprivate func certificateOptions() throws -> X509Options {
        X509Options(
            isAuthority: has(.authority),
            lifetime: try number(.days, in: 1...36_525).map { (days: Int) in .seconds(days * 86_400) },
            purposes: has(.purpose)
                ? Set(X509Options.Purpose.all.filter { all(.purpose).contains($0.description) }) : nil,
            pathLength: try number(.pathLength, in: 0...255))
    }

    /// The file may hold a whole chain, and the name may have been rotated since the certificate was made.
    fileprivate func issuingKey() throws -> (PrivateKey, IssuerChain) {
        let (name, source) = (try required(.key), try required(.issuer))
        let isFile = source == "-" || source.contains("/") || FileSystem.exists(source)
        let read =
            isFile ? try Input.parse(source) { try X509Certificate.all(in: $0, passphrase: filePassphrase) } : nil
        let resolver = try KeyResolver(self)
        let keys = try resolver.keys(name, everyVersion: true)
        let keychain = try isFile && TokenAdministration.isURI(name) ? nil : resolver.keychain()
        let certificates = try (read ?? keychain?.certificates(source, of: keys) ?? []).map(\.contents)
        let byKey = Dictionary(grouping: certificates) { try? $0.publicKey() }
        let now = Date()
        for key in keys {
            // A key may have been certified more than once, as when its certificate was renewed.
            guard let issuer = byKey[key.publicKey.material]?.max(by: { $0.fitness(at: now) < $1.fitness(at: now) })
            else { continue }
            let chain = try IssuerChain(issuer) { certificate in
                // One that has expired here may well have been renewed elsewhere.
                let stored = try keychain?.all(.certificates.subject(Data(certificate.issuer))) ?? []
                return certificates + stored.map(\.contents).filter { $0.notAfter > now }
            }
            return (key, chain)
        }
        throw KeychainError(
            .invalidInput, "\(source.quoted) is not a certificate of the signing key",
            nextStep: "give the authority's own certificate and key")
    }

    fileprivate func deliver(_ certificate: X509Certificate, signedBy key: PrivateKey, to destination: Destination)
        throws
    {
        let names = JSON(certificate.alternativeNames.map(\.description))
        let end = JSON(certificate.notValidAfter)
        try destination.deliver(
            certificate.pemRepresentation,
            about: [
                ("subject", JSON(certificate.subjectName)), ("issuer", JSON(certificate.issuerName)), ("names", names),
                ("ca", .bool(certificate.isAuthority)), ("serial", JSON(certificate.serialNumber.hex)),
                ("notAfter", end), ("key", JSON(key.name)), ("version", JSON(key.version)),
            ])
        let lacksHost = !certificate.isAuthority && !certificate.alternativeNames.contains(where: \.isHost)
        if lacksHost, all(.purpose).contains("server") {
            Report.note("warning: it has no alternative name of a host, so TLS clients will reject it; --san adds one")
        }
        guard !has(.json) else { return }
        Report.note(
            "certified \(certificate.subjectName.quoted)\(certificate.isAuthority ? " as an authority" : "") until \(end.display)"
        )
        if let name = key.name, let version = key.version, key.isRetired || version > 1 {
            let remark = key.isRetired ? ", a retired version, to which the issuer's certificate belongs" : ""
            Report.note("it is signed with \("\(name)@\(version)".quoted)\(remark)")
        }
        if !names.display.isEmpty {
            Report.note("its names are \(names.display)")
        } else if !certificate.isAuthority, !has(.purpose) {
            Report.note("it has no alternative name, which a TLS server needs; --san adds one")
        }
    }
}

extension Keychain {
    /// The certificates of these keys that `source` names by their label or their key, or else the one with that ID.
    fileprivate func certificates(_ source: String, of keys: [PrivateKey]) throws -> [X509Certificate] {
        let named = try keys.flatMap { key in
            let hash = try HashAlgorithm.sha1.digest(of: key.publicKey.material.publicBytes)
            let isKey = key.name.map { [$0, "\($0)@\(key.version ?? 1)"].contains(source) } ?? false
            return try all(.certificates.publicKeyHash(Data(hash))).filter { isKey || $0.label == source }
        }
        return try named.isEmpty ? [certificate(source)] : named
    }
}

extension CertificateContents {
    /// Higher for the better of two issuer's certificates.
    fileprivate func fitness(at now: Date) -> (Int, Date) { (isAuthority && notBefore <= now ? 1 : 0, notAfter) }
}
