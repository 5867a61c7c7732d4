import FoundationEssentials
import KeyholdFormats

extension Option {
    static let certificateFormat: Option = Option(
        "format", "FORMAT", choices: ["pem", "der"], help: "The format, by default pem")
    fileprivate static let identities: Option = Option(
        "identities", help: "Only the certificates whose private key is in the keychain")
    fileprivate static let issued: Option = Option(
        "issued", help: "Look among the authorities' records of what they issued, not the stored certificates")
    fileprivate static let expiring: Option = Option(
        "expiring", "TIME", help: "Only the stored or issued certificates that end within this time, such as 30d")
    fileprivate static let latest: Option = Option(
        "latest", help: "The newest that matches and is not revoked, be it stored or an authority's record")
    fileprivate static let chain: Option = Option("chain", help: "Add the stored certificates that lead up to its root")
    fileprivate static let onlyCertificates: Option = Option(
        "only-certificates", help: "Take the certificates from a file that also holds keys or anything else")
}

extension Command {
    static let certImport: Command = Command(
        name: "cert import", summary: "Store the certificates in a PEM, DER, PKCS#7 or PKCS#12 file",
        operands: ["[FILE]"],
        options: [.label, .filePassphraseFile, .onlyCertificates],
        example: "keyhold cert import chain.pem"
    ) { invocation in
        var certificates = try Input.parse(invocation.operand(0)) { data -> [X509Certificate] in
            let file = try KeyFile(data, for: .certificates, passphrase: invocation.filePassphrase)
            let certificates = try file.allCertificates().map(X509Certificate.init)
            guard !invocation.has(.onlyCertificates), let remainder = file.remainder(after: []) else {
                return certificates
            }
            throw KeychainError(
                .invalidInput, "the input also holds \(remainder), so nothing was stored",
                nextStep:
                    "add --only-certificates and keep the file, or store a private key with its certificates by `keyhold key import NAME FILE`"
            )
        }
        if let label = invocation[.label] { certificates[0].label = label }
        let keychain = try KeychainAccess(invocation).open()
        let added = try keychain.transaction { try $0.addMissing(certificates) }
        guard !added.isEmpty else {
            throw KeychainError(
                .duplicateItem, "the keychain holds every certificate in the file already",
                nextStep: "run `keyhold cert list` to see them")
        }
        try invocation.report.done(
            "imported \(added.map { ($0.label ?? "").quoted }.joined(separator: ", "))",
            .list(added.map { try KnownCertificate($0).json(in: keychain) }))
    }

    static let certList: Command = Command(
        name: "cert list", summary: "List the certificates", options: [.label, .identities, .issued, .expiring],
        example: "keyhold cert list --expiring 30d"
    ) { invocation in
        let (label, isIssued) = (invocation[.label], invocation.has(.issued))
        let horizon = try invocation.duration(.expiring).map { Date() + Double($0.components.seconds) }
        let query = label.map(Query.certificates.label) ?? .certificates
        let columns = ["id", "label", "key", "notAfter", "issuer", "group", "revoked", "reason"]
        try KeychainAccess(invocation).list(columns: columns, ifEmpty: "there are no such certificates") { keychain in
            let stored = try isIssued ? [] : keychain.all(query.isSynchronizable(nil))
            let revocations = try stored.isEmpty ? nil : RevocationIndex(keychain)
            var listed = try stored.map {
                try KnownCertificate($0, revocation: revocations?.revocation(of: $0.contents))
            }
            if isIssued || horizon != nil {
                let records = try keychain.issuedCertificates().map(KnownCertificate.init)
                let known = Set(listed.map(\.summary.der))
                listed += (horizon == nil ? records : records.withoutReplaced).filter {
                    !known.contains($0.summary.der) && label ?? $0.summary.label == $0.summary.label
                }
            }
            if let horizon {
                listed = listed.filter { $0.summary.notAfter <= horizon }.sorted {
                    $0.summary.notAfter < $1.summary.notAfter
                }
            }
            return try listed.filter { try !invocation.has(.identities) || $0.key(in: keychain) != nil }
                .map { try $0.json(in: keychain) }
        }
    }

    static let certShow: Command = Command(
        name: "cert show", summary: "Describe a certificate, named by its label, its ID, its key's name or its file",
        operands: ["CERT"], options: [.issued, .latest], example: "keyhold cert show example.com"
    ) { invocation in
        let isForPeople = !invocation.has(.json)
        if let file = try invocation.fileToShow() {
            try invocation.report.details(
                KnownCertificate(file[0]).json(in: nil, isForPeople: isForPeople),
                omitting: ["identity", "record", "label", "accessible"])
            if file.count > 1, isForPeople { Report.note("this is the first of the file's \(file.count) certificates") }
            return
        }
        let keychain = try KeychainAccess(invocation).open()
        try invocation.report.details(
            invocation.chosenCertificate(in: keychain).json(in: keychain, isForPeople: isForPeople),
            omitting: ["record"])
    }

