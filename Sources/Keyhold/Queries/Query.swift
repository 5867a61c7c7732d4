import KeyholdStore

/// Which items a call acts on. Start from a class, such as `.genericPasswords`, and narrow it.
///
/// Every condition must hold, and each is exact and case-sensitive. Results come in the order in which they were added.
public struct Query<Item: KeychainItem>: Hashable, Sendable {
    var selection: Selection = Selection()
    /// For identities, what their keys must match.
    var keySelection: Selection = Selection()
    private(set) var maximumCount: Int = .max

    private init() {}

    /// Matches the one item that `reference` names, if it still exists and is of this class.
    public func persistentReference(_ reference: PersistentReference) -> Query {
        var query = narrowed { ($0[.nonce], $0[.synchronizable], $0[.isRetired]) = (reference.nonce, nil, nil) }
        query.selection.recordID = reference.recordID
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
        query.maximumCount = max(count, 0)
        return query
    }

    package func narrowed(by change: (inout Fields) -> Void) -> Query {
        var query = self
        change(&query.selection.conditions)
        return query
    }

    /// Whether nothing singles out any item within its access group.
    var coversWholeClass: Bool {
        [selection, keySelection].allSatisfy { selection in
            let conditions = selection.conditions.removing([.synchronizable, .isRetired, .accessGroup])
            // An empty service or account is a password's own. For a key, an empty value is more likely an unset
            // variable, and matches every key that lacks the attribute.
            return (Item.self is any PasswordItem.Type ? conditions : conditions.removingEmptyValues).isEmpty
        }
    }
}

struct Selection: Hashable, Sendable {
    var conditions: Fields = Fields([.synchronizable: [], .isRetired: []])
    var recordID: Int64?
}

extension Query where Item == GenericPassword {
    /// Every generic password.
    public static var genericPasswords: Query { Query() }
}

extension Query where Item == InternetPassword {
    /// Every internet password.
    public static var internetPasswords: Query { Query() }
}

extension Query where Item == X509Certificate {
    /// Every certificate.
    public static var certificates: Query { Query() }
}

extension Query where Item == PrivateKey {
    /// Every private key, on the token or in the store.
    public static var privateKeys: Query { Query() }
}

extension Query where Item == PublicKey {
    /// Every public key that was stored by itself.
    public static var publicKeys: Query { Query() }
}

extension Query where Item == SecretKey {
    /// Every symmetric key.
    public static var secretKeys: Query { Query() }
}

extension Query where Item == Identity {
    /// Every certificate whose private key is in the keychain.
    public static var identities: Query { Query() }
}
