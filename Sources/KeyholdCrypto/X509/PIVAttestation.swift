internal import COpenSSL
import KeyholdBase

/// When a YubiKey demands its PIN and a touch for one key. The numbers are Yubico's.
package struct PIVPolicy: Hashable, Sendable {
    package enum PIN: UInt8, Sendable {
        case never = 1
        case once, always
        /// A fingerprint stands in for the PIN.
        case matchOnce, matchAlways
    }

    package enum Touch: UInt8, Sendable {
        case never = 1
        case always
        /// One touch lasts for 15 seconds.
        case cached
    }

    package let pin: PIN
    package let touch: Touch

    package init(pin: PIN, touch: Touch) {
        self.pin = pin
        self.touch = touch
    }

    /// Reads the two bytes that a card gives: the PIN policy, then the touch policy.
    package init?(_ bytes: Bytes) {
        guard bytes.count == 2, let pin = PIN(rawValue: bytes[0]), let touch = Touch(rawValue: bytes[1]) else {
            return nil
        }
        self.init(pin: pin, touch: touch)
    }
}

/// A certificate in which a YubiKey says that it made a key itself.
package struct PIVAttestation: Sendable {
    package let certificate: CertificateContents
    package let policy: PIVPolicy

    /// `nil` for any other certificate.
    package init?(_ certificate: CertificateContents) {
        guard let policy = Self.yubicoExtension(8, in: certificate).flatMap(PIVPolicy.init) else { return nil }
        self.certificate = certificate
        self.policy = policy
    }

    package var firmware: String? {
        Self.yubicoExtension(3, in: certificate)?.map { String($0) }.joined(separator: ".")
    }

    package var serialNumber: Int? {
        guard let der = Self.yubicoExtension(7, in: certificate),
            let number = OpenSSL.decoded(der, free: ASN1_INTEGER_free, by: { d2i_ASN1_INTEGER(nil, $0, $1) })
        else { return nil }
        defer { ASN1_INTEGER_free(number) }
        return ASN1_INTEGER_get(number)
    }

    private static func yubicoExtension(_ arc: Int, in certificate: CertificateContents) -> Bytes? {
        try? certificate.withHandle { handle in
            let identifier = OBJ_txt2obj("1.3.6.1.4.1.41482.3.\(arc)", 1)
            defer { ASN1_OBJECT_free(identifier) }
            let position = X509_get_ext_by_OBJ(handle, identifier, -1)
            guard position >= 0, let value = X509_EXTENSION_get_data(X509_get_ext(handle, position)) else { return nil }
            return Bytes(
                UnsafeBufferPointer(start: ASN1_STRING_get0_data(value), count: Int(ASN1_STRING_length(value))))
        }
    }
}
