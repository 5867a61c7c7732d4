import FoundationEssentials
import KeyholdPKCS11
import KeyholdStore

/// A private key. It has the same methods whether it lives on the token, in the store or only in memory.
///
/// Finding a key never prompts. Its access control applies each time that it is used.
public struct PrivateKey: KeyItem, CustomStringConvertible, CustomReflectable {
    /// What the key can be found by.
    public var attributes: ItemAttributes<PrivateKey>
    /// The public half. It can be given a tag of its own and added to the keychain.
    public let publicKey: PublicKey
    private(set) var custody: Custody

    /// How the keychain stores private keys.
    public static let itemClass: ItemClass<PrivateKey> = ItemClass(
        recordClass: .privateKey, noun: "key", guardsEachUse: true, decode: { try PrivateKey($0.record, in: $1) },
        encode: { [$0.draft] })

    /// Makes a temporary key in memory. Adding it to a keychain stores it as an exportable key.
    public init(type: KeyType = .p256) throws { try self.init(KeyMaterial.generate(type)) }

    /// Reads and checks a key: PKCS#8 (encrypted or not), PKCS#1, SEC1, PKCS#12, X9.63, JWK or unencrypted OpenSSH.
    public init(importing data: some ContiguousBytes, passphrase: PINSource? = nil) throws {
        try self.init(KeyFile(data, for: .privateKey, passphrase: passphrase).onlyPrivateKey())
    }

    /// Reads the form that Apple exports, and checks the key: X9.63 on the NIST curves, PKCS#1 DER for RSA, and 32
    /// bytes for Ed25519 and X25519.
    public init(rawRepresentation: some ContiguousBytes, family: KeyType.Family) throws {
        let material = try KeyMaterial.privateKey(Secret(rawRepresentation), family: family)
        try material.checkPair()
        try self.init(material)
    }

    package init(_ material: KeyMaterial) throws {
        var fields = Fields()
        fields.recordClass = .privateKey
        try fields.describe(material)
        fields.keyUses = KeyUses(of: material.type)
        try self.init(Custody(.memory(material), fields: fields))
    }

    init(_ record: Record, in keychain: Keychain) throws {
        try self.init(Custody(.keychain(keychain, record), fields: record.fields))
        attributes = ItemAttributes(record, in: keychain)
    }

    init(_ custody: Custody) throws {
        self.custody = custody
        publicKey = try PublicKey(custody.publicKey)
        attributes = ItemAttributes(.privateKey)
        attributes.fields = custody.fields
    }

    /// The key's type, place and name.
    public var description: String {
        let parts = [attributes.type.name, "in \(attributes.location)", attributes.fields.summary]
        return "PrivateKey(\(parts.filter { !$0.isEmpty }.joined(separator: ", ")))"
    }

    /// Shows only the description.
    public var customMirror: Mirror { Mirror(self, children: [:]) }

    /// The `pkcs11:` URI by which other programs find a token key, or `nil` for any other key.
    public var uri: String? {
        custody.tokenInfo.map { TokenKeyInfo.uri(id: custody.fields[.objectID] ?? [], on: $0).description }
    }

    /// The same key, using `authentication` when its access control asks for it.
    public func authenticated(with authentication: Authentication) -> PrivateKey {
        var key = self
        key.custody = Custody(custody, authentication: authentication)
        return key
    }

    /// Whether this very key can sign, decrypt or agree with `algorithm`. For a token key that the keychain made or
    /// adopted, the answer comes from trying it then.
    public func supports(_ operation: KeyOperation, _ algorithm: KeyAlgorithm) -> Bool {
        custody.supports(operation, algorithm)
    }

    /// The key in an external format, encrypted under `passphrase` if one is given.
    ///
    /// - Throws: `notExportable` for a token key.
    public func export(as format: KeyFormat = .pem, passphrase: Secret? = nil) throws -> Secret {
        try custody.perform(.exportKey) {
            try format.encode(privateKey: custody.exportableMaterial(), passphrase: passphrase)
        }
    }

    var draft: Draft { Draft(fields: attributes.fields, content: .privateKey(custody)) }
}
