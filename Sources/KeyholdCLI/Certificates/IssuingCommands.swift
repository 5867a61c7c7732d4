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
    fileprivate static let listURL: Option = Option(
        "crl-url", "URL", help: "A distribution point: where the issuer's revocation list is published"
    ).repeating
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
        options: [.key, .subject, .san, .authority, .validFor, .days, .purpose, .pathLength, .output],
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
        operands: ["[REQUEST]"],
        options: [
            .key, .authorityCertificate, .san, .authority, .validFor, .days, .purpose, .pathLength, .listURL, .output,
        ], needs: [[.key], [.authorityCertificate]],
        example: "keyhold cert issue --key root --issuer root.pem web.csr --valid-for 90d -o web.pem"
    ) { invocation in
        let destination = try Destination(
            invocation[.output], for: invocation, sparing: [invocation[.authorityCertificate], invocation.operand(0)])
        let (names, options) = (try invocation.alternativeNames(), try invocation.certificateOptions())
        let request = try Input.parse(invocation.operand(0)) { try X509Request(importing: $0) }
        let resolver = try AuthorityResolver(invocation)
        try invocation.deliver(
            resolver.authority.issue(for: request, names: names.isEmpty ? nil : names, options: options), by: resolver,
            to: destination)
    }

    static let certRenew: Command = Command(
        name: "cert renew", summary: "Sign a certificate again, given by its file, name, ID or serial number",
        operands: ["CERT"], options: [.key, .authorityCertificate, .validFor, .listURL, .output],
        needs: [[.key], [.authorityCertificate]],
        example: "keyhold cert renew --key root --issuer root.pem example.com -o web.pem"
    ) { invocation in
        let (name, file) = (invocation.operands[0], try invocation.certificateFile())
        // A certificate may be renewed in place, unless its file holds more, which would be lost.
        let isAlone = try file?.count == 1 && invocation[.output] != nil && Input.holdsOneCertificate(name)
        let destination = try Destination(
            invocation[.output], for: invocation,
            sparing: [invocation[.authorityCertificate], name].filter {
                !isAlone || $0.flatMap(FileSystem.resolved) != FileSystem.resolved(name)
            })
        let (lifetime, urls) = try (invocation.duration(.validFor), X509Options.checked(urls: invocation.all(.listURL)))
        let resolver = try AuthorityResolver(invocation)
        let old =
            try file?.withoutChain.map { KnownCertificate($0) }.only(
                matching: name, orElse: ", or by a file of its own")
            ?? resolver.certificates(name).oneToRenew(matching: name)
        let issuance = try resolver.authority.renew(old.certificate(), lifetime: lifetime, revocationListURLs: urls)
        try invocation.deliver(issuance, by: resolver, to: destination)
        guard issuance.certificate.isAuthority, !invocation.has(.json) else { return }
        Report.note(
            "store it with `keyhold cert import`, since `--issuer NAME` and `cert export --chain` use only stored certificates"
        )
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
        var options = X509Options(
            isAuthority: has(.authority), lifetime: try lifetime(),
            purposes: has(.purpose)
                ? Set(X509Options.Purpose.all.filter { all(.purpose).contains($0.description) }) : nil,
            pathLength: try number(.pathLength, in: 0...255))
        options.revocationListURLs = try X509Options.checked(urls: all(.listURL))
        return options
    }

    fileprivate func lifetime() throws -> Duration? {
        try refuseTogether(.days, .validFor)
        return try number(.days, in: 1...36_525).map { (days: Int) in .seconds(days * 86_400) } ?? duration(.validFor)
    }

    fileprivate func deliver(
        _ issuance: CertificateAuthority.Issuance, by resolver: AuthorityResolver, to destination: Destination
    ) throws {
        let (authority, failure) = (resolver.authority, issuance.recordingFailure)
        try deliver(
            issuance.certificate, signedBy: authority.key, to: destination, about: [("recorded", .bool(failure == nil))]
        )
        // The certificate is out, so a failure to look for its key must not fail the command.
        if issuance.certificate.contents.publicKeyHash != authority.certificate.contents.publicKeyHash,
            let key = try? resolver.keychain?.retiredKey(of: issuance.certificate), let name = key.name
        {
            Report.note(
                "warning: it certifies \("\(name)@\(key.version ?? 1)".quoted), a retired version; for the current one, run `keyhold cert request` with --key \(name.quoted), and then `keyhold cert issue`"
            )
        }
        guard !has(.json) else { return }
        if issuance.isShortened {
            Report.note(
                "its lifetime is shortened to the end of the issuer's certificate; for a longer one, renew the issuer's and use that, by its file or after `keyhold cert import`"
            )
        }
        guard let failure else { return }
        Report.note("nothing was recorded, so keep the certificate to renew or revoke it: \(failure.reason)")
    }

    fileprivate func deliver(
        _ certificate: X509Certificate, signedBy key: PrivateKey, to destination: Destination,
        about facts: [(name: String, value: JSON)] = []
    ) throws {
        let names = JSON(certificate.alternativeNames.map(\.description))
        let end = JSON(certificate.notValidAfter)
        try destination.deliver(
            certificate.pemRepresentation,
            about: [
                ("subject", JSON(certificate.subjectName)), ("issuer", JSON(certificate.issuerName)), ("names", names),
                ("ca", .bool(certificate.isAuthority)), ("serial", JSON(certificate.serialNumber.hex)),
                ("notAfter", end),
            ] + facts + [("key", JSON(key.name)), ("version", JSON(key.version))])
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
    /// The certificate's key, if it is here only as a version that has been rotated out.
    fileprivate func retiredKey(of certificate: X509Certificate) throws -> ItemAttributes<PrivateKey>? {
        let keys = Query.privateKeys.narrowed { $0[.publicKeyHash] = certificate.contents.publicKeyHash }
        return try count(keys) > 0 ? nil : attributes(of: keys.includingRetired()).first
    }
}

extension Input {
    fileprivate static func holdsOneCertificate(_ path: String) throws -> Bool {
        guard FileSystem.status(of: path)?.isRegularFile == true else { return false }
        return try parse(path) { file in
            let blocks = try PEMBlock.all(in: file)
            return blocks.map(\.label) == ["CERTIFICATE"]
        }
    }
}

extension [KnownCertificate] {
    /// The latest, even if it is revoked: renewing an earlier one would undo that. They must be for one subject.
    fileprivate func oneToRenew(matching name: String) throws -> KnownCertificate {
        let live = filter { $0.revocation == nil && !$0.hasExpired }
        guard Set(live.map(\.summary.subjectName)).count <= 1, let latest else { return try live.only(matching: name) }
        return latest
    }
}
