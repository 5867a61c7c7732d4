import FoundationEssentials

/// Which items a call acts on. Start from a class, such as `.genericPasswords`, and narrow it.
///
/// Every condition must hold, and each is exact and case-sensitive. Results come in the order in which they were added.
public struct Query<Item: KeychainItem>: Hashable, Sendable {
    private(set) var search: Search

    init() {
        let itemClass = Item.itemClass
        search = Search(
            recordClass: itemClass.recordClass, noun: itemClass.noun,
            keySelection: itemClass.joinsPrivateKey ? Search.Selection() : nil)
    }

    var first: Query { limit(min(search.limit, 1)) }

    /// Matches the one item that `reference` names, if it still exists and is of this class.
    public func persistentReference(_ reference: PersistentReference) -> Query {
        var query = narrowed { ($0[.nonce], $0[.synchronizable], $0[.isRetired]) = (reference.nonce, nil, nil) }
        query.search.selection.recordID = reference.recordID
        return query
    }

    /// Matches the label exactly.
    public func label(_ value: String) -> Query { narrowed { $0[text: .label] = value } }

    /// Matches the items of one access group. Otherwise a query sees every group that its keychain sees.
    public func accessGroup(_ value: String) -> Query { narrowed { $0[text: .accessGroup] = value } }

    /// Matches the items of one accessibility.
    public func accessibility(_ value: Accessibility) -> Query { narrowed(by: value.write) }

    /// Matches the items that are marked synchronizable, or with `nil` both kinds. Otherwise only unmarked ones match.
    public func isSynchronizable(_ value: Bool?) -> Query {
        narrowed { $0[number: .synchronizable] = value.map { $0 ? 1 : 0 } }
    }

    /// Stops after the first `count` matches.
    public func limit(_ count: Int) -> Query {
        var query = self
        query.search.limit = max(count, 0)
        return query
    }

    package func narrowed(by change: (inout Fields) -> Void) -> Query {
        var query = self
        change(&query.search.selection.conditions)
        return query
    }
}

extension Query where Item: PasswordItem {
    /// Matches the account exactly.
    public func account(_ value: String) -> Query { narrowed { $0[text: .account] = value } }

    /// Matches the description exactly.
    public func itemDescription(_ value: String) -> Query { narrowed { $0[text: .itemDescription] = value } }

    /// Matches the comment exactly.
    public func comment(_ value: String) -> Query { narrowed { $0[text: .comment] = value } }

    /// Matches the creator code exactly.
    public func creator(_ value: UInt32) -> Query { narrowed { $0[number: .creator] = UInt64(value) } }

    /// Matches the type code exactly.
    public func typeCode(_ value: UInt32) -> Query { narrowed { $0[number: .typeCode] = UInt64(value) } }

    /// Matches the hint that the item is not to be shown exactly.
    public func isInvisible(_ value: Bool) -> Query { narrowed { $0[flag: .isInvisible] = value } }

    /// Matches the hint that no password is to be saved exactly.
    public func isNegative(_ value: Bool) -> Query { narrowed { $0[flag: .isNegative] = value } }
}

extension Query where Item == GenericPassword {
    /// Every generic password.
    public static var genericPasswords: Query { Query() }

    /// Matches the service exactly.
    public func service(_ value: String) -> Query { narrowed { $0[text: .service] = value } }

    /// Matches the program's own data exactly.
    public func generic(_ value: Data) -> Query { narrowed { $0[data: .generic] = value } }
}

extension Query where Item == InternetPassword {
    /// Every internet password.
    public static var internetPasswords: Query { Query() }

    /// Matches the server exactly.
    public func server(_ value: String) -> Query { narrowed { $0[text: .server] = value } }

    /// Matches the protocol's URL scheme exactly.
    public func scheme(_ value: String) -> Query { narrowed { $0[text: .scheme] = value } }

    /// Matches the port exactly.
    public func port(_ value: Int) -> Query { narrowed { $0[integer: .port] = value } }

    /// Matches the path exactly.
    public func path(_ value: String) -> Query { narrowed { $0[text: .path] = value } }

    /// Matches the realm exactly.
    public func securityDomain(_ value: String) -> Query { narrowed { $0[text: .securityDomain] = value } }

    /// Matches the authentication type exactly.
    public func authenticationType(_ value: String) -> Query { narrowed { $0[text: .authenticationType] = value } }

