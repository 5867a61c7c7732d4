import FoundationEssentials

/// What a keychain has recorded for one key of an authority, under one name.
struct AuthorityLedger {
    let keychain: Keychain
    /// The DER of the authority's name.
    let issuer: Bytes
    let keyHash: Bytes
    /// The access group of the key, where new entries go.
    let group: String?

    /// To a verifier, one name is one authority whatever key signs its list. And a key keeps its entries though its
    /// name is encoded anew, or it moves to another group.
    func holds(_ entry: AuthorityEntry) -> Bool {
        entry.keyHash == keyHash || (entry.issuer == issuer && entry.accessGroup == group)
    }

    func record(_ certificate: X509Certificate) throws {
        let summary = CertificateSummary(certificate)
        try keychain.add(entry(.issuance, serial: summary.serialNumber, details: summary.details))
    }

    /// The revocation of this certificate, or else one that says that its key is compromised.
    func revocation(concerning certificate: CertificateContents) throws -> X509Revocation? {
        let entries = try keychain.all(.entries(.revocation)).filter(holds)
        let entry =
            entries.last { $0.serial == certificate.serialNumber }
            ?? entries.last {
                $0.details[.publicKeyHash] == certificate.publicKeyHash && $0.revocation.reason.isCompromise
            }
        return entry?.revocation
    }

    /// The first revocation stands, except that a compromise replaces a lesser reason.
    func revoke(_ serial: Bytes, publicKeyHash: Bytes?, reason: X509Revocation.Reason) throws -> X509Revocation {
        try keychain.transaction { transaction in
            let earlier = try transaction.all(.entries(.revocation, serial: serial)).last(where: holds)?.revocation
            if let earlier, earlier.reason.isCompromise || !reason.isCompromise { return earlier }
            let now = Date(timeIntervalSince1970: Date().timeIntervalSince1970.rounded(.down))
            let revocation = X509Revocation(serialNumber: Data(serial), date: earlier?.date ?? now, reason: reason)
            try transaction.upsert(entry(revocation, publicKeyHash: publicKeyHash))
            return revocation
        }
    }

    /// Takes the next list's number and reads its revocations in one transaction, so a higher number never has fewer.
    ///
    /// The number is also never behind the clock, so it goes on rising after an older backup is restored.
    func nextList(after previous: X509RevocationList?) throws -> (number: Int, revocations: [X509Revocation]) {
        try keychain.transaction { transaction in
            let recorded = try transaction.all(.entries(.revocation)).filter(holds).map(\.revocation)
            var revocations = Dictionary(recorded.map { ($0.serialNumber, $0) }) { _, later in later }
            for listed in previous?.revocations ?? [] {
                let known = revocations[listed.serialNumber]
                guard known.map({ !$0.reason.isCompromise && listed.reason.isCompromise }) ?? true else { continue }
                let issued = try transaction.all(.entries(.issuance, serial: Bytes(listed.serialNumber)))
                try transaction.upsert(entry(listed, publicKeyHash: issued.last(where: holds)?.details[.publicKeyHash]))
                revocations[listed.serialNumber] = listed
            }
            let numbers = try transaction.all(.entries(.listNumber)).filter(holds).map {
                $0.details[integer: .listNumber]
            }
            let last = (numbers + [previous?.number]).compactMap { $0 }.max() ?? 0
            let number = max(min(last, .max - 1) + 1, Int(Date().timeIntervalSince1970 * 1e6))
            var details = Fields()
            details[integer: .listNumber] = number
            try transaction.upsert(entry(.listNumber, serial: [], details: details))
            let sorted = revocations.values.sorted { $0.serialNumber.lexicographicallyPrecedes($1.serialNumber) }
            return (number, sorted)
        }
    }

    private func entry(_ revocation: X509Revocation, publicKeyHash: Bytes?) -> AuthorityEntry {
        var details = Fields()
        (details[.publicKeyHash], details[date: .revokedAt]) = (publicKeyHash, revocation.date)
        details[integer: .revocationReason] = Int(revocation.reason.code)
        return entry(.revocation, serial: Bytes(revocation.serialNumber), details: details)
    }

    private func entry(_ kind: AuthorityEntry.Kind, serial: Bytes, details: Fields) -> AuthorityEntry {
        AuthorityEntry(kind, issuer: issuer, keyHash: keyHash, serial: serial, group: group, details: details)
    }
}

/// The revocations of every authority in a keychain.
package struct RevocationIndex {
    private let bySerial: [Bytes: [AuthorityEntry]]

    /// With a `serial`, it answers only for that one, and reads no others.
    package init(_ keychain: Keychain, serial: Bytes? = nil) throws {
        bySerial = Dictionary(grouping: try keychain.all(.entries(.revocation, serial: serial)), by: \.serial)
    }

    package func revocation(of certificate: CertificateContents) -> X509Revocation? {
        bySerial[certificate.serialNumber]?.last { $0.issuer == certificate.issuer }?.revocation
    }

    fileprivate func revocation(of issuance: AuthorityEntry) -> X509Revocation? {
        bySerial[issuance.serial]?.last { $0.issuer == issuance.issuer || $0.keyHash == issuance.keyHash }?.revocation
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
}

extension AuthorityEntry {
    fileprivate var revocation: X509Revocation {
        X509Revocation(
            serialNumber: Data(serial), date: details[date: .revokedAt] ?? Date(timeIntervalSince1970: 0),
            reason: X509Revocation.Reason(code: UInt8(clamping: details[integer: .revocationReason] ?? 0)))
    }
}

extension Field {
    fileprivate static let revokedAt: Field = Field(169)
    fileprivate static let revocationReason: Field = Field(170)
    fileprivate static let listNumber: Field = Field(171)
}
