// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// An X.509 certificate. A ``SecTrust`` judges its signature, its dates and its chain.
public final class SecCertificate: NSObject, @unchecked Sendable {
    let certificate: X509Certificate

    init(_ certificate: X509Certificate) { self.certificate = certificate }

    /// The certificate's subject.
    public override var description: String { "SecCertificate(\(certificate.subjectName))" }

    /// A hash of the DER.
    public override var hash: Int { certificate.derRepresentation.hashValue }

    /// Whether `object` has the same DER.
    public override func isEqual(_ object: Any?) -> Bool {
        (object as? SecCertificate)?.certificate.derRepresentation == certificate.derRepresentation
    }

    /// From the certificate itself, since a stored one may have been given another label.
    var summary: String? { CertificateContents(der: certificate.derRepresentation)?.summary }
}

/// What `CFGetTypeID` gives for a certificate.
public func SecCertificateGetTypeID() -> CFTypeID { CFTypeID(SecCertificate.self) }

/// Reads one certificate as DER, or returns `nil`.
public func SecCertificateCreateWithData(_ allocator: CFAllocator?, _ data: CFData) -> SecCertificate? {
    reporting(to: nil) { SecCertificate(try X509Certificate(der: data as Data)) }
}

/// The certificate as DER.
public func SecCertificateCopyData(_ certificate: SecCertificate) -> CFData {
    NSData(data: certificate.certificate.derRepresentation)
}

/// The subject's common name, or else its most telling part.
public func SecCertificateCopySubjectSummary(_ certificate: SecCertificate) -> CFString? {
    certificate.summary.map { NSString(string: $0) }
}

/// Gives the subject's common name, or `nil` if it has none.
@discardableResult public func SecCertificateCopyCommonName(
    _ certificate: SecCertificate, _ commonName: UnsafeMutablePointer<CFString?>
) -> OSStatus {
    // With the escaped characters gone, every comma and plus sign starts a component.
    let subject = certificate.certificate.subjectName.replacing(#/\\./#, with: "")
    let hasOne = subject.split { $0 == "," || $0 == "+" }.contains { $0.hasPrefix("CN=") }
    commonName.pointee = hasOne ? SecCertificateCopySubjectSummary(certificate) : nil
    return errSecSuccess
}

/// The certified public key, or `nil` if Keyhold does not handle its type.
public func SecCertificateCopyKey(_ certificate: SecCertificate) -> SecKey? {
    reporting(to: nil) { SecKey(try certificate.certificate.publicKey) }
}

/// The bytes of the serial number, as `kSecAttrSerialNumber` holds them.
public func SecCertificateCopySerialNumberData(
    _ certificate: SecCertificate, _ error: UnsafeMutablePointer<Unmanaged<CFError>?>?
) -> CFData? {
    NSData(data: certificate.certificate.attributes.serialNumber)
}

/// The DER of the subject's name, as `kSecAttrSubject` holds it. Its letter case is left as it is.
public func SecCertificateCopyNormalizedSubjectSequence(_ certificate: SecCertificate) -> CFData? {
    NSData(data: certificate.certificate.attributes.subject)
}

/// The DER of the issuer's name, as `kSecAttrIssuer` holds it. Its letter case is left as it is.
public func SecCertificateCopyNormalizedIssuerSequence(_ certificate: SecCertificate) -> CFData? {
    NSData(data: certificate.certificate.attributes.issuer)
}

/// The start of the certificate's validity.
public func SecCertificateCopyNotValidBeforeDate(_ certificate: SecCertificate) -> CFDate? {
    certificate.certificate.notValidBefore as NSDate
}

/// The end of the certificate's validity.
public func SecCertificateCopyNotValidAfterDate(_ certificate: SecCertificate) -> CFDate? {
    certificate.certificate.notValidAfter as NSDate
}
