/// One fact that a certificate authority keeps. `KeyholdFormats` gives its details their meaning.
///
/// It is stored as a retired certificate of a version that none has. So Keyhold 1.0.0 backs it up and rekeys it, which
/// it would not do for a new class, and yet no query finds it and no certificate is its duplicate.
package struct AuthorityEntry: KeychainItem {
    package enum Kind: UInt8, Sendable {
        case issuance = 1
        case revocation = 2
        /// The number of the last revocation list.
        case listNumber = 3
    }

    package var attributes: ItemAttributes<AuthorityEntry>
    package let kind: Kind
    /// The DER of the authority's name.
    package let issuer: Bytes
    /// The hash of the authority's public key.
    package let keyHash: Bytes
    package let serial: Bytes
    package let details: Fields

    package static let itemClass: ItemClass<AuthorityEntry> = ItemClass(
        recordClass: .certificate, noun: "authority's record", decode: { try AuthorityEntry($0) },
        encode: { [$0.draft] })

    package init(_ kind: Kind, issuer: Bytes, keyHash: Bytes, serial: Bytes, group: String?, details: Fields) {
        (self.kind, self.issuer, self.keyHash, self.serial, self.details) = (kind, issuer, keyHash, serial, details)
        attributes = ItemAttributes(.certificate)
        attributes.accessGroup = group
    }

    init(_ fields: Fields, value: Secret) throws {
        try self.init(
            FoundItem(attributes: StoredAttributes(recordID: 0, fields: fields, isOwned: false), value: value))
    }

    private init(_ found: FoundItem) throws {
        let fields = found.attributes.fields
        guard let kind = fields.entryKind,
            let keyHash = fields[.authorityKeyHash], !keyHash.isEmpty,
            let details = Fields(encoded: Bytes(copying: found.value))
        else {
            throw KeychainError.damagedStore("record \(found.attributes.recordID) is not an authority's record")
        }
        self.init(
            kind, issuer: fields[.issuer] ?? [], keyHash: keyHash, serial: fields[.serialNumber] ?? [], group: nil,
            details: details)
        attributes = ItemAttributes(found.attributes)
    }

    /// Whether a `CRLReason` is that of a key's or an authority's compromise.
    package static func isCompromise(_ reason: Int?) -> Bool { reason == 1 || reason == 2 }

    /// Whether this may take the place of `old`. A revocation may only become a compromise, with all else that it said.
    func mayReplace(_ old: AuthorityEntry) -> Bool {
        guard kind == old.kind, issuer == old.issuer, serial == old.serial,
            attributes.accessGroup == old.attributes.accessGroup
        else { return false }
        guard kind == .revocation else { return kind == .listNumber }
        var kept = old.details
        if !Self.isCompromise(kept[integer: .revocationReason]) { kept = kept.removing([.revocationReason]) }
        return keyHash == old.keyHash && Self.isCompromise(details[integer: .revocationReason])
            && details.overlaid(with: kept) == details
    }

    /// It takes no other attribute, so no guard can keep a revocation from a list or a backup.
    private var draft: Draft {
        var fields = attributes.fields.keeping([.recordClass, .accessGroup]).overlaid(
            with: Fields([
                .issuer: issuer, .serialNumber: serial, .subjectKeyID: [kind.rawValue], .entryKind: [kind.rawValue],
                .authorityKeyHash: keyHash,
            ]))
        fields[integer: .certificateVersion] = 1000 + Int(kind.rawValue)
        return Draft(fields: fields, content: .value(Secret(details.encoded)))
    }
}

extension Query where Item == AuthorityEntry {
    /// The entries of one kind, of every authority, or only those about one serial number.
    package static func entries(_ kind: AuthorityEntry.Kind, serial: Bytes? = nil) -> Query {
        Query().narrowed {
            ($0[.isRetired], $0[.entryKind], $0[.serialNumber]) = (nil, [kind.rawValue], serial)
            // This field has an index, which would be taken before that of the serial number.
            if serial == nil { $0[.subjectKeyID] = [kind.rawValue] }
        }
    }
}

extension Field {
    static let entryKind: Field = Field(160)
    static let authorityKeyHash: Field = Field(161)
    package static let revokedAt: Field = Field(169)
    package static let revocationReason: Field = Field(170)
}

extension Fields {
    /// Whether this is an ``AuthorityEntry``, or a search for some.
    var isAuthorityEntry: Bool { self[flag: .entryKind] }

    var entryKind: AuthorityEntry.Kind? {
        self[integer: .entryKind].flatMap { UInt8(exactly: $0) }.flatMap { AuthorityEntry.Kind(rawValue: $0) }
    }

    /// The conditions that find the key of an entry's authority.
    var authorityKey: Fields { Fields([.publicKeyHash: self[.authorityKeyHash] ?? []]) }
}
