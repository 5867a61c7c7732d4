import FoundationEssentials
import Glibc
import KeyholdFormats

extension Option {
    fileprivate static let revocationReason: Option = Option(
        "reason", "REASON", choices: X509Revocation.Reason.all.map(\.description), help: "Why it is revoked")
    fileprivate static let revokedSerial: Option = Option(
        "serial", "HEX", help: "The certificate's serial number, in place of CERT")
    fileprivate static let everyMatch: Option = Option(
        "all", help: "Revoke every certificate that CERT names and that has not expired")
    fileprivate static let previousList: Option = Option(
        "previous", "FILE", help: "An earlier list whose revocations are to be kept, besides the output file's")
}

extension Command {
    static let certRevoke: Command = Command(
        name: "cert revoke", summary: "Revoke a certificate, given by its file, name, ID or serial number",
        operands: ["[CERT]"],
        options: [.key, .authorityCertificate, .revokedSerial, .revocationReason, .everyMatch, .yes],
        needs: [[.key], [.authorityCertificate]],
        example: "keyhold cert revoke --key root --issuer root.pem web.pem --reason key-compromise"
    ) { invocation in
        guard invocation.operands.isEmpty == invocation.has(.revokedSerial) else {
            throw invocation.usageError("give either CERT or --serial")
        }
        let reason = X509Revocation.Reason.all.first { $0.description == invocation[.revocationReason] } ?? .unspecified
        let (serial, file) = try (invocation.serialNumber(), invocation.certificateFile()?.withoutChain)
        let resolver = try AuthorityResolver(invocation)
        let revoker = Revoker(invocation: invocation, authority: resolver.authority, reason: reason)
        if let serial { return try revoker.revoke(serial: serial) }
        let name = invocation.operands[0]
        try revoker.revoke(file?.map { KnownCertificate($0) } ?? resolver.certificates(name), named: name)
    }

    static let certCRL: Command = Command(
        name: "cert crl", summary: "Sign a list of the certificates that an authority has revoked",
        options: [.key, .authorityCertificate, .validFor, .previousList, .certificateFormat, .output],
        needs: [[.key], [.authorityCertificate]],
        example: "keyhold cert crl --key root --issuer root.pem --valid-for 7d --format der -o root.crl"
    ) { invocation in
        let destination = try Destination(
            invocation[.output], for: invocation, sparing: [invocation[.authorityCertificate]])
        let isDER = invocation[.certificateFormat] == "der"
        if isDER { try destination.requireFitForBinary() }
        let (lifetime, given) = try (invocation.duration(.validFor), invocation[.previousList].map(readList))
        let authority = try AuthorityResolver(invocation).authority
        let others = try authority.otherVersionsWithRevocations()
        let list = try destination.takingTurn {
            let previous = try [given, destination.list(of: authority)].compactMap { $0 }
            let list = try needingWrite { try authority.revocationList(lifetime: lifetime, merging: previous) }
            try destination.deliver(
                isDER ? list.derRepresentation : Data(list.pemRepresentation.utf8),
                about: [
                    ("issuer", JSON(authority.certificate.subjectName)), ("number", JSON(list.number)),
                    ("revokedCount", JSON(list.revocations.count)), ("thisUpdate", JSON(list.thisUpdate)),
                    ("nextUpdate", JSON(list.nextUpdate)), ("key", JSON(authority.key.name)),
                    ("version", JSON(authority.key.version)),
                    ("otherVersions", .list(others.map { JSON($0.version) })),
                ])
            return list
        }
        guard !invocation.has(.json) else { return }
        let count = list.revocations.count
        Report.note(
            "listed \(count) revoked certificate\(count == 1 ? "" : "s"); publish the next list before \(JSON(list.nextUpdate).display)"
        )
        for other in others {
            let name = "\(other.name ?? "")@\(other.version ?? 1)"
            Report.note("certificates of \(name.quoted) are revoked too, and need a list that this version has signed")
        }
    }
}

/// Carries out `cert revoke`, and reports what it did.
private struct Revoker {
    let invocation: Invocation
    let authority: CertificateAuthority
    let reason: X509Revocation.Reason

    func revoke(serial: Bytes) throws {
        if let issued = try authority.issuedCertificates(serial: serial).last {
            return try revoke([KnownCertificate(issued)], named: serial.hex)
        }
        // A mistyped number would leave the certificate good, while the user believes it revoked.
        try invocation.confirm(
            "Revoke that number for \(authority.certificate.subjectName.quoted) all the same?",
            because: "no certificate with the serial number \(serial.hex) is recorded")
        try report([(nil, needingWrite { try authority.revoke(serialNumber: Data(serial), reason: reason) })])
    }

