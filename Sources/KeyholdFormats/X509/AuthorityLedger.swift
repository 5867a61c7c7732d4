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

    /// The first revocation stands, except that a compromise replaces a lesser reason.
    func revoke(_ serial: Bytes, publicKeyHash: Bytes?, reason: X509Revocation.Reason) throws -> X509Revocation {
        try keychain.transaction { transaction in
            let now = Date(timeIntervalSince1970: Date().timeIntervalSince1970.rounded(.down))
            let revocation = X509Revocation(serialNumber: Data(serial), date: now, reason: reason)
            return try enter(revocation, publicKeyHash: publicKeyHash, in: transaction)
        }
    }

    /// Takes the next list's number and reads its revocations in one transaction, so a higher number never has fewer.
    ///
    /// The number is also never behind the clock, so it goes on rising after an older backup is restored.
    func nextList(after previous: [X509RevocationList]) throws -> (number: Int, revocations: [X509Revocation]) {
        try keychain.transaction { transaction in
            let recorded = try transaction.all(.entries(.revocation)).filter(holds)
            var revocations = Dictionary(grouping: recorded) { Data($0.serial) }.compactMapValues(
                \.standing?.revocation)
            for listed in previous.flatMap(\.revocations) {
                let known = revocations[listed.serialNumber]
                guard known.map({ !$0.reason.isCompromise && listed.reason.isCompromise }) ?? true else { continue }
                let issued = try transaction.all(.entries(.issuance, serial: Bytes(listed.serialNumber)))
                revocations[listed.serialNumber] = try enter(
                    listed, publicKeyHash: issued.last(where: holds)?.details[.publicKeyHash], in: transaction)
            }
            let numbers = try transaction.all(.entries(.listNumber)).filter(holds).map {
                $0.details[integer: .listNumber]
            }
            let last = (numbers + previous.map(\.number)).compactMap { $0 }.max() ?? 0
            let number = max(min(last, .max - 1) + 1, Int(Date().timeIntervalSince1970 * 1e6))
            var details = Fields()
            details[integer: .listNumber] = number
            try transaction.upsert(entry(.listNumber, serial: [], details: details))
            let sorted = revocations.values.sorted { $0.serialNumber.lexicographicallyPrecedes($1.serialNumber) }
            return (number, sorted)
        }
    }

    /// Returns the revocation that stands afterwards.
    private func enter(_ new: X509Revocation, publicKeyHash: Bytes?, in transaction: borrowing KeychainTransaction)
        throws
        -> X509Revocation
    {
        let serial = Bytes(new.serialNumber)
        let held = try transaction.all(.entries(.revocation, serial: serial)).filter(holds)
        if let standing = held.standing {
            // A compromise that was entered by its number alone has yet to learn which key it concerns.
            let namesKey = publicKeyHash != nil && !held.contains { $0.isCompromise && $0.revokedKeyHash != nil }
            guard new.reason.isCompromise, !standing.isCompromise || namesKey else { return standing.revocation }
        }
        let replaced = held.first { $0.issuer == issuer && $0.accessGroup == group }
        let earlier = replaced ?? held.standing
        var details = earlier?.details ?? Fields()
        details[.publicKeyHash] = earlier?.revokedKeyHash ?? publicKeyHash
        if earlier == nil { details[date: .revokedAt] = new.date }
        if earlier?.isCompromise != true { details[integer: .revocationReason] = Int(new.reason.code) }
        let entry = AuthorityEntry(
            .revocation, issuer: issuer, keyHash: replaced?.keyHash ?? keyHash, serial: serial, group: group,
            details: details)
        try transaction.upsert(entry)
        return entry.revocation
    }

    private func entry(_ kind: AuthorityEntry.Kind, serial: Bytes, details: Fields) -> AuthorityEntry {
        AuthorityEntry(kind, issuer: issuer, keyHash: keyHash, serial: serial, group: group, details: details)
    }
}

extension AuthorityEntry {
    var isCompromise: Bool { revocation.reason.isCompromise }

    /// The hash of the key that the revoked certificate was for, if that is known.
    var revokedKeyHash: Bytes? { details[.publicKeyHash] }

    var revocation: X509Revocation {
        X509Revocation(
            serialNumber: Data(serial), date: details[date: .revokedAt] ?? Date(timeIntervalSince1970: 0),
            reason: X509Revocation.Reason(code: UInt8(clamping: details[integer: .revocationReason] ?? 0)))
    }
}

extension [AuthorityEntry] {
    /// The one that counts among the revocations of one certificate. So adding another weakens none.
    var standing: AuthorityEntry? { first(where: \.isCompromise) ?? first }
}

extension Field {
    fileprivate static let listNumber: Field = Field(171)
}
