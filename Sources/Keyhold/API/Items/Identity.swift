import FoundationEssentials

/// A certificate with its private key.
///
/// An identity is not stored as such: one exists wherever the keychain holds both parts, however they arrived. Adding
/// one adds the parts that are missing. Deleting one deletes the certificate, and the key too unless another
/// certificate uses it. Updating one changes the certificate's attributes.
public struct Identity: CertificateItem {
    /// The certificate.
    public private(set) var certificate: X509Certificate
    /// The key that it certifies.
    public let privateKey: PrivateKey

    /// The certificate's attributes.
    public var attributes: ItemAttributes<Identity> {
        get { ItemAttributes(certificate.attributes) }
        set { certificate.attributes = ItemAttributes(newValue) }
    }

    /// How the keychain finds identities.
    public static let itemClass: ItemClass<Identity> = ItemClass(
        recordClass: .certificate, noun: "identity", joinsPrivateKey: true,
        decode: { try Identity(certificate: X509Certificate($0), privateKey: PrivateKey($0)) },
        encode: { [$0.certificate.draft, $0.privateKey.draft] })

    /// Joins a certificate to its key, and throws if it certifies another.
    public init(certificate: X509Certificate, privateKey: PrivateKey) throws {
        guard try certificate.publicKey == privateKey.publicKey else {
            throw KeychainError(
                .invalidInput, "the certificate does not match the private key",
                nextStep: "give the certificate that was issued for this key")
        }
        self.certificate = certificate
        self.privateKey = privateKey
    }

    /// Reads a private key and its certificate from PKCS#12 or PEM data. Other certificates in it are left out, and
    /// another key is an error.
    public init(importing data: some ContiguousBytes, passphrase: PINSource? = nil) throws {
        let file = try KeyFile(data, for: .privateKey, passphrase: passphrase)
        try self.init(file.onlyPrivateKey(), among: file.certificates)
    }

    package init(_ key: KeyMaterial, among certificates: [CertificateContents]) throws {
        guard let certificate = certificates.first(where: { (try? $0.publicKey()) == key }) ?? certificates.first else {
            throw KeychainError(
                .invalidInput, "the input holds no certificate for its \(key.type) key",
                nextStep:
                    "give a file with both the key and its certificate, or read keys alone with PrivateKey.all(in:)")
        }
        try self.init(certificate: X509Certificate(certificate), privateKey: PrivateKey(key))
    }

    /// Reads a key and its certificate from data that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        let file = Secret(data)
        self = try await Lane.slowReading.run { try Identity(importing: file, passphrase: passphrase) }
    }

    /// Reads every private key in PKCS#12 or PEM data, each with its certificate. It throws if a key has none.
    public static func all(in data: some ContiguousBytes, passphrase: PINSource? = nil) throws -> [Identity] {
        let file = try KeyFile(data, for: .privateKey, passphrase: passphrase)
        return try zip(file.allPrivateKeys(), file.certificatesOfEachKey()).map { try Identity($0, among: $1) }
    }

    /// Reads every identity in data that may be encrypted, without blocking the caller's thread.
    public static func all(in data: some ContiguousBytes, passphrase: PINSource) async throws -> [Identity] {
        let file = Secret(data)
        return try await Lane.slowReading.run { try all(in: file, passphrase: passphrase) }
    }

    /// The key, its certificate and `issuers` as a PKCS#12 file. The entry has the key's name, or else the
    /// certificate's label. `Keychain.issuers(of:)` finds the stored issuers.
    ///
    /// - Throws: `notExportable` for a token key.
    public func exportPKCS12(issuers: [X509Certificate] = [], passphrase: Secret) throws -> Secret {
        try privateKey.handle.export {
            try Archive.pkcs12(
                of: $0, named: privateKey.attributes.name ?? certificate.attributes.label,
                chain: ([certificate] + issuers).map(\.contents), passphrase: passphrase)
        }
    }

    /// The key, its certificate and `issuers` as a PKCS#12 file.
    public func exportPKCS12(issuers: [X509Certificate] = [], passphrase: Secret) async throws -> Secret {
        try await privateKey.slowLane.reporting(.exportKey).run {
            try exportPKCS12(issuers: issuers, passphrase: passphrase)
        }
    }
}
