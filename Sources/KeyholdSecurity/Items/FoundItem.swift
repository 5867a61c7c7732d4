import Keyhold

/// An item of any class, opened or not.
struct FoundItem {
    /// An identity has its certificate's persistent reference, so Apple's form of it starts with this.
    static let identityPrefix: Data = Data(SecurityClass.identity.rawValue.utf8)

    let securityClass: SecurityClass
    let fields: Fields
    let reference: PersistentReference?
    /// `nil` if only the attributes were read.
    private(set) var item: (any SecurityItem)?

    init<Item: SecurityItem>(attributes: ItemAttributes<Item>) {
        securityClass = Item.securityClass
        fields = attributes.fields
        reference = attributes.persistentReference
    }

    init(_ item: some SecurityItem) {
        self.init(attributes: item.attributes)
        self.item = item
    }

    var certificate: X509Certificate? { (item as? Identity)?.certificate ?? item as? X509Certificate }

    var keyFields: Fields? { securityClass == .key ? fields : (item as? Identity)?.privateKey.attributes.fields }

    var persistentReference: Data? {
        reference.map { (securityClass == .identity ? Self.identityPrefix : Data()) + $0.dataRepresentation }
    }

    /// What `kSecReturnAttributes` gives.
    var attributes: [String: Any] {
        var result: [String: Any] = [kSecClass as String: securityClass.rawValue]
        for attribute in Attribute.all(of: securityClass) { result[attribute.name] = attribute.value(in: fields) }
        result[kSecAttrAccessible as String] = fields.accessControl.accessibility.constant
        result[kSecAttrAccessControl as String] = SecAccessControl((keyFields ?? fields).accessControl)
        if securityClass.hasCertificate {
            result[kSecAttrCertificateEncoding as String] = GivenAttributes.certificateEncoding
        }
        guard let keyFields else { return result }
        for attribute in Attribute.key { result[attribute.name] = attribute.value(in: keyFields) }
        for trait in KeyTrait.allCases { result[trait.rawValue] = NSNumber(value: trait.value(in: keyFields)) }
        return result
    }
}
