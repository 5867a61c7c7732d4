// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// A certificate with its private key.
public final class SecIdentity: NSObject, @unchecked Sendable {
    let item: Identity
    fileprivate let options: CallOptions

    init(_ item: Identity, options: CallOptions = CallOptions()) {
        self.item = item
        self.options = options
    }

    /// The certificate's subject.
    public override var description: String { "SecIdentity(\(item.certificate.subjectName))" }

    /// A hash of the certificate.
    public override var hash: Int { item.data().hashValue }

    /// Whether `object` has the same certificate, and so the same key.
    public override func isEqual(_ object: Any?) -> Bool { (object as? SecIdentity)?.item.data() == item.data() }
}

/// What `CFGetTypeID` gives for an identity.
public func SecIdentityGetTypeID() -> CFTypeID { CFTypeID(SecIdentity.self) }

/// Joins a certificate to its private key, or returns `nil` if it certifies another.
public func SecIdentityCreate(_ allocator: CFAllocator?, _ certificate: SecCertificate, _ privateKey: SecKey)
    -> SecIdentity?
{
    privateKey.privateKey.flatMap { key in
        reporting(to: nil) {
            SecIdentity(
                try Identity(certificate: certificate.certificate, privateKey: key), options: privateKey.options)
        }
    }
}

/// Gives the identity's certificate.
@discardableResult public func SecIdentityCopyCertificate(
    _ identity: SecIdentity, _ certificate: UnsafeMutablePointer<SecCertificate?>
) -> OSStatus {
    certificate.pointee = SecCertificate(identity.item.certificate)
    return errSecSuccess
}

/// Gives the identity's private key.
@discardableResult public func SecIdentityCopyPrivateKey(
    _ identity: SecIdentity, _ privateKey: UnsafeMutablePointer<SecKey?>
)
    -> OSStatus
{
    privateKey.pointee = SecKey(identity.item.privateKey, options: identity.options)
    return errSecSuccess
}

/// Reads the identities in PKCS#12 data into memory, as an array of dictionaries with the `kSecImportItem…` keys.
///
/// It fails for data that also holds something which no dictionary would carry, such as a secret key.
@discardableResult public func SecPKCS12Import(
    _ data: CFData, _ options: CFDictionary, _ items: UnsafeMutablePointer<CFArray?>
) -> OSStatus {
    items.pointee = nil
    return status {
        var arguments = try Arguments(options)
        let passphrase = PINSource.value(Secret(try arguments.take(kSecImportExportPassphrase)?.bytes() ?? []))
        try arguments.requireAllTaken()
        do {
            let file = try KeyFile(data as Data, for: .privateKey, passphrase: passphrase)
            let keys = try file.allPrivateKeys()
            if let remainder = file.remainder(after: keys) {
                throw KeychainError(
                    .invalidInput, "the input also holds \(remainder)",
                    nextStep: "take its identities with Identity.all(in:)")
            }
            let entries = try zip(keys, file.certificatesOfEachKey()).map { key, chain -> [String: Any] in
                let identity = try Identity(key, among: chain)
                return [
                    kSecImportItemIdentity as String: SecIdentity(identity),
                    kSecImportItemCertChain as String: chain.map { SecCertificate(X509Certificate($0)) },
                    kSecImportItemTrust as String: SecTrust(leaf: identity.certificate.contents, others: chain),
                    kSecImportItemKeyID as String: identity.attributes.publicKeyHash,
                    kSecImportItemLabel as String: identity.attributes.label ?? "",
                ]
            }
            items.pointee = NSArray(array: entries)
        } catch let error as KeychainError where error.code == .invalidInput {
            throw Failure(error, as: errSecDecode)
        }
    }
}
