import FoundationEssentials
import KeyholdFormats

/// A certificate as the commands find and show it: a stored one, one in a file, or an authority's record of one.
struct KnownCertificate {
    private enum Source {
        case item(X509Certificate)
        case record(IssuedCertificate)
    }

    private let source: Source
    let summary: CertificateSummary
    let revocation: X509Revocation?

    init(_ certificate: X509Certificate, revocation: X509Revocation? = nil) {
        (source, summary, self.revocation) = (.item(certificate), CertificateSummary(certificate), revocation)
    }

    init(_ issued: IssuedCertificate) {
        (source, summary, revocation) = (.record(issued), issued.summary, issued.revocation)
    }

    func certificate() throws -> X509Certificate {
        switch source {
        case .item(let certificate): certificate
        case .record(let issued): try issued.certificate
        }
    }

    var hasExpired: Bool { summary.notAfter < Date() }

    func sha256() throws -> String { try HashAlgorithm.sha256.digest(of: summary.der).hex }

    func key(in keychain: Keychain) throws -> ItemAttributes<PrivateKey>? {
        let keys = Query.privateKeys.includingRetired().narrowed { $0[.publicKeyHash] = summary.publicKeyHash }
        return try keychain.attributes(of: keys.limit(1)).first
    }

    func json(in keychain: Keychain?, isForPeople: Bool = false) throws -> JSON {
        let (key, hash) = try (keychain.flatMap(key(in:)), sha256())
        let serial = try isForPeople ? certificate().contents.serialText : summary.serialNumber.hex
        let isRecord = if case .record = source { true } else { false }
        let own: KeyValuePairs<String, JSON> = [
            "id": JSON(String(hash.prefix(12))), "subject": JSON(summary.subjectName),
            "issuer": JSON(summary.issuerName), "names": JSON(summary.names), "ca": .bool(summary.isAuthority),
            "serial": JSON(serial), "notBefore": JSON(summary.notBefore), "notAfter": JSON(summary.notAfter),
            "fingerprint": JSON("SHA256:" + hash), "identity": .bool(key != nil), "key": JSON(key?.name),
            "record": .bool(isRecord), "revoked": JSON(revocation?.date),
            "reason": JSON(revocation?.reason.description),
        ]
        switch source {
        case .item(let certificate): return JSON(own, certificate.attributes)
        case .record(let issued):
            var attributes = issued.attributes
            attributes.label = summary.label
            return JSON(own, attributes)
        }
    }
}

extension [KnownCertificate] {
    /// The one that began last. Of several that began in one second, it is the one that came last.
    var latest: KnownCertificate? { reversed().max { $0.summary.notBefore < $1.summary.notBefore } }

    /// Each certificate once, as it first comes.
    var distinct: [KnownCertificate] {
        var seen: Set<Bytes> = []
        return filter { seen.insert($0.summary.der).inserted }
    }

    /// Those that still need attention when they expire: not revoked, and with no successor.
    ///
    /// Two machines may share a name. So one with another key is a successor only once the earlier has expired.
    var withoutReplaced: [KnownCertificate] {
        let live = filter { $0.revocation == nil }
        func name(_ known: KnownCertificate) -> [String] { [known.summary.subjectName] + known.summary.names.sorted() }
        func nameAndKey(_ known: KnownCertificate) -> [String] { name(known) + [known.summary.publicKeyHash.hex] }
        let (byName, byKey) = (
            Dictionary(live.map { (name($0), $0.summary.notAfter) }) { Swift.max($0, $1) },
            Dictionary(live.map { (nameAndKey($0), $0.summary.notAfter) }) { Swift.max($0, $1) }
        )
        return live.filter { $0.summary.notAfter == ($0.hasExpired ? byName[name($0)] : byKey[nameAndKey($0)]) }
    }

    /// The only one, where `self` is what `name` matches.
    func only(matching name: String, orElse advice: String = "") throws -> KnownCertificate {
        guard let first else { throw KeychainError.noCertificate(name) }
        guard count > 1 else { return first }
        let ids = try suffix(20).map { try $0.sha256().prefix(12) }.joined(separator: ", ")
        throw KeychainError(
            .ambiguous, "\(count) certificates match \(name.quoted): \(count > 20 ? "…, " : "")\(ids)",
            nextStep: "name one by its ID\(advice)")
    }
}

extension KeychainError {
    static func noCertificate(
        _ name: String,
        nextStep: String =
            "run `keyhold cert list` to see the certificates, or `keyhold cert list --issued` for the records"
    ) -> KeychainError {
        KeychainError(
            .itemNotFound, "no certificate has the label, ID or key \(name.quoted)",
            nextStep: nextStep)
    }
}
