internal import COpenSSL
import FoundationEssentials
import Glibc
import KeyholdBase

/// A certificate revocation list (RFC 5280 §5).
package struct RevocationListContents: Sendable {
    package struct Entry: Hashable, Sendable {
        package let serialNumber: Bytes
        package let date: Date
        /// The `CRLReason`, where 0 is unspecified.
        package let reason: UInt8

        package init(serialNumber: Bytes, date: Date, reason: UInt8) {
            (self.serialNumber, self.date, self.reason) = (serialNumber, date, reason)
        }

        fileprivate var der: Bytes {
            let code = DERWriter.standardExtension(21, DERWriter.element(0x0A, [reason]))
            // §5.3.1: an unspecified reason is left out.
            let extensions: [Bytes] = reason == 0 ? [] : [DERWriter.sequence([code])]
            return DERWriter.sequence([DERWriter.element(0x02, serialNumber), DERWriter.time(date)] + extensions)
        }
    }

    package let der: Bytes
    package let number: Int?
    package let thisUpdate: Date
    package let nextUpdate: Date?
    package let entries: [Entry]

    /// Signs a new list. It is written directly, since OpenSSL 3.0 gives no way to name the algorithm inside one.
    package init(
        _ entries: [Entry], number: Int, validity: ClosedRange<Date>, issuer: CertificateContents,
        signedBy signer: CertificateDraft.Signer
    ) throws {
        let (identifier, parameter) = try CertificateDraft.algorithm(for: signer.type)
        let name = Bytes(copying: try OpenSSL.encoded { i2d_ASN1_OBJECT(OBJ_nid2obj(identifier), $0) })
        let algorithm = DERWriter.sequence([name, parameter == V_ASN1_NULL ? [0x05, 0x00] : []])
        let keyID = DERWriter.sequence([DERWriter.element(0x80, issuer.subjectKeyID ?? issuer.publicKeyHash)])
        let extensions = DERWriter.sequence([
            DERWriter.standardExtension(35, keyID), DERWriter.standardExtension(20, DERWriter.integer(number)),
        ])
        // §5.1.2.6: with no entries, their sequence is left out too.
        let revoked: Bytes = entries.isEmpty ? [] : DERWriter.sequence(entries.map(\.der))
        let body = DERWriter.sequence([
            DERWriter.integer(1), algorithm, issuer.subject, DERWriter.time(validity.lowerBound),
            DERWriter.time(validity.upperBound), revoked, DERWriter.element(0xA0, extensions),
        ])
        der = DERWriter.sequence([body, algorithm, DERWriter.element(0x03, try [0] + signer.sign(body))])
        (self.entries, self.number) = (entries, number)
        (thisUpdate, nextUpdate) = (validity.lowerBound, validity.upperBound)
    }

    /// Reads a list, and does not check its signature.
    package init(der: Secret) throws {
        guard let handle = OpenSSL.decoded(der, free: X509_CRL_free, by: { d2i_X509_CRL(nil, $0, $1) }) else {
            throw Self.malformed
        }
        defer {
            X509_CRL_free(handle)
            ERR_clear_error()
        }
        self.der = Bytes(copying: der)
        number = try Self.number(of: handle)
        thisUpdate = try Self.date { ASN1_TIME_to_tm(X509_CRL_get0_lastUpdate(handle), $0) }
        nextUpdate = try X509_CRL_get0_nextUpdate(handle).map { time in try Self.date { ASN1_TIME_to_tm(time, $0) } }
        guard X509_CRL_get_ext_by_NID(handle, NID_delta_crl, -1) < 0 else { throw Self.partial }
        let revoked = X509_CRL_get_REVOKED(handle)
        entries = try (0..<max(OPENSSL_sk_num(revoked), 0)).map {
            try Self.entry(OpaquePointer(OPENSSL_sk_value(revoked, $0)))
        }
    }

    package func isSigned(by key: KeyMaterial) -> Bool {
        let handle = OpenSSL.decoded(der, free: X509_CRL_free) { d2i_X509_CRL(nil, $0, $1) }
        let verdict = try? OpenSSL.using(handle, free: X509_CRL_free, to: "read a list") {
            X509_CRL_verify($0, key.handle)
        }
        return verdict == 1
    }

    private static func number(of handle: OpaquePointer) throws -> Int? {
        guard let found = X509_CRL_get_ext_d2i(handle, NID_crl_number, nil, nil) else { return nil }
        defer { ASN1_STRING_free(keyhold_as_string(found)) }
        var number: Int64 = 0
        // The limit leaves room for the numbers that follow.
        guard ASN1_INTEGER_get_int64(&number, keyhold_as_string(found)) == 1, (0..<1 << 62).contains(number) else {
            throw KeychainError(
                .unsupported, "the revocation list's number is not between 0 and 2^62",
                nextStep: "revoke its serial numbers one by one")
        }
        return Int(number)
    }

    private static func entry(_ handle: OpaquePointer?) throws -> Entry {
        // §5.3.3: such an entry concerns another authority's certificate.
        guard X509_REVOKED_get_ext_by_NID(handle, NID_certificate_issuer, -1) < 0 else { throw partial }
        var code = 0
        if let found = X509_REVOKED_get_ext_d2i(handle, NID_crl_reason, nil, nil) {
            code = ASN1_ENUMERATED_get(keyhold_as_string(found))
            ASN1_STRING_free(keyhold_as_string(found))
        }
        let serial = try SerialNumber.contents { i2d_ASN1_INTEGER(X509_REVOKED_get0_serialNumber(handle), $0) }
        // Code 7 is not used, and 8 takes an entry back, which only a delta list may.
        guard (0...10).contains(code), code != 7, code != 8, SerialNumber.isValid(serial) else { throw malformed }
        return Entry(
            serialNumber: serial, date: try date { ASN1_TIME_to_tm(X509_REVOKED_get0_revocationDate(handle), $0) },
            reason: UInt8(code))
    }

    private static func date(by convert: (UnsafeMutablePointer<tm>) -> Int32) throws -> Date {
        guard let date = try? CertificateContents.date(by: convert) else { throw malformed }
        return date
    }

    private static var malformed: KeychainError {
        KeychainError(
            .invalidInput, "the input is not a certificate revocation list, or not all of one",
            nextStep: "give a whole list, as PEM or DER")
    }

    private static var partial: KeychainError {
        KeychainError(
            .unsupported, "the revocation list is a delta list or an indirect one",
            nextStep: "give the authority's own full list")
    }
}
