import FoundationEssentials
import KeyholdFormats

/// Finds the certificates that a name on the command line stands for.
struct CertificateResolver {
    let keychain: Keychain

    /// The stored certificates with this label, or else of the key with this name, or else with this ID.
    func stored(_ name: String) throws -> [KnownCertificate] {
        var matches = try keychain.all(.certificates.label(name))
        if matches.isEmpty {
            matches = try keychain.all(.identities.privateKey(.privateKeys.named(name))).map(\.certificate)
        }
        if matches.isEmpty, let id = CertificateID(name) {
            matches = try keychain.all(.certificates).filter { try id.matches($0.contents.der) }
        }
        return try matches.map {
            try KnownCertificate($0, revocation: keychain.revocation(of: $0.contents))
        }
    }

    func onlyStored(_ name: String) throws -> X509Certificate { try stored(name).only(matching: name).certificate() }

    /// Those of `records` that are for this name, or else for the key of this name, or else have this serial number or ID.
    func issued(_ name: String, among records: [IssuedCertificate]) throws -> [KnownCertificate] {
        let all = records.map(KnownCertificate.init)
        var matches = all.filter { $0.summary.isNamed(name) }
        if matches.isEmpty {
            let keys = try keychain.attributes(of: .privateKeys.named(name).includingRetired())
            matches = all.filter { known in keys.contains { $0.fields[.publicKeyHash] == known.summary.publicKeyHash } }
        }
        guard matches.isEmpty, name.count >= 8 else { return matches }
        let (serial, id) = (SerialNumber.parse(name), CertificateID(name))
        return try all.filter { try $0.summary.serialNumber == serial || id?.matches($0.summary.der) == true }
    }

    /// What `authority` has signed for this name, be it recorded or only stored.
    func signed(_ name: String, by authority: CertificateAuthority) throws -> [KnownCertificate] {
        let stored = try stored(name).filter { try authority.hasSigned($0.certificate()) }
        let matches = try (stored + issued(name, among: authority.issuedCertificates())).distinct
        guard matches.isEmpty else { return matches }
        throw KeychainError(
            .itemNotFound,
            "\(name.quoted) is no file, and names no recorded or stored certificate of \(authority.certificate.subjectName.quoted)",
            nextStep: "run `keyhold cert list --issued` to see the records, or give the certificate's file")
    }

    /// The newest certificate for this name that is not revoked. Where some are stored, only their renewals compete.
    func latest(_ name: String, onlyIssued: Bool) throws -> KnownCertificate {
        let (stored, records) = try (onlyIssued ? [] : stored(name), keychain.issuedCertificates())
        let renewals = records.filter { record in
            stored.contains {
                $0.summary.publicKeyHash == record.summary.publicKeyHash && $0.summary.subjectName == record.subjectName
            }
        }
        let matches = try stored.isEmpty ? issued(name, among: records) : stored + renewals.map(KnownCertificate.init)
        guard !matches.isEmpty else { throw KeychainError.noCertificate(name) }
        let live = matches.filter { $0.revocation == nil }
        guard let latest = live.filter({ !$0.hasExpired && $0.summary.notBefore <= Date() }).latest ?? live.latest
        else {
            throw KeychainError(
                .itemNotFound, "every certificate that matches \(name.quoted) is revoked",
                nextStep: "issue a new one, or name a revoked one by its ID and without --latest")
        }
        return latest
    }
}

/// The start of a fingerprint, in any of the ways in which programs print that.
private struct CertificateID {
    private let digits: String

    init?(_ text: String) {
        digits = text.lowercased().replacing("sha256:", with: "").replacing(":", with: "")
        guard digits.count >= 8, digits.allSatisfy(\.isHexDigit) else { return nil }
    }

    func matches(_ der: Bytes) throws -> Bool { try HashAlgorithm.sha256.digest(of: der).hex.hasPrefix(digits) }
}

extension Invocation {
    /// The certificates in the file that the operand names. `nil` if there is no such file, and so it is a name.
    func certificateFile() throws -> [X509Certificate]? {
        guard let path = operand(0), path == "-" || FileSystem.status(of: path)?.isDirectory == false else {
            return nil
        }
        return try Input.parse(path) { try X509Certificate.all(in: $0, passphrase: filePassphrase) }
    }
}
