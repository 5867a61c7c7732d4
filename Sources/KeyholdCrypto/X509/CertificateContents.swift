internal import COpenSSL
import FoundationEssentials
import Glibc
import KeyholdBase

/// What the keychain needs to know of an X.509 certificate.
package struct CertificateContents: Sendable {
    package let der: Bytes
    package let version: Int
    package let subject: Bytes
    package let issuer: Bytes
    /// The names in the text form of RFC 4514.
    package let subjectName: String
    package let issuerName: String
    /// Apple's default label: the common name, or else the e-mail address, the unit or the organization.
    package let summary: String
    /// The contents of the DER integer.
    package let serialNumber: Bytes
    /// The number in hex, as other programs show it: with no zero to keep it positive, and with a sign if it is not.
    package let serialText: String
    package let subjectKeyID: Bytes?
    package let publicKeyHash: Bytes
    package let notBefore: Date
    package let notAfter: Date
    private let subjectPublicKeyInfo: Secret

    /// `nil` unless `der` is a whole certificate.
    package init?(der: some ContiguousBytes) {
        // A TRUSTED CERTIFICATE has OpenSSL's trust settings after it, which are dropped.
        guard
            let handle = OpenSSL.decoded(der, free: X509_free, by: { d2i_X509(nil, $0, $1) })
                ?? OpenSSL.decoded(der, free: X509_free, by: { d2i_X509_AUX(nil, $0, $1) })
        else { return nil }
        defer {
            X509_free(handle)
            ERR_clear_error()
        }
        try? self.init(handle)
    }

    private init(_ handle: OpaquePointer) throws {
        let subject = X509_get_subject_name(handle)
        let issuer = X509_get_issuer_name(handle)
        der = Bytes(copying: try OpenSSL.encoded { i2d_X509(handle, $0) })
        version = min(max(X509_get_version(handle), 0), 255) + 1
        self.subject = Bytes(copying: try OpenSSL.encoded { i2d_X509_NAME(subject, $0) })
        self.issuer = Bytes(copying: try OpenSSL.encoded { i2d_X509_NAME(issuer, $0) })
        subjectName = try Self.text(of: subject)
        issuerName = try Self.text(of: issuer)
        let labels = [NID_commonName, NID_pkcs9_emailAddress, NID_organizationalUnitName, NID_organizationName]
        summary = labels.compactMap { Self.component($0, of: subject) }.first ?? subjectName
        serialNumber = try SerialNumber.contents { i2d_ASN1_INTEGER(X509_get0_serialNumber(handle), $0) }
        let magnitude = X509_get0_serialNumber(handle)
        serialText =
            ((serialNumber.first ?? 0) < 0x80 ? "" : "-")
            + UnsafeBufferPointer(start: ASN1_STRING_get0_data(magnitude), count: Int(ASN1_STRING_length(magnitude)))
            .hex
        subjectKeyID = X509_get0_subject_key_id(handle).map {
            Bytes(UnsafeBufferPointer(start: ASN1_STRING_get0_data($0), count: Int(ASN1_STRING_length($0))))
        }
        subjectPublicKeyInfo = try OpenSSL.encoded { i2d_X509_PUBKEY(X509_get_X509_PUBKEY(handle), $0) }
        // A compressed point must hash like its key's, or the certificate would never join that key.
        if let key = try? Self.key(in: subjectPublicKeyInfo) {
            publicKeyHash = try HashAlgorithm.sha1.digest(of: key.publicBytes)
        } else {
            var hash = Bytes(repeating: 0, count: 20)
            try OpenSSL.require(X509_pubkey_digest(handle, EVP_sha1(), &hash, nil), to: "hash a public key")
            publicKeyHash = hash
        }
        notBefore = try Self.date { ASN1_TIME_to_tm(X509_get0_notBefore(handle), $0) }
        notAfter = try Self.date { ASN1_TIME_to_tm(X509_get0_notAfter(handle), $0) }
    }

    package func publicKey() throws -> KeyMaterial { try Self.key(in: subjectPublicKeyInfo) }

    /// The alternative names, without any that is malformed or of another kind.
    package var names: [AlternativeName] {
        (try? withHandle { AlternativeName.all(in: X509_get0_extensions($0)).compactMap { $0 } }) ?? []
    }

    /// How it identifies the key that signed it, if it does.
    package var authorityKeyID: Bytes? {
        try? withHandle { handle in
            X509_get0_authority_key_id(handle).map {
                Bytes(UnsafeBufferPointer(start: ASN1_STRING_get0_data($0), count: Int(ASN1_STRING_length($0))))
            }
        }
    }

    /// Whether its constraints and key usage let it sign certificates.
    package var isAuthority: Bool { (try? withHandle { X509_check_ca($0) == 1 }) ?? false }

    /// Whether its key usage, if it has one, lets it sign revocation lists.
    package var signsLists: Bool { ((try? withHandle(X509_get_key_usage)) ?? 0) & UInt32(KU_CRL_SIGN) != 0 }

    /// How many authorities may follow it in a chain, if that is limited.
    package var pathLength: Int? { (try? withHandle(X509_get_pathlen)).flatMap { $0 < 0 ? nil : $0 } }

    /// Whether `authority` is this certificate's issuer, and its key made the signature.
    ///
    /// OpenSSL's full verifier would refuse the many YubiKeys whose own certificate is not marked as an authority's.
    package func isSigned(by authority: CertificateContents) -> Bool {
        guard issuer == authority.subject else { return false }
        return (try? withHandle { own in try authority.withHandle { X509_verify(own, X509_get0_pubkey($0)) } }) == 1
    }

    /// Whether `key` made the signature, under whatever name.
    package func isSigned(byKey key: KeyMaterial) -> Bool { (try? withHandle { X509_verify($0, key.handle) }) == 1 }

    /// The certificate that signed this one, then the one that signed that, and so on as far as `find` has them.
    /// Of several that would do, the one that lasts longest is taken.
    package func issuers(among find: (_ subject: Bytes) throws -> [CertificateContents]) rethrows
        -> [CertificateContents]
    {
        var (chain, seen) = ([self], Set([subject + publicKeyHash]))
        while let last = chain.last, !last.isSigned(by: last),
            let next = try find(last.issuer).sorted(by: { $0.notAfter > $1.notAfter }).first(where: last.isSigned),
            seen.insert(next.subject + next.publicKeyHash).inserted
        { chain.append(next) }
        return Array(chain.dropFirst())
    }

    func withHandle<Result>(_ body: (OpaquePointer) throws -> Result) throws -> Result {
        let handle = OpenSSL.decoded(der, free: X509_free) { d2i_X509(nil, $0, $1) }
        return try OpenSSL.using(handle, free: X509_free, to: "read a certificate", body)
    }

    private static func key(in info: Secret) throws -> KeyMaterial {
        if let key = try KeyMaterial.decoded(info, by: { d2i_PUBKEY(nil, $0, $1) }) { return try key.publicHalf() }
        throw KeychainError(
            .unsupported, "the certificate's public key is not one that OpenSSL reads",
            nextStep: "use another certificate")
    }

    static func text(of name: OpaquePointer?) throws -> String {
        let flags =
            ASN1_STRFLGS_ESC_2253 | ASN1_STRFLGS_ESC_CTRL | ASN1_STRFLGS_UTF8_CONVERT | ASN1_STRFLGS_DUMP_UNKNOWN
            | ASN1_STRFLGS_DUMP_DER | XN_FLAG_SEP_COMMA_PLUS | XN_FLAG_DN_REV
        let text = try OpenSSL.written(to: "print a name") { X509_NAME_print_ex($0, name, 0, UInt(flags)) >= 0 }
        return text.withUnsafeBytes { String(decoding: $0, as: UTF8.self) }
    }

    private static func component(_ identifier: Int32, of name: OpaquePointer?) -> String? {
        let position = X509_NAME_get_index_by_NID(name, identifier, -1)
        guard position >= 0 else { return nil }
        let value = X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, position))
        return (try? OpenSSL.encoded { ASN1_STRING_to_UTF8($0, value) })?.revealString()
    }

    static func date(by convert: (UnsafeMutablePointer<tm>) -> Int32) throws -> Date {
        var parts = tm()
        try OpenSSL.require(convert(&parts), to: "read a date")
        return Date(timeIntervalSince1970: Double(timegm(&parts)))
    }
}
