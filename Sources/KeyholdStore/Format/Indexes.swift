import KeyholdBase

// Which fields make a record unique, and which it can be found by.
extension RecordClass {
    var primaryKey: [Field] {
        let own: [Field] =
            switch self {
            case .genericPassword: [.account, .service]
            case .internetPassword: [.account, .server, .securityDomain, .scheme, .authenticationType, .port, .path]
            case .certificate: [.certificateVersion, .issuer, .serialNumber]
            case .privateKey, .publicKey, .secretKey:
                [.keyFamily, .keyBits, .applicationLabel, .tag, .name, .version, .isOnToken]
            case .presenceKey, .pivFiller: [.publicKeyHash]
            case .tokenFile: [.path]
            case .wrappingNote: [.wrappingKeyID]
            }
        return [.accessGroup, .synchronizable] + own
    }

    /// The sets of fields that have an index, the most selective first.
    private var indexes: [[Field]] {
        switch self {
        case .genericPassword: [[.account, .service], [.label], [.account], [.service]]
        case .internetPassword: [[.account, .server], [.label], [.server], [.account]]
        case .certificate: [[.publicKeyHash], [.subjectKeyID], [.subject], [.label], [.serialNumber]]
        case .privateKey, .publicKey, .secretKey: [[.name], [.publicKeyHash], [.applicationLabel], [.tag], [.label]]
        case .presenceKey, .pivFiller, .tokenFile, .wrappingNote: []
        }
    }

    /// The indexes in which `fields` have a value throughout. The last, of no fields, holds the whole class.
    func indexes(covering fields: Fields) -> [[Field]] {
        indexes.filter { $0.allSatisfy { fields[flag: $0] } } + [[]]
    }

    /// What is hashed for an index entry or a primary key. The fields go by number, however they are listed above.
    func indexInput(_ names: [Field], from fields: Fields, isPrimary: Bool) -> Bytes {
        names.sorted { $0.number < $1.number }.reduce(into: [isPrimary ? 1 : 2, rawValue]) {
            $0 += $1.encode(fields[$1] ?? [])
        }
    }
}

extension Fields {
    /// Without knowing the class, the record could not be filed under its indexes.
    func knownClass() throws -> RecordClass {
        guard let recordClass else {
            throw KeychainError(
                .newerFormat, "the store holds an item of a class that this Keyhold does not know",
                nextStep: "upgrade Keyhold")
        }
        return recordClass
    }
}
