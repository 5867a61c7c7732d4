import FoundationEssentials

/// The revocations of every authority in a keychain. One counts for a certificate only if its signer's ledger holds it.
package struct RevocationIndex {
    private let keychain: Keychain
    private let bySerial: [Bytes: [AuthorityEntry]]

    /// With a `serial`, it answers only for that one, and reads no others.
    package init(_ keychain: Keychain, serial: Bytes? = nil) throws {
        self.keychain = keychain
        bySerial = Dictionary(grouping: try keychain.all(.entries(.revocation, serial: serial)), by: \.serial)
    }

    package func revocation(of certificate: CertificateContents) throws -> X509Revocation? {
        guard let entries = bySerial[certificate.serialNumber] else { return nil }
        let ledgers = try ledgers(ofSignerOf: certificate, consulting: entries)
        return entries.filter { entry in ledgers.contains { $0.holds(entry) } }.standing?.revocation
    }

    /// A revocation that says that the key with this hash is compromised.
    ///
    /// It is taken on the word of an authority's `versions`, of those of the key that signed its `certificate`, and of
    /// any authority in its access group. Others must not be able to stop an authority by naming a key.
    func compromise(ofKey hash: Bytes, for versions: [PrivateKey], certificate: CertificateContents) throws
        -> X509Revocation?
    {
        let entries = bySerial.values.joined().filter { $0.isCompromise && $0.revokedKeyHash == hash }
        guard !entries.isEmpty else { return nil }
        let above = try signers(of: certificate, consulting: entries).flatMap { try keychain.versions(of: $0) }
        let ledgers =
            try ledgers(ofSignerOf: certificate, consulting: entries)
            + above.map { ledger(of: $0, issuer: certificate.issuer) }
            + versions.map { ledger(of: $0, issuer: certificate.subject) }
        return entries.filter { entry in
            entry.accessGroup == versions.first?.accessGroup || ledgers.contains { $0.holds(entry) }
        }.map(\.revocation).min { $0.date < $1.date }
    }

    fileprivate func revocation(of issuance: AuthorityEntry) -> X509Revocation? {
        let ledger = AuthorityLedger(
            keychain: keychain, issuer: issuance.issuer, keyHash: issuance.keyHash, group: issuance.accessGroup)
        return bySerial[issuance.serial]?.filter(ledger.holds).standing?.revocation
    }

    private func ledger(of key: PrivateKey, issuer: Bytes) -> AuthorityLedger {
        AuthorityLedger(keychain: keychain, issuer: issuer, keyHash: key.hash, group: key.accessGroup)
    }

    /// The certificate's own word for its signer is enough for that key's entries, which so outlast the key.
    private func ledgers(ofSignerOf certificate: CertificateContents, consulting entries: [AuthorityEntry]) throws
        -> [AuthorityLedger]
    {
        let named = AuthorityLedger(
            keychain: keychain, issuer: certificate.issuer, keyHash: certificate.authorityKeyID ?? [], group: nil)
        guard !entries.allSatisfy(named.holds) else { return [named] }
        return try [named]
            + signers(of: certificate, consulting: entries).map { ledger(of: $0, issuer: certificate.issuer) }
    }

    /// The keychain's entries of the key that signed `certificate`, if it or one of `entries` names a version of that key.
    private func signers(of certificate: CertificateContents, consulting entries: [AuthorityEntry]) throws
        -> [PrivateKey]
    {
        let hashes = Set(entries.map(\.keyHash) + [certificate.authorityKeyID].compactMap { $0 })
        return try hashes.flatMap { hash in try keychain.all(Query.everyKey.narrowed { $0[.publicKeyHash] = hash }) }
            .flatMap { try keychain.versions(of: $0) }.filter { certificate.isSigned(byKey: $0.publicKey.material) }
    }
}

extension Keychain {
    package func revocation(of certificate: CertificateContents) throws -> X509Revocation? {
        try RevocationIndex(self, serial: certificate.serialNumber).revocation(of: certificate)
    }

    /// What every authority here has issued, oldest first.
    package func issuedCertificates(serial: Bytes? = nil) throws -> [IssuedCertificate] {
        let revocations = try RevocationIndex(self, serial: serial)
        return try all(.entries(.issuance, serial: serial)).map {
            IssuedCertificate(summary: CertificateSummary($0), entry: $0, revocation: revocations.revocation(of: $0))
        }
    }

    /// The key as the keychain has it, and then the other versions of its name. It is empty if the keychain lacks the key.
    func versions(of key: PrivateKey) throws -> [PrivateKey] {
        let listed = try all(Query.everyKey.publicKey(key.publicKey))
        guard let own = listed.first(where: { $0.persistentReference == key.persistentReference }) ?? listed.first
        else {
            return []
        }
        guard let name = own.name, let group = own.accessGroup else { return [own] }
        return try [own] + all(Query.everyKey.named(name).accessGroup(group)).filter { $0.hash != own.hash }
    }
}

extension Query where Item == PrivateKey {
    fileprivate static var everyKey: Query { Query.privateKeys.includingRetired().isSynchronizable(nil) }
}

extension PublicKey {
    var hash: Bytes { attributes.fields[.publicKeyHash] ?? [] }
}

extension PrivateKey {
    var hash: Bytes { publicKey.hash }
}
