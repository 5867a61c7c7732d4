import Keyhold

/// An item of the typed API, as Apple's calls see it.
protocol SecurityItem: KeychainItem {
    static var securityClass: SecurityClass { get }
    /// Every item of this type that Apple's calls can reach.
    static var listed: Query<Self> { get }

    /// What `kSecReturnData` gives.
    func data() throws -> Data
    /// What `kSecReturnRef` gives.
    func object(options: CallOptions) -> AnyObject?
    /// An item of this kind that holds `data`. Its attributes are the caller's to fill in.
    func replacement(holding data: Data) throws -> Self
    /// The item as it is to be added with these attributes.
    func described(by given: GivenAttributes) throws -> Self
}

extension SecurityItem {
    func object(options: CallOptions) -> AnyObject? { nil }

    func described(by given: GivenAttributes) throws -> Self { try changed(by: given) }

    func changed(by given: GivenAttributes, data: Data? = nil) throws -> Self {
        var item = self
        if let data {
            item = try replacement(holding: data)
            let facts = item.attributes.fields.keeping(Attribute.facts)
            item.attributes.fields = attributes.fields.removing(Attribute.facts).overlaid(with: facts)
        }
        try given.apply(to: &item.attributes.fields)
        return item
    }
}

extension GenericPassword: SecurityItem {
    static var securityClass: SecurityClass { .genericPassword }
    static var listed: Query<Self> { .genericPasswords }

    func data() -> Data { value.revealData() }

    func replacement(holding data: Data) -> Self { Self(value: Secret(data)) }
}

extension InternetPassword: SecurityItem {
    static var securityClass: SecurityClass { .internetPassword }
    static var listed: Query<Self> { .internetPasswords }

    func data() -> Data { value.revealData() }

    func replacement(holding data: Data) -> Self { Self(server: "", value: Secret(data)) }
}

extension X509Certificate: SecurityItem {
    static var securityClass: SecurityClass { .certificate }
    static var listed: Query<Self> { .certificates }

    init(der: Data) throws {
        guard der.count <= KeyFile.sizeLimit, let contents = CertificateContents(der: der) else {
            throw Failure.parameter("the data is not an X.509 certificate", nextStep: "pass one certificate as DER")
        }
        self.init(contents)
    }

    func data() -> Data { derRepresentation }

    func object(options: CallOptions) -> AnyObject? { SecCertificate(self) }

    func replacement(holding data: Data) throws -> Self { try Self(der: data) }
}

extension PrivateKey: SecurityItem {
    static var securityClass: SecurityClass { .key }
    static var listed: Query<Self> { Query.privateKeys.narrowed { $0[flag: .isUnlisted] = false } }

    func data() throws -> Data { try export(as: .raw).revealData() }

    func object(options: CallOptions) -> AnyObject? { SecKey(self, options: options) }

    func replacement(holding data: Data) throws -> Self {
        guard !attributes.location.needsToken, attributes.name == nil else {
            throw Failure.parameter(
                "a token key or a named key cannot be overwritten", nextStep: "add the new key under another tag")
        }
        return try blamingInput { try Self(rawRepresentation: data, family: attributes.type.family) }
            .dropping(KeyUses(rawValue: ~attributes.uses.rawValue))
    }

    func described(by given: GivenAttributes) throws -> Self {
        try (given.deniedUses.isEmpty ? self : dropping(given.deniedUses)).changed(by: given)
    }
}

extension PublicKey: SecurityItem {
    static var securityClass: SecurityClass { .key }
    static var listed: Query<Self> { .publicKeys }

    func data() -> Data { rawRepresentation }

    func object(options: CallOptions) -> AnyObject? { SecKey(self) }

    func replacement(holding data: Data) throws -> Self {
        try blamingInput { try Self(rawRepresentation: data, family: attributes.type.family) }
    }
}

extension SecretKey: SecurityItem {
    static var securityClass: SecurityClass { .key }
    static var listed: Query<Self> { .secretKeys }

    func data() -> Data { value.revealData() }

    func replacement(holding data: Data) throws -> Self { try Self(rawRepresentation: data) }
}

extension Identity: SecurityItem {
    static var securityClass: SecurityClass { .identity }
    static var listed: Query<Self> { .identities }

    func data() -> Data { certificate.derRepresentation }

    func object(options: CallOptions) -> AnyObject? { SecIdentity(self, options: options) }

    func replacement(holding data: Data) throws -> Self {
        throw Failure.parameter("an identity has no data of its own", nextStep: "update its certificate or its key")
    }

    func described(by given: GivenAttributes) throws -> Self {
        try Self(
            certificate: certificate.described(by: given.forCertificate()),
            privateKey: privateKey.described(by: given.forKey))
    }
}

extension Argument {
    /// The item behind a `kSecValueRef`.
    func referencedItem() throws -> any SecurityItem {
        switch value {
        case let key as SecKey: return key.item
        case let certificate as SecCertificate: return certificate.certificate
        case let identity as SecIdentity: return identity.item
        default: throw mismatch("a SecKey, a SecCertificate or a SecIdentity")
        }
    }
}
