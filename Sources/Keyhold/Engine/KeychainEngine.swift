/// Everything that can be done with a keychain's items, in terms of fields, secrets and key handles.
///
/// ``Keychain`` turns typed calls into these. Maintenance is not here, since it always opens the keychain's own files.
protocol KeychainEngine: AnyObject, Sendable {
    var home: String { get }
    var isLocked: Bool { get }
    var options: Keychain.Options { get }
    var gate: Gate { get }

    func lock()
    func unlock(pin: PINSource, for caller: Caller) throws
    func close()
    func checkHealth(for caller: Caller) throws
    /// Has the user prove their presence, and returns a ticket that stands for that.
    func approve(for caller: Caller) throws -> Secret

    /// The threads on which `async` calls of this kind run.
    func lane(for work: Lane.Work) -> Lane

    /// The items that `search` matches, oldest first. With their values, it may ask for the user.
    func find(_ search: Search, withValues: Bool, for caller: Caller) throws -> [FoundItem]
    func count(_ search: Search, for caller: Caller) throws -> Int

    /// Runs `body` as one transaction.
    ///
    /// A step may need something that cannot be had while other writers wait, such as the user. If `mayRestart`, that
    /// is seen to and `body` runs again. Otherwise the step throws, and has changed nothing.
    func write<Result>(mayRestart: Bool, for caller: Caller, _ body: (any ItemTransaction) throws -> Result) throws
        -> Result

    func makeKey(_ request: KeyRequest, for caller: Caller) throws -> FoundItem

    /// For each key, why it cannot be used, or `nil` if it can.
    func strandings(of keys: [StoredAttributes], for caller: Caller) throws -> [Stranding.Cause?]

    /// Keeps things alive for as long as the keychain or any key from it is.
    func keep(_ attachments: [any Sendable])
}

/// The steps of one transaction.
protocol ItemTransaction: AnyObject {
    func find(_ search: Search, withValues: Bool) throws -> [FoundItem]
    func count(_ search: Search) throws -> Int
    /// Stores the records that make up one item, its own first. If `decode` refuses the result, nothing is stored.
    func store<Item>(_ drafts: [Draft], noun: String, replacing: Bool, decode: (FoundItem) throws -> Item) throws
        -> Item
    /// Replaces each match with what `change` makes of it, and returns how many there were.
    func update(_ search: Search, allowsWholeClass: Bool, _ change: (FoundItem) throws -> Draft) throws -> Int
    func delete(_ search: Search, reach: DeletionReach) throws -> Int
}

/// Who makes a call, and what they bring to it.
struct Caller: Sendable {
    /// The groups that they see, or `nil` for all. New items go to the first.
    var accessGroups: [String]?
    var authentication: Authentication = Authentication()
    /// If set, a query reports each damaged item here and goes on, where it would throw.
    var onDamagedItem: (@Sendable (KeychainError) -> Void)?
    /// Set where the daemon makes the call for another process.
    var visitor: Visitor?

    func canAccess(_ group: String) -> Bool { accessGroups?.contains { $0.utf8.elementsEqual(group.utf8) } ?? true }

    func requireAccess(to group: String) throws {
        guard !canAccess(group) else { return }
        throw KeychainError(
            .notPermitted, "the access group \(group.quoted) is outside those that the keychain is confined to",
            nextStep: "use a keychain that includes it")
    }
}

/// A ``Query`` without its type.
struct Search: Hashable, Sendable {
    struct Selection: Hashable, Sendable {
        var conditions: Fields = Fields([.synchronizable: [], .isRetired: []])
        var recordID: Int64?
    }

    let recordClass: RecordClass
    /// What messages call the item.
    let noun: String
    var selection: Selection = Selection()
    /// Set for identities, which count only together with a private key that meets this.
    var keySelection: Selection?
    /// Whether a search for the scheme's default port that finds nothing is made again for no port.
    var takesNoPortAsDefault: Bool = false
    var limit: Int = .max

    /// Whether nothing singles out any item within its access group.
    var coversWholeClass: Bool {
        [selection, keySelection ?? Selection()].allSatisfy { selection in
            let conditions = selection.conditions.removing([.synchronizable, .isRetired, .accessGroup])
            // An empty service or account is a password's own. For a key, an empty value is more likely an unset
            // variable, and matches every key that lacks the attribute.
            let isPassword = recordClass == .genericPassword || recordClass == .internetPassword
            return (isPassword ? conditions : conditions.removingEmptyValues).isEmpty
        }
    }
}

/// A stored item's attributes, and what the keychain knows of them.
struct StoredAttributes: Sendable {
    let recordID: Int64
    let fields: Fields
    /// Whether this keychain made the token key.
    let isOwned: Bool
}

struct FoundItem: Sendable {
    let attributes: StoredAttributes
    /// Empty unless it was asked for. A private key has `key` instead.
    var value: Secret = ""
    /// The private key that the item is, or that an identity's certificate belongs to.
    var key: (attributes: StoredAttributes, handle: KeyHandle)?
}

/// A record that is about to be written.
struct Draft {
    enum Content {
        case value(Secret)
        case privateKey(KeyHandle)
    }

    var fields: Fields
    let content: Content
}

/// How much a deletion may take.
enum DeletionReach {
    /// Not a whole class, and at most one token key.
    case narrow
    case broad
    /// One key, which is destroyed even if it was adopted.
    case adopted
}

/// A key that the keychain is to make or to list.
struct KeyRequest: Sendable {
    enum Source: Sendable {
        case generated(KeyType, KeyLocation)
        case importedToToken(KeyHandle)
        case adopted(uri: String)
        /// The next version of the name, like its current one.
        case successor
        /// A key on the token, as the next version of the name.
        case adoptedSuccessor(uri: String)
    }

    let source: Source
    let name: String?
    var options: KeyOptions = KeyOptions()
}
