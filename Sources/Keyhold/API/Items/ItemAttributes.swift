import FoundationEssentials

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

    init(_ stored: StoredAttributes) { (fields, recordID, isOwned) = (stored.fields, stored.recordID, stored.isOwned) }

    init<Other>(_ other: ItemAttributes<Other>) {
        fields = other.fields
        recordID = other.recordID
    }

    var stored: StoredAttributes { StoredAttributes(recordID: recordID ?? 0, fields: fields, isOwned: isOwned) }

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

extension ItemAttributes where Item: PasswordItem {
    /// The user that the password is for.
    public var account: String {
        get { fields[text: .account] ?? "" }
        set { fields[text: .account] = newValue }
    }

    /// What kind of password it is, for people to read.
    public var itemDescription: String? {
        get { fields[text: .itemDescription] }
        set { fields[text: .itemDescription] = newValue }
    }

    /// A note for people to read.
    public var comment: String? {
        get { fields[text: .comment] }
        set { fields[text: .comment] = newValue }
    }

    /// The four-character code of the program that made the item.
    public var creator: UInt32? {
        get { fields[number: .creator].map(UInt32.init(clamping:)) }
        set { fields[number: .creator] = newValue.map(UInt64.init) }
    }

    /// The four-character code of the item's type.
    public var typeCode: UInt32? {
        get { fields[number: .typeCode].map(UInt32.init(clamping:)) }
        set { fields[number: .typeCode] = newValue.map(UInt64.init) }
    }

    /// A hint that the item should not be shown to people.
    public var isInvisible: Bool {
        get { fields[flag: .isInvisible] }
        set { fields[flag: .isInvisible] = newValue }
    }

    /// A hint that the user chose not to save a password here.
    public var isNegative: Bool {
        get { fields[flag: .isNegative] }
        set { fields[flag: .isNegative] = newValue }
    }
}

extension ItemAttributes where Item == GenericPassword {
    /// What the password is for.
    public var service: String {
        get { fields[text: .service] ?? "" }
        set { fields[text: .service] = newValue }
    }

    /// Any data of the program's own.
    public var generic: Data? {
        get { fields[data: .generic] }
        set { fields[data: .generic] = newValue }
    }
}

extension ItemAttributes where Item == InternetPassword {
    /// The host's name or address.
    public var server: String {
        get { fields[text: .server] ?? "" }
        set { fields[text: .server] = newValue }
    }

    /// The protocol, as a URL's scheme such as `https`, or empty.
    public var scheme: String {
        get { fields[text: .scheme] ?? "" }
        set { fields[text: .scheme] = newValue }
    }

    /// The port, or 0 for none.
    public var port: Int {
        get { fields[integer: .port] ?? 0 }
        set { fields[integer: .port] = newValue }
    }

    /// The path on the server, or empty.
    public var path: String {
        get { fields[text: .path] ?? "" }
        set { fields[text: .path] = newValue }
    }

    /// The realm, or empty.
    public var securityDomain: String {
        get { fields[text: .securityDomain] ?? "" }
        set { fields[text: .securityDomain] = newValue }
    }

    /// How the password is presented, such as `basic`, `digest` or `form`, or empty.
    public var authenticationType: String {
        get { fields[text: .authenticationType] ?? "" }
        set { fields[text: .authenticationType] = newValue }
    }
}

extension ItemAttributes where Item: CertificateItem {
    /// The DER of the subject's name.
    public var subject: Data { fields[data: .subject] ?? Data() }

    /// The DER of the issuer's name.
    public var issuer: Data { fields[data: .issuer] ?? Data() }

    /// The contents of the serial number's DER integer.
    public var serialNumber: Data { fields[data: .serialNumber] ?? Data() }

    /// The subject key identifier, if the certificate has one.
    public var subjectKeyID: Data? { fields[data: .subjectKeyID] }

    /// The SHA-1 of the public key, which joins the certificate to its private key.
    public var publicKeyHash: Data { fields[data: .publicKeyHash] ?? Data() }

    /// The X.509 version, from 1 to 3.
    public var certificateVersion: Int { fields[integer: .certificateVersion] ?? 0 }
}

extension ItemAttributes where Item: KeyItem {
    /// The program's own mark. Several keys may share one.
    public var tag: Data {
        get { fields[data: .tag] ?? Data() }
        set { fields[data: .tag] = newValue }
    }

    /// An identifier for programs. It starts as the SHA-1 of the public key.
    public var applicationLabel: Data {
        get { fields[data: .applicationLabel] ?? Data() }
        set { fields[data: .applicationLabel] = newValue }
    }

    /// The family and size of the key.
    public var type: KeyType { fields.keyType }
}

extension ItemAttributes where Item == PrivateKey {
    /// A name that no other key in the access group has. It holds no `@`, `:` or control character.
    public var name: String? {
        get { fields[text: .name] }
        set { fields[text: .name] = newValue }
    }

    /// Which key of its name this is, from 1, or `nil` if it has no name or has not been stored.
    public var version: Int? { fields[integer: .version] }

    /// Whether a newer version has taken over the name.
    public var isRetired: Bool { fields[flag: .isRetired] }

    /// Where the private half lives.
    public var location: KeyLocation {
        guard fields.isOnToken else { return creationDate == nil ? .memory : .store }
        return fields[flag: .isWrapped] ? .wrapped : .token
    }

    /// What the key may be used for.
    public var uses: KeyUses { fields.keyUses }

    /// Whether this is a token key that was made elsewhere and put there with `importToToken`.
    public var isImported: Bool { fields[flag: .isImported] }

    /// Whether this is a token key that the keychain did not make. Deleting such a key leaves it on the token.
    public var isAdopted: Bool { location == .token && !isOwned }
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

// What a record remembers for Apple's API alone.
extension Field {
    /// The numbers, a byte each, of the fields that were given as data in place of text, or the other way round.
    package static let otherForms: Field = Field(70)
    /// A byte for each of a key's usage attributes: 0 if it was not given, 1 for false and 2 for true.
    package static let usageHints: Field = Field(71)
    /// Set on token keys that stand for CryptoKit's, which are not keychain items on Apple's systems.
    package static let isUnlisted: Field = Field(72)
    /// Set where Apple's API marked the item synchronizable, as iOS allows even with a device-only accessibility.
    package static let toleratesDeviceOnly: Field = Field(73)
}