    /// Matches the server and the protocol of `url`, and its port, path and user where it has them.
    ///
    /// If no password has the scheme's default port, that port matches those that were stored with none.
    public func url(_ url: URL) throws -> Query {
        let named = try Fields(url: url).removingEmptyValues
        var query = narrowed { $0 = $0.overlaid(with: named) }
        query.search.takesNoPortAsDefault = true
        return query
    }
}

extension Query where Item: CertificateItem {
    /// Matches the DER of the subject's name exactly.
    public func subject(_ value: Data) -> Query { narrowed { $0[data: .subject] = value } }

    /// Matches the DER of the issuer's name exactly.
    public func issuer(_ value: Data) -> Query { narrowed { $0[data: .issuer] = value } }

    /// Matches the serial number exactly.
    public func serialNumber(_ value: Data) -> Query { narrowed { $0[data: .serialNumber] = value } }

    /// Matches the subject key identifier exactly.
    public func subjectKeyID(_ value: Data) -> Query { narrowed { $0[data: .subjectKeyID] = value } }

    /// Matches the SHA-1 of the public key exactly.
    public func publicKeyHash(_ value: Data) -> Query { narrowed { $0[data: .publicKeyHash] = value } }

    /// Matches the X.509 version exactly.
    public func certificateVersion(_ value: Int) -> Query { narrowed { $0[integer: .certificateVersion] = value } }
}

extension Query where Item: KeyItem {
    /// Matches the tag exactly.
    public func tag(_ value: Data) -> Query { narrowed { $0[data: .tag] = value } }

    /// Matches the application label exactly.
    public func applicationLabel(_ value: Data) -> Query { narrowed { $0[data: .applicationLabel] = value } }

    /// Matches the tag that is the UTF-8 of `value`.
    public func tag(_ value: String) -> Query { tag(Data(value.utf8)) }

    /// Matches the application label that is the UTF-8 of `value`.
    public func applicationLabel(_ value: String) -> Query { applicationLabel(Data(value.utf8)) }

    /// Matches keys of one family and size.
    public func type(_ type: KeyType) -> Query { narrowed { $0.keyType = type } }

    /// Matches keys of one family, whatever their size.
    public func family(_ family: KeyType.Family) -> Query { narrowed { $0[text: .keyFamily] = family.description } }

    /// Matches keys of one size in bits, whatever their family.
    public func bits(_ bits: Int) -> Query { narrowed { $0[integer: .keyBits] = bits } }
}

extension Query where Item == PrivateKey {
    /// Every private key, on the token or in the store.
    public static var privateKeys: Query { Query() }

    /// Matches the current key of this name, or the one version that `NAME@N` picks.
    public func named(_ name: String) -> Query {
        let parts = name.split(separator: "@", omittingEmptySubsequences: false)
        // An empty name would match every key that has none, and no key can be named "@".
        guard parts.first?.isEmpty == false else { return narrowed { $0[text: .name] = "@" } }
        guard parts.count == 2, let version = Int(parts[1]) else { return narrowed { $0[text: .name] = name } }
        return includingRetired().narrowed { ($0[text: .name], $0[integer: .version]) = (String(parts[0]), version) }
    }

    /// Also matches the older versions of names.
    public func includingRetired() -> Query { narrowed { $0[.isRetired] = nil } }

    /// Matches the keys on the token, or those in the store.
    public func location(_ location: KeyLocation) -> Query {
        narrowed { ($0[number: .isOnToken], $0[flag: .isWrapped]) = (location.code, location == .wrapped) }
    }

    /// Matches the private half of `publicKey`.
    public func publicKey(_ publicKey: PublicKey) -> Query {
        narrowed { $0 = $0.overlaid(with: publicKey.attributes.fields.keeping([.publicKey, .publicKeyHash])) }
    }
}

extension Query where Item == Identity {
    /// Every certificate whose private key is in the keychain.
    public static var identities: Query { Query() }

    /// Matches the identities whose private key `keys` matches.
    public func privateKey(_ keys: Query<PrivateKey>) -> Query {
        var query = self
        query.search.keySelection = keys.search.selection
        return query
    }
}

extension Query where Item == X509Certificate {
    /// Every certificate.
    public static var certificates: Query { Query() }
}

extension Query where Item == PublicKey {
    /// Every public key that was stored by itself.
    public static var publicKeys: Query { Query() }
}

extension Query where Item == SecretKey {
    /// Every symmetric key.
    public static var secretKeys: Query { Query() }
}
