import KeyholdPKCS11

/// A YubiKey's signed statement that it made a key itself, so that the key has never been anywhere else.
///
/// It proves nothing until ``verify(against:)`` has followed it to a root that you trust.
public struct KeyAttestation: Sendable {
    /// When a key needs the PIN. Later releases may add more.
    public struct PINPolicy: Hashable, Sendable, CustomStringConvertible {
        /// The name on the command line.
        public let description: String

        /// The key needs no PIN.
        public static let never: PINPolicy = PINPolicy(description: "never")
        /// The key needs the PIN once in each session.
        public static let once: PINPolicy = PINPolicy(description: "once")
        /// The key needs the PIN at each use.
        public static let always: PINPolicy = PINPolicy(description: "always")
        /// The key needs a fingerprint or the PIN once in each session.
        public static let matchOnce: PINPolicy = PINPolicy(description: "match-once")
        /// The key needs a fingerprint or the PIN at each use.
        public static let matchAlways: PINPolicy = PINPolicy(description: "match-always")
    }

    /// When a key needs a touch. Later releases may add more.
    public struct TouchPolicy: Hashable, Sendable, CustomStringConvertible {
        /// The name on the command line.
        public let description: String

        /// The key needs no touch.
        public static let never: TouchPolicy = TouchPolicy(description: "never")
        /// The key needs a touch at each use.
        public static let always: TouchPolicy = TouchPolicy(description: "always")
        /// One touch lasts for 15 seconds.
        public static let cached: TouchPolicy = TouchPolicy(description: "cached")
    }

    /// The certificate for the key, and then that of the YubiKey's own attestation key, which its maker signed.
    public let certificates: [X509Certificate]
    private let statement: PIVAttestation

    /// The YubiKey's firmware version, such as `5.4.3`.
    public var firmware: String? { statement.firmware }

    /// The YubiKey's serial number, if it shows one.
    public var serialNumber: Int? { statement.serialNumber }

    /// When the key needs the PIN.
    public var pinPolicy: PINPolicy {
        switch statement.policy.pin {
        case .never: .never
        case .once: .once
        case .always: .always
        case .matchOnce: .matchOnce
        case .matchAlways: .matchAlways
        }
    }

    /// When the key needs a touch.
    public var touchPolicy: TouchPolicy {
        switch statement.policy.touch {
        case .never: .never
        case .always: .always
        case .cached: .cached
        }
    }

    init(of key: TokenKey) throws {
        let (statement, issuer) = try key.attestation()
        self.statement = statement
        certificates = [statement.certificate, issuer].map(X509Certificate.init)
    }

    /// Reads the two certificates as a daemon sends them.
    init(certificates encoded: [Bytes]) throws {
        let contents = encoded.compactMap { CertificateContents(der: Secret($0)) }
        guard contents.count == 2, let statement = PIVAttestation(contents[0]) else {
            throw KeychainError.malformedMessage("it holds no attestation")
        }
        self.statement = statement
        certificates = contents.map(X509Certificate.init)
    }

    /// Checks that one of `authorities` signed the YubiKey's own certificate.
    ///
    /// Each of them is trusted as it stands, so give the maker's root together with its intermediate certificates.
    ///
    /// - Throws: `verificationFailed` if none did.
    public func verify(against authorities: [X509Certificate]) throws {
        let device = certificates[1]
        guard !authorities.contains(where: { device.contents.isSigned(by: $0.contents) }) else { return }
        throw KeychainError(
            .verificationFailed,
            "the attestation leads to \(device.issuerName.quoted), and none of the given certificates signed it",
            nextStep: "give that certificate, from the maker's own site; if it is the one given, do not trust the key")
    }
}
