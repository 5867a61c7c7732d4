import FoundationEssentials

/// An authority's word that one of its certificates is no longer to be trusted.
public struct X509Revocation: Hashable, Sendable {
    /// Why a certificate was revoked (RFC 5280 §5.3.1).
    public struct Reason: Hashable, Sendable, CustomStringConvertible {
        let code: UInt8

        /// No reason is given.
        public static let unspecified: Reason = Reason(code: 0)
        /// Someone else may have its private key.
        public static let keyCompromise: Reason = Reason(code: 1)
        /// It is an authority's, and someone else may have its private key.
        public static let authorityCompromise: Reason = Reason(code: 2)
        /// Its subject's name or organization has changed.
        public static let affiliationChanged: Reason = Reason(code: 3)
        /// Another certificate has taken its place.
        public static let superseded: Reason = Reason(code: 4)
        /// What it was for has been shut down.
        public static let cessationOfOperation: Reason = Reason(code: 5)
        /// Its subject has lost a right that it states.
        public static let privilegeWithdrawn: Reason = Reason(code: 9)

        /// Those that can be given. A list that another program made may have others.
        package static let all: [Reason] = [
            .unspecified, .keyCompromise, .authorityCompromise, .affiliationChanged, .superseded,
            .cessationOfOperation, .privilegeWithdrawn,
        ]

        private static let names: [UInt8: String] = [
            1: "key-compromise", 2: "ca-compromise", 3: "affiliation-changed", 4: "superseded",
            5: "cessation-of-operation", 6: "certificate-hold", 9: "privilege-withdrawn", 10: "aa-compromise",
        ]

        /// The name on the command line.
        public var description: String { Self.names[code] ?? "unspecified" }

        package var isCompromise: Bool { AuthorityEntry.isCompromise(Int(code)) }
    }

    /// The contents of the serial number's DER integer.
    public let serialNumber: Data
    /// When the certificate was first revoked.
    public let date: Date
    /// Why it was revoked.
    public let reason: Reason
}

extension X509Revocation {
    init(_ entry: RevocationListContents.Entry) {
        self.init(serialNumber: Data(entry.serialNumber), date: entry.date, reason: Reason(code: entry.reason))
    }

    var listEntry: RevocationListContents.Entry {
        RevocationListContents.Entry(serialNumber: Bytes(serialNumber), date: date, reason: reason.code)
    }
}
