import FoundationEssentials
import KeyholdFormats

extension Option {
    fileprivate static let certificateFormat: Option = Option(
        "format", "FORMAT", choices: ["pem", "der"], help: "The format, by default pem")
    fileprivate static let identities: Option = Option(
        "identities", help: "Only the certificates whose private key is in the keychain")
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
        let certificate = try keychain.certificate(invocation.operands[0])
        try invocation.report.details(JSON(certificate, in: keychain, isForPeople: !invocation.has(.json)))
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
            let (id, isStored) = (try other.sha256().prefix(12), other.persistentReference != nil)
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

extension Keychain {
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
    /// What no two certificates in an access group share.
    fileprivate var primaryKey: [Bytes] {
        [Bytes(bigEndian: contents.version), contents.issuer, contents.serialNumber]
    }

    fileprivate func sha256() throws -> String { try HashAlgorithm.sha256.digest(of: derRepresentation).hex }
}

extension JSON {
    fileprivate init(_ certificate: X509Certificate, in keychain: Keychain, isForPeople: Bool = false) throws {
        let key = try keychain.key(of: certificate)
        let hash = try certificate.sha256()
        self.init(
            [
                "id": JSON(String(hash.prefix(12))), "subject": JSON(certificate.subjectName),
                "issuer": JSON(certificate.issuerName),
                "names": JSON(certificate.alternativeNames.map(\.description)), "ca": .bool(certificate.isAuthority),
                "serial": JSON(isForPeople ? certificate.contents.serialText : certificate.serialNumber.hex),
                "notBefore": JSON(certificate.notValidBefore),
                "notAfter": JSON(certificate.notValidAfter),
                "fingerprint": JSON("SHA256:" + hash), "identity": .bool(key != nil), "key": JSON(key?.name),
            ], certificate.attributes)
    }
}
