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

    /// Reads a private key and its certificate from PKCS#12 or PEM data. Other certificates in it are left out.
    public init(importing data: some ContiguousBytes, passphrase: PINSource? = nil) throws {
        let file = try KeyFile(data, for: .privateKey, passphrase: passphrase)
        let key = try PrivateKey(file.onlyPrivateKey())
        let certificates = file.certificates.map(X509Certificate.init)
        guard
            let certificate = certificates.first(where: { (try? $0.publicKey) == key.publicKey }) ?? certificates.first
        else {
            throw KeychainError(
                .invalidInput, "the input holds no certificate",
                nextStep: "give a file with both the key and its certificate")
        }
        try self.init(certificate: certificate, privateKey: key)
    }

    /// Reads a key and its certificate from data that may be encrypted, without blocking the caller's thread.
    public init(importing data: some ContiguousBytes, passphrase: PINSource) async throws {
        let file = Secret(data)
        self = try await Lane.slowReading.run { try Identity(importing: file, passphrase: passphrase) }
    }
}