    func revoke(_ matches: [KnownCertificate], named name: String) throws {
        let current = matches.filter { !$0.hasExpired }
        let live = current.filter { $0.revocation == nil }
        var chosen = current.isEmpty ? Array(matches.suffix(1)) : current
        if !invocation.has(.everyMatch) {
            chosen = [try (live.isEmpty ? chosen : live).only(matching: name, orElse: ", or add --all")]
        }
        var done: [(summary: CertificateSummary?, revocation: X509Revocation)] = []
        for known in chosen {
            do {
                done.append(
                    try (known.summary, needingWrite { try authority.revoke(known.certificate(), reason: reason) }))
            } catch let error as KeychainError where !done.isEmpty {
                throw error.concerning("only \(done.count) of the \(chosen.count) certificates are revoked")
            }
        }
        try report(done)
    }

    private func report(_ done: [(summary: CertificateSummary?, revocation: X509Revocation)]) throws {
        let reports = done.map { summary, revocation -> JSON in
            [
                "subject": JSON(summary?.subjectName), "serial": JSON(revocation.serialNumber.hex),
                "revoked": JSON(revocation.date), "reason": JSON(revocation.reason.description),
            ]
        }
        let lines = done.map { summary, revocation in
            "\(summary?.subjectName.quoted ?? "the certificate") with the serial number \(revocation.serialNumber.hex) "
                + "is revoked as of \(JSON(revocation.date).display) (\(revocation.reason))"
        }
        if !invocation.has(.json) { lines.forEach(Report.note) }
        try invocation.report.done(
            "verifiers learn of it once you publish a new list with `keyhold cert crl`", .list(reports))
        guard !invocation.has(.json), reason.isCompromise else { return }
        let keys = done.compactMap { $0.summary?.publicKeyHash }
        for issued in try authority.issuedCertificates()
        where issued.revocation == nil && issued.notValidAfter > Date() && keys.contains(issued.summary.publicKeyHash) {
            Report.note(
                "warning: a certificate of the same key is still good; revoke it with --serial \(issued.serialNumber.hex)"
            )
        }
    }
}

private func readList(_ path: String) throws -> X509RevocationList {
    try Input.parse(path, limit: X509RevocationList.sizeLimit) { try X509RevocationList(importing: $0) }
}

private func needingWrite<Result>(_ body: () throws -> Result) throws -> Result {
    do {
        return try body()
    } catch let error as KeychainError where error.code == .readOnly {
        throw error.concerning("revocations and the lists' numbers are kept in the keychain")
    }
}

extension Invocation {
    fileprivate func serialNumber() throws -> Bytes? {
        try self[.revokedSerial].map { text in
            guard let serial = SerialNumber.parse(text) else {
                throw usageError("--serial takes up to 64 bytes in hex, as `openssl x509 -noout -serial` prints them")
            }
            return serial
        }
    }
}

extension Destination {
    /// Of two commands that write one file at once, the one with the later list must write last.
    fileprivate func takingTurn<Result>(_ body: () throws -> Result) throws -> Result {
        let directory = path.map { FileSystem.parent(of: FileSystem.resolved($0) ?? $0) }
        // A directory that can be written need not be one that can be opened or locked.
        let lock = directory.flatMap { try? FileLock(on: OpenFile(path: $0), .exclusive, patience: .seconds(30)) }
        defer { lock?.release() }
        return try body()
    }

    /// The list that is about to be replaced. Anything else there may hold revocations that would be lost.
    fileprivate func list(of authority: CertificateAuthority) throws -> X509RevocationList? {
        guard let path, FileSystem.replaceable(path, isSecret: false) != nil,
            FileSystem.status(of: path)?.st_size ?? 0 > 0
        else { return nil }
        let advice = "keep it, and name another file with -o"
        let list: X509RevocationList
        do {
            list = try readList(path)
        } catch let error as KeychainError {
            throw KeychainError(
                error.code, "the output file is not replaced, since its revocations cannot be read: \(error.reason)",
                nextStep: "\(advice); give this key's last whole list, in a file of its own, with --previous")
        }
        guard !list.isSigned(by: authority.key.publicKey) else { return list }
        let signer = try authority.versionThatSigned(list).map { "\($0.name ?? "")@\($0.version ?? 1)".quoted }
        throw KeychainError(
            .invalidInput,
            "\(path.quoted) is not replaced, since it is the list of \(signer ?? "another authority's key")",
            nextStep: advice + (signer.map { "; each version has its own list, and --key \($0) makes that one" } ?? ""))
    }
}
