import Keyhold

/// One of Apple's attributes that a field of the record holds.
struct Attribute: Sendable {
    enum Form {
        /// A string or data, which comes back as it was given. Items of the typed API give a string.
        case text
        /// The same, but items of the typed API give data.
        case data
        /// A string or data, which always comes back as data.
        case bytes
        /// A number, or any string in its place.
        case code
        case number
        case flag
        case date
        /// A constant that the typed API may have another word for.
        case word([String: String])
        case keyFamily
        case token
    }

    let name: String
    let field: Field
    let form: Form
    /// Whether an item that lacks it reports it as empty, as Apple does for the parts of a primary key.
    let isAlwaysReported: Bool

    private init(_ key: CFString, _ field: Field, _ form: Form, always: Bool = false) {
        name = key as String
        self.field = field
        self.form = form
        isAlwaysReported = always
    }

    /// The fields that follow from the item itself, so that a caller can only agree with them.
    static let facts: [Field] = [
        .certificateVersion, .subject, .issuer, .serialNumber, .subjectKeyID, .publicKeyHash, .keyFamily, .keyBits,
        .isOnToken,
    ]

    static let common: [Attribute] = [
        Attribute(kSecAttrAccessGroup, .accessGroup, .text), Attribute(kSecAttrLabel, .label, .text),
        Attribute(kSecAttrSynchronizable, .synchronizable, .flag, always: true),
        Attribute(kSecAttrCreationDate, .created, .date), Attribute(kSecAttrModificationDate, .modified, .date),
    ]
    static let certificate: [Attribute] = [
        Attribute(kSecAttrCertificateType, .certificateVersion, .number), Attribute(kSecAttrSubject, .subject, .bytes),
        Attribute(kSecAttrIssuer, .issuer, .bytes), Attribute(kSecAttrSerialNumber, .serialNumber, .bytes),
        Attribute(kSecAttrSubjectKeyID, .subjectKeyID, .bytes),
        Attribute(kSecAttrPublicKeyHash, .publicKeyHash, .bytes),
    ]
    static let key: [Attribute] = [
        Attribute(kSecAttrKeyType, .keyFamily, .keyFamily), Attribute(kSecAttrKeySizeInBits, .keyBits, .number),
        Attribute(kSecAttrApplicationLabel, .applicationLabel, .bytes, always: true),
        Attribute(kSecAttrApplicationTag, .tag, .data, always: true), Attribute(kSecAttrTokenID, .isOnToken, .token),
    ]
    private static let password: [Attribute] = [
        Attribute(kSecAttrAccount, .account, .text, always: true),
        Attribute(kSecAttrDescription, .itemDescription, .text), Attribute(kSecAttrComment, .comment, .text),
        Attribute(kSecAttrCreator, .creator, .code), Attribute(kSecAttrType, .typeCode, .code),
        Attribute(kSecAttrIsInvisible, .isInvisible, .flag), Attribute(kSecAttrIsNegative, .isNegative, .flag),
    ]
    private static let generic: [Attribute] = [
        Attribute(kSecAttrService, .service, .text, always: true), Attribute(kSecAttrGeneric, .generic, .data),
    ]
    private static let internet: [Attribute] = [
        Attribute(kSecAttrServer, .server, .text, always: true), Attribute(kSecAttrPath, .path, .text, always: true),
        Attribute(kSecAttrSecurityDomain, .securityDomain, .text, always: true),
        Attribute(kSecAttrPort, .port, .number, always: true),
        Attribute(kSecAttrProtocol, .scheme, .word(InternetWords.schemes)),
        Attribute(kSecAttrAuthenticationType, .authenticationType, .word(InternetWords.authenticationTypes)),
    ]
    /// Apple publishes no constants for the Curve25519 types, but has these numbers for them.
    private static let families: [Int: KeyType.Family] = [
        42: .rsa, 73: .ellipticCurve, 105: .ed25519, 106: .x25519, 2_147_483_649: .symmetric,
    ]

    static func all(of securityClass: SecurityClass) -> [Attribute] {
        switch securityClass {
        case .genericPassword: common + password + generic
        case .internetPassword: common + password + internet
        case .certificate: common + certificate
        case .key: common + key
        case .identity: common + certificate + key
        }
    }

    func write(_ argument: Argument, to fields: inout Fields) throws {
        var isInOtherForm = false
        switch form {
        case .text, .data, .bytes:
            fields[field] = try argument.bytes()
            if case .text = form { isInOtherForm = !argument.isText }
            if case .data = form { isInOtherForm = argument.isText }
        case .code where argument.isText && argument.integerIfAny == nil:
            fields[field] = try argument.bytes()
            isInOtherForm = true
        case .code, .number: fields[integer: field] = try argument.integer()
        case .flag: fields[flag: field] = try argument.flag()
        case .date:
            fields[date: field] = try argument.cast(to: Date.self, "a date")
            guard fields[field] != nil else { throw argument.mismatch("a date within range") }
        case .word(let words):
            let constant = try argument.constant()
            fields[text: field] = constant == "0" ? "" : words[constant] ?? constant
        case .keyFamily:
            guard let family = Self.families[try argument.integer()] else {
                throw argument.mismatch("a kSecAttrKeyType constant")
            }
            fields[text: field] = family.description
        case .token:
            guard try argument.text() == kSecAttrTokenIDSecureEnclave as String else {
                throw argument.mismatch("kSecAttrTokenIDSecureEnclave")
            }
            fields[flag: field] = true
        }
        if isInOtherForm { fields[.otherForms] = (fields[.otherForms] ?? []) + [field.formMark] }
    }

    func value(in fields: Fields) -> Any? {
        guard let bytes = fields[field] ?? (isAlwaysReported ? [] : nil) else { return nil }
        let isInOtherForm = fields[.otherForms]?.contains(field.formMark) ?? false
        var text: Any { String(validating: bytes, as: UTF8.self).map { $0 as Any } ?? Data(bytes) }
        switch form {
        case .text: return isInOtherForm ? Data(bytes) : text
        case .data: return isInOtherForm ? text : Data(bytes)
        case .bytes: return Data(bytes)
        case .code where isInOtherForm: return text
        case .code, .number, .flag: return NSNumber(value: fields[integer: field] ?? 0)
        case .date: return fields[date: field]
        case .word(let words): return bytes.isEmpty ? nil : words.first { $0.value == fields[text: field] }?.key ?? text
        case .keyFamily:
            return Self.families.first { $0.value == fields.keyType.family }.map { NSNumber(value: $0.key) }
        case .token: return bytes.isEmpty ? nil : kSecAttrTokenIDSecureEnclave as String
        }
    }
}

extension Field {
    /// How `otherForms` lists this field.
    var formMark: UInt8 { UInt8(truncatingIfNeeded: number) }
}
