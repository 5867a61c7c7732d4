import FoundationEssentials
import KeyholdStore

/// Everything about an item but its value. Reading these opens no secret and never prompts.
public struct ItemAttributes<Item>: Hashable, Sendable, CustomStringConvertible, CustomReflectable {
    package var fields: Fields
    private var recordID: Int64?
    /// Whether the keychain that this came from made the token key.
    private(set) var isOwned: Bool = false

    init(_ recordClass: RecordClass) {
        fields = Fields()
        fields.recordClass = recordClass
    }

    init(_ record: Record, in keychain: Keychain) {
        fields = record.fields
        recordID = record.id
        isOwned = fields[.owner] == keychain.core.owner
    }

    init<Other>(_ other: ItemAttributes<Other>) {
        fields = other.fields
        recordID = other.recordID
    }

    /// The namespace that the item is in. Before it is stored, `nil` stands for the keychain's first group.
    public var accessGroup: String? {
        get { fields[text: .accessGroup] }
        set { fields[text: .accessGroup] = newValue }
    }

    /// What guards the item.
    public var accessControl: AccessControl {
        get { fields.accessControl }
        set { fields.accessControl = newValue }
    }

    /// Apple's mark for items that iCloud copies. Nothing is copied here, but it sets the item apart just as it does
    /// there: queries pass such items over unless they ask for them.
    public var isSynchronizable: Bool {
        get { fields[flag: .synchronizable] }
        set { fields[flag: .synchronizable] = newValue }
    }

    /// A name for people to read. It need not be unique.
    public var label: String? {
        get { fields[text: .label] }
        set { fields[text: .label] = newValue }
    }

    /// When the item was added, or `nil` if it has not been.
    public var creationDate: Date? { fields[date: .created] }

    /// When the item was last written, or `nil` if it has not been.
    public var modificationDate: Date? { fields[date: .modified] }

    /// Names the stored item across updates and processes, or is `nil` if it has not been stored.
    public var persistentReference: PersistentReference? {
        recordID.map { PersistentReference(recordID: $0, nonce: fields[.nonce] ?? []) }
    }

    /// The attributes that name the item.
    public var description: String { "\(Item.self)(\(fields.summary))" }

    /// Shows only the description, since some attributes hold whatever a program put there.
    public var customMirror: Mirror { Mirror(self, children: [:]) }
}

extension Fields {
    /// Stored as microseconds since 1970.
    package subscript(date field: Field) -> Date? {
        get { self[integer: field].map { Date(timeIntervalSince1970: Double($0) / 1e6) } }
        set { self[integer: field] = newValue.flatMap { Int(exactly: ($0.timeIntervalSince1970 * 1e6).rounded()) } }
    }

    subscript(data field: Field) -> Data? {
        get { self[field].map { Data($0) } }
        set { self[field] = newValue.map { Bytes($0) } }
    }

    /// The attributes by which a person knows the item.
    var summary: String {
        let names: [(Field, String)] = [
            (.name, "name"), (.service, "service"), (.server, "server"), (.account, "account"), (.tag, "tag"),
            (.label, "label"),
        ]
        return names.compactMap { field, name in
            self[flag: field] ? self[text: field].map { "\(name) \($0.quoted)" } : nil
        }.joined(separator: ", ")
    }
}
