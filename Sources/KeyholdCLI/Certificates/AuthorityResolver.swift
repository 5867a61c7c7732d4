import FoundationEssentials
import KeyholdFormats

extension Option {
    static let authorityCertificate: Option = Option(
        "issuer", "CERT", help: "The key's own certificate: a file, or the label, ID or key of a stored one")
}

/// Finds the authority that `--key` and `--issuer` name.
struct AuthorityResolver {
    let authority: CertificateAuthority
    /// `nil` where a URI and a file have made it needless.
    let keychain: Keychain?

    /// The file may hold a whole chain, and the name may have been rotated since the certificate was made.
    init(_ invocation: Invocation) throws {
        let (name, source) = (try invocation.required(.key), try invocation.required(.authorityCertificate))
        let isFile = source == "-" || source.contains("/") || FileSystem.exists(source)
        let read =
            isFile
            ? try Input.parse(source) { try X509Certificate.all(in: $0, passphrase: invocation.filePassphrase) } : nil
        let resolver = try KeyResolver(invocation)
        let keys = try resolver.keys(name, everyVersion: true)
        let keychain = try isFile && TokenAdministration.isURI(name) ? nil : resolver.keychain()
        let certificates = try (read ?? keychain?.certificates(source, of: keys) ?? []).map(\.contents)
        let byKey = Dictionary(grouping: certificates) { try? $0.publicKey() }
        let now = Date()
        for key in keys {
            // A key may have been certified more than once, as when its certificate was renewed.
            let own = byKey[key.publicKey.material] ?? []
            let good = try own.filter { try own.count == 1 || keychain?.revocation(of: $0) == nil }
            guard let issuer = (good.isEmpty ? own : good).max(by: { $0.fitness(at: now) < $1.fitness(at: now) })
            else { continue }
            authority = try CertificateAuthority(
                key: key, certificate: X509Certificate(issuer), others: certificates, keychain: keychain)
            self.keychain = keychain
            return
        }
        throw KeychainError(
            .invalidInput, "\(source.quoted) is not a certificate of the signing key",
            nextStep: "give the authority's own certificate and key")
    }

    /// What the authority has signed for this name.
    func certificates(_ name: String) throws -> [KnownCertificate] {
        guard let keychain else {
            throw KeychainError(
                .itemNotFound, "\(name.quoted) is no file, and a key that is named by its URI has no records",
                nextStep: "give the certificate's file")
        }
        return try CertificateResolver(keychain: keychain).signed(name, by: authority)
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
        guard named.isEmpty else { return named }
        let stored = try CertificateResolver(keychain: self).stored(source)
        guard !stored.isEmpty else {
            throw KeychainError.noCertificate(
                source,
                nextStep:
                    "give --issuer the certificate's file, or store it with `keyhold cert import`; `keyhold cert export NAME --latest` prints one that was issued here"
            )
        }
        return [try stored.only(matching: source).certificate()]
    }
}

extension CertificateContents {
    /// Higher for the better of two issuer's certificates.
    fileprivate func fitness(at now: Date) -> (Int, Date) { (isAuthority && notBefore <= now ? 1 : 0, notAfter) }
}

extension [X509Certificate] {
    /// The first certificate of a file, and any others of its issuer. The rest are taken to be its chain.
    var withoutChain: [X509Certificate] {
        guard let first else { return [] }
        return [first] + dropFirst().filter { $0.issuer == first.issuer && $0.subject != first.issuer }
    }
}