    static let certExport: Command = Command(
        name: "cert export", summary: "Print a certificate", operands: ["CERT"],
        options: [.issued, .latest, .chain, .certificateFormat, .output],
        example: "keyhold cert export example.com --latest --chain -o chain.pem"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation)
        let isDER = invocation[.certificateFormat] == "der"
        guard !isDER || !invocation.has(.chain) else {
            throw invocation.usageError("DER holds one certificate, so --chain needs PEM")
        }
        if isDER { try destination.requireFitForBinary() }
        let keychain = try KeychainAccess(invocation).open()
        let chosen = try invocation.chosenCertificate(in: keychain)
        let certificate = try chosen.certificate()
        let chain = try [certificate] + (invocation.has(.chain) ? keychain.issuers(of: certificate) : [])
        let revocations = try [chosen.revocation] + chain.dropFirst().map { try keychain.revocation(of: $0.contents) }
        try destination.deliver(
            isDER ? certificate.derRepresentation : Data(chain.map(\.pemRepresentation).joined().utf8))
        for case (let link, let revocation?) in zip(chain, revocations) {
            Report.note(
                "warning: the certificate of \(link.subjectName.quoted) is revoked as of \(JSON(revocation.date).display) (\(revocation.reason)), so verifiers will reject it"
            )
        }
        guard invocation.has(.chain), let last = chain.last, last.subject != last.issuer else { return }
        Report.note(
            "warning: the chain ends before \(last.issuerName.quoted), whose certificate is not stored; `keyhold cert import` adds it"
        )
    }

    static let certDelete: Command = Command(
        name: "cert delete", summary: "Delete a certificate, and leave its key", operands: ["CERT"],
        example: "keyhold cert delete example.com"
    ) { invocation in
        let keychain = try KeychainAccess(invocation).open()
        let certificate = try CertificateResolver(keychain: keychain).onlyStored(invocation.operands[0])
        let count = try certificate.persistentReference.map {
            try keychain.delete(.certificates.persistentReference($0))
        }
        try invocation.report.done(
            "deleted the certificate \((certificate.label ?? "").quoted)", ["deleted": JSON(count)])
    }
}

extension Invocation {
    fileprivate func chosenCertificate(in keychain: Keychain) throws -> KnownCertificate {
        let (name, resolver) = (operands[0], CertificateResolver(keychain: keychain))
        if has(.latest) { return try resolver.latest(name, onlyIssued: has(.issued)) }
        let matches =
            try has(.issued) ? resolver.issued(name, among: keychain.issuedCertificates()) : resolver.stored(name)
        guard !matches.isEmpty || has(.issued) else {
            throw KeychainError.noCertificate(
                name,
                nextStep: "run `keyhold cert list` to see the certificates, or add --issued for an authority's records")
        }
        return try matches.only(matching: name, orElse: ", or add --latest")
    }

    /// The operand's certificates, if it is a file. A script means a stored certificate even if a file has its name, so
    /// where a PIN is supplied the keychain goes first. Nobody is asked for a PIN to see a file.
    fileprivate func fileToShow() throws -> [X509Certificate]? {
        let name = operands[0]
        guard !has(.issued), !has(.latest), name == "-" || FileSystem.status(of: name)?.isDirectory == false else {
            return nil
        }
        if name == "-" || ["/", "./", "../"].contains(where: name.hasPrefix) { return try certificateFile() }
        guard try has(.pinFile) || has(.pinCommand) || PINSource.isPINInEnvironment() else {
            // A file that holds no certificate, such as the key of that name, is not what was meant.
            return (try? certificateFile()) ?? nil
        }
        do {
            guard try CertificateResolver(keychain: KeychainAccess(self).open()).stored(name).isEmpty else {
                return nil
            }
        } catch let error as KeychainError where error.code == .keychainNotFound {}
        return try certificateFile()
    }
}

extension KeychainTransaction {
    func addMissing(_ certificates: [X509Certificate]) throws -> [X509Certificate] {
        try certificates.missing { try all($0) }.map { try add($0) }
    }
}

extension [X509Certificate] {
    /// Those that `find` does not have yet, each once. It throws if one could not be stored beside the others.
    func missing(from find: (Query<X509Certificate>) throws -> [X509Certificate]) throws -> [X509Certificate] {
        // Many certificates may share a serial number, so each number is looked up only once.
        let stored = try Set(map(\.attributes.serialNumber)).flatMap { try find(.certificates.serialNumber($0)) }
        var known = Dictionary(stored.map { ($0.primaryKey, $0) }) { first, _ in first }
        return try filter { certificate in
            guard let other = known[certificate.primaryKey] else {
                known[certificate.primaryKey] = certificate
                return true
            }
            guard other.derRepresentation != certificate.derRepresentation else { return false }
            let (id, isStored) = (try KnownCertificate(other).sha256().prefix(12), other.persistentReference != nil)
            throw KeychainError(
                .duplicateItem,
                "the certificate \(certificate.subjectName.quoted) has the same issuer and serial number (\(certificate.contents.serialText)) as "
                    + "\(isStored ? "the stored certificate \(id)" : "another in the file"), so nothing was stored",
                nextStep: isStored
                    ? "import it into another --group, or first save the other with `keyhold cert export \(id) -o \(id).pem` and run `keyhold cert delete \(id)`, which leaves its key"
                    : "put each in its own file, and import them into different access groups with --group")
        }
    }
}

extension X509Certificate {
    /// What no two certificates in an access group share.
    fileprivate var primaryKey: [Bytes] {
        [Bytes(bigEndian: contents.version), contents.issuer, contents.serialNumber]
    }
}
