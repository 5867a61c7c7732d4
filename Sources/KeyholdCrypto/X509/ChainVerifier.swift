internal import COpenSSL
import FoundationEssentials
import Glibc
import KeyholdBase

/// OpenSSL's verifier. It fetches nothing, and checks no revocation.
package struct ChainVerifier: Sendable {
    package enum Purpose: Sendable {
        case server, client
    }

    package enum Fault: Sendable {
        case untrusted, outOfDate, wrongHost, wrongPurpose, nameConstraint, badSignature
    }

    package struct Verdict: Sendable {
        /// From the leaf up. Even where there is a fault, each certificate has signed the one before it.
        package let chain: [CertificateContents]
        package let fault: Fault?
        /// OpenSSL's words for the fault.
        package let explanation: String
    }

    /// Any of these ends a chain, whether or not it is a root.
    package var anchors: [CertificateContents]
    package var intermediates: [CertificateContents]
    package var usesSystemAnchors: Bool = false
    package var purpose: Purpose?
    /// A DNS name or an IP address, which must be among the leaf's alternative names.
    package var host: String?
    /// `nil` for now.
    package var date: Date?
    /// OpenSSL's security level, which sets the weakest keys and hashes that pass.
    package var securityLevel: Int32 = 0

    private static let action: String = "check a chain"
    /// The seconds of the years 1 to 9999, which are those that a certificate can name.
    private static let times: ClosedRange<Double> = -62_135_596_800...253_402_300_799

    package init(anchors: [CertificateContents], intermediates: [CertificateContents]) {
        (self.anchors, self.intermediates) = (anchors, intermediates)
    }

    package func verdict(on leaf: CertificateContents) throws -> Verdict {
        let action = Self.action
        let (trusted, context, others) = (X509_STORE_new(), X509_STORE_CTX_new(), OPENSSL_sk_new_null())
        defer {
            X509_STORE_CTX_free(context)
            X509_STORE_free(trusted)
            keyhold_free_certificates(others)
        }
        _ = try [trusted, context, others].map { try OpenSSL.require($0, to: action) }
        for anchor in anchors {
            try anchor.withHandle { try OpenSSL.require(X509_STORE_add_cert(trusted, $0), to: action) }
        }
        if usesSystemAnchors { try OpenSSL.require(X509_STORE_set_default_paths(trusted), to: action) }
        for link in intermediates {
            try link.withHandle { try OpenSSL.require(X509_add_cert(others, $0, X509_ADD_FLAG_UP_REF), to: action) }
        }
        return try leaf.withHandle { handle in
            try OpenSSL.require(X509_STORE_CTX_init(context, trusted, handle, others), to: action)
            var code = try configure(context)
            if code == X509_V_OK, X509_verify_cert(context) != 1 {
                code = max(X509_STORE_CTX_get_error(context), X509_V_ERR_UNSPECIFIED)
            }
            return Verdict(
                chain: try chain(from: leaf, in: context, isVerified: code == X509_V_OK), fault: Self.fault(code),
                explanation: String(cString: X509_verify_cert_error_string(Int(code))))
        }
    }

    /// Returns the fault of a date or a host that no certificate can meet.
    private func configure(_ context: OpaquePointer?) throws -> Int32 {
        let parameters = X509_STORE_CTX_get0_param(context)
        X509_STORE_CTX_set_flags(context, UInt(X509_V_FLAG_PARTIAL_CHAIN))
        X509_VERIFY_PARAM_set_auth_level(parameters, securityLevel)
        if let purpose {
            let number = purpose == .server ? X509_PURPOSE_SSL_SERVER : X509_PURPOSE_SSL_CLIENT
            try OpenSSL.require(X509_STORE_CTX_set_purpose(context, number), to: Self.action)
        }
        if let seconds = date?.timeIntervalSince1970 {
            guard Self.times.contains(seconds) else { return X509_V_ERR_CERT_HAS_EXPIRED }
            X509_VERIFY_PARAM_set_time(parameters, time_t(seconds.rounded(.down)))
        }
        guard let host else { return X509_V_OK }
        return Self.require(host, in: parameters) ? X509_V_OK : X509_V_ERR_HOSTNAME_MISMATCH
    }

    private static func require(_ host: String, in parameters: OpaquePointer?) -> Bool {
        // To OpenSSL, an empty name means any host, one that starts with a dot any subdomain, and a NUL the end.
        let isPlain = host.allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || "-_.:".contains($0)) }
        guard isPlain, let first = host.first, first != "." else { return false }
        var address = Bytes(repeating: 0, count: 16)
        for (family, count) in [(AF_INET, 4), (AF_INET6, 16)] where inet_pton(family, host, &address) == 1 {
            return X509_VERIFY_PARAM_set1_ip(parameters, address, count) == 1
        }
        X509_VERIFY_PARAM_set_hostflags(
            parameters, UInt32(X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS))
        return X509_VERIFY_PARAM_set1_host(parameters, host.hasSuffix(".") ? String(host.dropLast()) : host, 0) == 1
    }

    private func chain(from leaf: CertificateContents, in context: OpaquePointer?, isVerified: Bool) throws
        -> [CertificateContents]
    {
        let built = X509_STORE_CTX_get0_chain(context)
        var chain = [leaf]
        for position in stride(from: 1, to: OPENSSL_sk_num(built), by: 1) {
            let der = try OpenSSL.encoded { i2d_X509(OpaquePointer(OPENSSL_sk_value(built, position)), $0) }
            // OpenSSL links by name, and may have stopped before it checked a signature.
            guard let next = CertificateContents(der: der), isVerified || chain.last?.isSigned(by: next) == true
            else { break }
            chain.append(next)
        }
        return chain
    }

    private static func fault(_ code: Int32) -> Fault? {
        switch code {
        case X509_V_OK: nil
        case X509_V_ERR_CERT_HAS_EXPIRED, X509_V_ERR_CERT_NOT_YET_VALID: .outOfDate
        case X509_V_ERR_HOSTNAME_MISMATCH, X509_V_ERR_IP_ADDRESS_MISMATCH: .wrongHost
        case X509_V_ERR_INVALID_PURPOSE: .wrongPurpose
        case X509_V_ERR_PERMITTED_VIOLATION, X509_V_ERR_EXCLUDED_VIOLATION: .nameConstraint
        case X509_V_ERR_CERT_SIGNATURE_FAILURE: .badSignature
        default: .untrusted
        }
    }
}
