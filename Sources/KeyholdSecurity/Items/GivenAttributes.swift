import Keyhold

/// The attributes in a caller's dictionary, in the store's terms. They serve as conditions or as changes.
struct GivenAttributes {
    private static let derEncoding: Int = 3

    private(set) var fields: Fields = Fields()
    private(set) var traits: [KeyTrait: Int] = [:]
    private(set) var matchesAnySynchronizable: Bool = false
    private var accessibility: Accessibility?
    private var accessControl: SecAccessControl?

    /// Takes all that is left of `arguments`, and throws if any of it is not an attribute of the class.
    init(_ arguments: Arguments, of securityClass: SecurityClass?) throws {
        var arguments = arguments
        for attribute in securityClass.map(Attribute.all) ?? Attribute.common {
            guard let argument = arguments.take(attribute.name) else { continue }
            if attribute.field == .synchronizable, argument.value as? String == kSecAttrSynchronizableAny as String {
                matchesAnySynchronizable = true
            } else {
                try attribute.write(argument, to: &fields)
            }
        }
        for trait in KeyTrait.allCases where securityClass?.hasKey == true {
            guard let argument = arguments.take(trait.rawValue) else { continue }
            traits[trait] = try trait.isFlag ? (argument.flag() ? 1 : 0) : argument.integer()
            if trait == .keyClass, keyClass == nil { throw argument.mismatch("a kSecAttrKeyClass constant") }
        }
        if securityClass?.hasCertificate == true, let encoding = arguments.take(kSecAttrCertificateEncoding) {
            guard try encoding.integer() == Self.derEncoding else { throw encoding.mismatch("3, for DER") }
        }
        accessibility = try arguments.take(kSecAttrAccessible).map(Accessibility.init)
        accessControl = try arguments.take(kSecAttrAccessControl)?.cast(to: SecAccessControl.self, "a SecAccessControl")
        try arguments.requireAllTaken()
    }

    /// What certificates report beside their fields.
    static var certificateEncoding: NSNumber { NSNumber(value: derEncoding) }

    var keyClass: KeyClass? { traits[.keyClass].flatMap(KeyClass.init) }

    var keyFamily: KeyType.Family? { fields[.keyFamily] == nil ? nil : fields.keyType.family }

    /// The uses that a private key is not to have.
    var deniedUses: KeyUses { KeyUses(traits.filter { $0.value == 0 }.compactMap(\.key.use)) }

    /// What a record must hold to match. An access control is not matched, since programs pass on the one that they
    /// added the item with.
    var conditions: Fields {
        var conditions = fields.removing([.otherForms])
        accessibility?.write(to: &conditions)
        return conditions
    }

    /// The part of an identity's attributes that concerns its certificate.
    func forCertificate() throws -> GivenAttributes {
        var share = try withoutConstraints()
        share.fields = fields.removing(Attribute.key.map(\.field))
        share.traits = [:]
        return share
    }

    /// The part of an identity's attributes that concerns its key.
    var forKey: GivenAttributes {
        var share = self
        share.fields = fields.removing(Attribute.certificate.map(\.field))
        return share
    }

    /// For the public part of an item, which is readable without the user.
    func withoutConstraints() throws -> GivenAttributes {
        var relaxed = self
        relaxed.accessibility = try control()?.accessibility ?? accessibility
        relaxed.accessControl = nil
        return relaxed
    }

    /// Changes what the caller named, and nothing else. A new accessibility leaves the constraints in place.
    func apply(to item: inout Fields) throws {
        guard item.satisfies(fields.keeping(Attribute.facts)) else {
            throw Failure.parameter(
                "an attribute contradicts the key or the certificate", nextStep: "leave out what follows from the item")
        }
        let changes = fields.removing(Attribute.facts + [.created, .modified, .otherForms])
        let renewed = changes.all.map(\.field.formMark)
        let forms =
            (item[.otherForms] ?? []).filter { !renewed.contains($0) }
            + (fields[.otherForms] ?? []).filter(renewed.contains)
        item = item.overlaid(with: changes)
        item[.otherForms] = forms.isEmpty ? nil : forms
        if item[flag: .synchronizable] { item[flag: .toleratesDeviceOnly] = true }
        accessibility?.write(to: &item)
        if let control = try control() { item.accessControl = control }
        for (trait, wanted) in traits { try trait.write(wanted, to: &item) }
    }

    private func control() throws -> AccessControl? {
        guard let control = try accessControl?.enforceable() else { return nil }
        guard let accessibility, control != AccessControl(accessibility) else { return control }
        throw Failure.parameter(
            "kSecAttrAccessible and kSecAttrAccessControl say different things", nextStep: "give only one of them")
    }
}
