import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let certificateFormat: Option = Option(
        "format", "FORMAT", choices: ["pem", "der"], help: "The format, by default pem")
    fileprivate static let identities: Option = Option(
        "identities", help: "Only the certificates whose private key is in the keychain")
}

extension Command {
    static let certImport: Command = Command(
        name: "cert import", summary: "Store the certificates in a PEM, DER or PKCS#12 file", operands: ["[FILE]"],
        options: [.label, .filePassphraseFile],
        example: "keyhold cert import chain.pem"
    ) { invocation in
        var certificates = try Input.parse(invocation.operand(0)) {
            try X509Certificate.all(in: $0, passphrase: invocation.filePassphrase)
        }
        if let label = invocation[.label] { certificates[0].label = label }
        let keychain = try KeychainAccess(invocation).open()
        let added = try keychain.addMissing(certificates)
        guard !added.isEmpty else {
            throw KeychainError(
                .duplicateItem, "the keychain holds every certificate in the file already",
                nextStep: "run `keyhold cert list` to see them")
        }
        try invocation.report.done(
            "imported \(added.map { ($0.label ?? "").quoted }.joined(separator: ", "))",
            .list(added.map { try JSON($0, in: keychain) }))
    }

    static let certList: Command = Command(
        name: "cert list", summary: "List the certificates", options: [.label, .identities],
        example: "keyhold cert list --identities"
    ) { invocation in
        let query = invocation[.label].map(Query.certificates.label) ?? .certificates
        let columns = ["id", "label", "key", "notAfter", "issuer", "group"]
        try KeychainAccess(invocation).list(columns: columns, ifEmpty: "there are no such certificates") { keychain in
            try keychain.all(query.isSynchronizable(nil))
                .filter { try !invocation.has(.identities) || keychain.key(of: $0) != nil }
                .map { try JSON($0, in: keychain) }
        }
    }

    static let certShow: Command = Command(
        name: "cert show", summary: "Describe a certificate, named by its label, its ID or its key's name",
        operands: ["CERT"], example: "keyhold cert show example.com"
    ) { invocation in
        let keychain = try KeychainAccess(invocation).open()
        try invocation.report.details(JSON(keychain.certificate(invocation.operands[0]), in: keychain))
    }

    static let certExport: Command = Command(
        name: "cert export", summary: "Print a certificate", operands: ["CERT"],
        options: [.certificateFormat, .output], example: "keyhold cert export example.com -o cert.pem"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation)
        let isDER = invocation[.certificateFormat] == "der"
        if isDER { try destination.requireFitForBinary() }
        let certificate = try KeychainAccess(invocation).open().certificate(invocation.operands[0])
        try destination.deliver(isDER ? certificate.derRepresentation : Data(certificate.pemRepresentation.utf8))
    }

    static let certDelete: Command = Command(
        name: "cert delete", summary: "Delete a certificate, and leave its key", operands: ["CERT"],
        example: "keyhold cert delete example.com"
    ) { invocation in
        let keychain = try KeychainAccess(invocation).open()
        let certificate = try keychain.certificate(invocation.operands[0])
        let count = try certificate.persistentReference.map {
            try keychain.delete(.certificates.persistentReference($0))
        }
        try invocation.report.done(
            "deleted the certificate \((certificate.label ?? "").quoted)", ["deleted": JSON(count)])
    }
}

extension Keychain {
    /// Adds, as one transaction, the certificates that are not here yet.
    func addMissing(_ certificates: [X509Certificate]) throws -> [X509Certificate] {
        guard !certificates.isEmpty else { return [] }
        return try transaction { transaction in
            var added: [X509Certificate] = []
            for certificate in certificates {
                let known = try transaction.all(.certificates.publicKeyHash(certificate.publicKeyHash))
                if !known.contains(where: { $0.derRepresentation == certificate.derRepresentation }) {
                    added.append(try transaction.add(certificate))
                }
            }
            return added
        }
    }

    fileprivate func key(of certificate: X509Certificate) throws -> ItemAttributes<PrivateKey>? {
        guard let publicKey = try? certificate.publicKey else { return nil }
        return try attributes(of: .privateKeys.includingRetired().publicKey(publicKey).limit(1)).first
    }

    func certificate(_ name: String) throws -> X509Certificate {
        var matches = try all(.certificates.label(name))
        if matches.isEmpty { matches = try all(.identities.privateKey(.privateKeys.named(name))).map(\.certificate) }
        if matches.isEmpty, name.count >= 8 {
            let digits = name.lowercased().replacing("sha256:", with: "").replacing(":", with: "")
            matches = try all(.certificates).filter { try digits.count >= 8 && $0.sha256().hasPrefix(digits) }
        }
        guard let certificate = matches.first else {
            throw KeychainError(
                .itemNotFound, "no certificate has the label, ID or key \(name.quoted)",
                nextStep: "run `keyhold cert list` to see the certificates")
        }
        guard matches.count == 1 else {
            let ids = try matches.map { try $0.sha256().prefix(12) }.joined(separator: ", ")
            throw KeychainError(
                .ambiguous, "\(matches.count) certificates match \(name.quoted): \(ids)", nextStep: "name one by its ID"
            )
        }
        return certificate
    }
}

extension X509Certificate {
    fileprivate func sha256() throws -> String { try HashAlgorithm.sha256.digest(of: derRepresentation).hex }
}

extension JSON {
    fileprivate init(_ certificate: X509Certificate, in keychain: Keychain) throws {
        let key = try keychain.key(of: certificate)
        let hash = try certificate.sha256()
        self.init(
            [
                "id": JSON(String(hash.prefix(12))), "subject": JSON(certificate.subjectName),
                "issuer": JSON(certificate.issuerName),
                "names": JSON(certificate.alternativeNames.map(\.description)), "ca": .bool(certificate.isAuthority),
                "serial": JSON(certificate.serialNumber.hex), "notBefore": JSON(certificate.notValidBefore),
                "notAfter": JSON(certificate.notValidAfter),
                "fingerprint": JSON("SHA256:" + hash), "identity": .bool(key != nil), "key": JSON(key?.name),
            ], certificate.attributes)
    }
}
