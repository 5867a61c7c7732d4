internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// What a request or a certificate says of its subject. OpenSSL encodes it, and any key may sign it.
package struct CertificateDraft {
    /// Signs a message with the algorithm that is preferred for keys of `type`.
    package typealias Signer = (type: KeyType, sign: (Bytes) throws -> Bytes)

    private let subject: Bytes
    private let key: KeyMaterial
    private let names: [AlternativeName]
    private let isAuthority: Bool
    package var pathLength: Int?
    /// OpenSSL's names for extended key usages.
    package var purposes: [String] = []
    /// The URLs of the issuer's revocation list.
    package var distributionPoints: [String] = []
    /// A certificate whose extensions are taken over, so that renewing it drops none of its constraints.
    private var predecessor: CertificateContents?

    package init(subject: Bytes, key: KeyMaterial, names: [AlternativeName], isAuthority: Bool) throws {
        self.subject = subject
        self.key = key
        self.names = names
        self.isAuthority = isAuthority
        guard hasSubject || (!names.isEmpty && !isAuthority) else {
            throw KeychainError(.invalidInput, "the subject is empty", nextStep: "give one, such as CN=example.com")
        }
    }

    package init(renewing old: CertificateContents) throws {
        try self.init(subject: old.subject, key: old.publicKey(), names: old.names, isAuthority: old.isAuthority)
        // Before version 3, there are no extensions to take over.
        if old.version >= 3 { predecessor = old }
    }

    private var hasSubject: Bool { subject.count > 2 }

    package func request(signedBy signer: Signer) throws -> RequestContents {
        let action = "make a request"
        let request = try OpenSSL.require(X509_REQ_new(), to: action)
        var extensions: OpaquePointer?
        defer {
            keyhold_free_extensions(extensions)
            X509_REQ_free(request)
        }
        try OpenSSL.require(X509_REQ_set_version(request, 0), to: action)
        try Self.set(name: subject) { X509_REQ_set_subject_name(request, $0) }
        try OpenSSL.require(X509_REQ_set_pubkey(request, key.handle), to: action)
        try addExtensions(isAuthority ? usages : [], context: nil) { X509v3_add_ext(&extensions, $0, -1) != nil }
        if extensions != nil { try OpenSSL.require(X509_REQ_add_extensions(request, extensions), to: action) }
        var algorithm: UnsafePointer<X509_ALGOR>?
        X509_REQ_get0_signature(request, nil, &algorithm)
        let signature = try Self.sign(algorithms: [algorithm], by: signer) { i2d_re_X509_REQ_tbs(request, $0) }
        try OpenSSL.require(keyhold_set_request_signature(request, signature, Int32(signature.count)), to: action)
        return try RequestContents(der: OpenSSL.encoded { i2d_X509_REQ(request, $0) })
    }

    /// With no `issuer`, the certificate is self-signed.
    package func certificate(issuer: CertificateContents?, validity: ClosedRange<Date>, signedBy signer: Signer) throws
        -> CertificateContents
    {
        let action = "make a certificate"
        let certificate = try OpenSSL.require(X509_new(), to: action)
        defer { X509_free(certificate) }
        try OpenSSL.require(X509_set_version(certificate, 2), to: action)
        // A fixed first byte keeps the number positive and of one length.
        let serial = try BigNumber([0x40] + Randomness.bytes(count: 16))
        _ = try OpenSSL.require(BN_to_ASN1_INTEGER(serial.handle, X509_get_serialNumber(certificate)), to: action)
        withExtendedLifetime(serial) {}
        try Self.set(name: subject) { X509_set_subject_name(certificate, $0) }
        try Self.set(name: issuer?.subject ?? subject) { X509_set_issuer_name(certificate, $0) }
        for (field, date) in [
            (X509_getm_notBefore(certificate), validity.lowerBound),
            (X509_getm_notAfter(certificate), validity.upperBound),
        ] {
            _ = try OpenSSL.require(ASN1_TIME_set(field, Int(date.timeIntervalSince1970)), to: action)
        }
        try OpenSSL.require(X509_set_pubkey(certificate, key.handle), to: action)
        func extend(under authority: OpaquePointer) throws {
            var context = X509V3_CTX()
            X509V3_set_ctx(&context, authority, certificate, nil, nil, 0)
            var described = predecessor == nil ? usages : []
            if predecessor?.subjectKeyID == nil { described.append((NID_subject_key_identifier, "hash")) }
            if issuer != nil { described.append((NID_authority_key_identifier, "keyid,issuer")) }
            if !distributionPoints.isEmpty { described.append((NID_crl_distribution_points, "DER:\(points.hex)")) }
            try predecessor?.withHandle { try copyExtensions(of: $0, to: certificate) }
            try addExtensions(described, context: &context) { X509_add_ext(certificate, $0, -1) == 1 }
        }
        if let issuer { try issuer.withHandle(extend) } else { try extend(under: certificate) }
        var algorithm: UnsafePointer<X509_ALGOR>?
        X509_get0_signature(nil, &algorithm, certificate)
        let signature = try Self.sign(algorithms: [algorithm, X509_get0_tbs_sigalg(certificate)], by: signer) {
            i2d_re_X509_tbs(certificate, $0)
        }
        try OpenSSL.require(
            keyhold_set_certificate_signature(certificate, signature, Int32(signature.count)), to: action)
        return try OpenSSL.require(CertificateContents(der: OpenSSL.encoded { i2d_X509(certificate, $0) }), to: action)
    }

    /// Extensions in OpenSSL's configuration syntax. None of this text comes from a user.
    private var usages: [(Int32, String)] {
        let constraints = isAuthority ? "CA:TRUE" + (pathLength.map { ",pathlen:\($0)" } ?? "") : "CA:FALSE"
        let leafUsage = key.type.decryptsDirectly ? "digitalSignature,keyEncipherment" : "digitalSignature"
        return [
            (NID_basic_constraints, "critical,\(constraints)"),
            (NID_key_usage, "critical,\(isAuthority ? "keyCertSign,cRLSign" : leafUsage)"),
        ] + (purposes.isEmpty ? [] : [(NID_ext_key_usage, purposes.joined(separator: ","))])
    }

    /// One distribution point with every URL, since each leads to the same list (RFC 5280 §4.2.1.13).
    private var points: Bytes {
        let names = distributionPoints.flatMap { DERWriter.element(0x86, Bytes($0.utf8)) }
        return DERWriter.sequence([DERWriter.sequence([DERWriter.element(0xA0, DERWriter.element(0xA0, names))])])
    }

    private func copyExtensions(of old: OpaquePointer, to certificate: OpaquePointer) throws {
        // A log's timestamps vouch only for the certificate that they came in.
        let dropped =
            [NID_authority_key_identifier, NID_ct_precert_scts]
            + (distributionPoints.isEmpty ? [] : [NID_crl_distribution_points])
        for position in 0..<max(X509_get_ext_count(old), 0) {
            let found = X509_get_ext(old, position)
            guard !dropped.contains(OBJ_obj2nid(X509_EXTENSION_get_object(found))) else { continue }
            try OpenSSL.require(X509_add_ext(certificate, found, -1), to: "add an extension")
        }
    }

    private func addExtensions(
        _ described: [(Int32, String)], context: UnsafeMutablePointer<X509V3_CTX>?, by add: (OpaquePointer) -> Bool
    ) throws {
        func take(_ made: OpaquePointer?) throws {
            defer { X509_EXTENSION_free(made) }
            guard let made, add(made) else { throw OpenSSL.failure("add an extension") }
        }
        for (identifier, text) in described { try take(X509V3_EXT_nconf_nid(nil, context, identifier, text)) }
        // RFC 5280 §4.2.1.6: where these are the only names, they are critical.
        guard !names.isEmpty, predecessor == nil else { return }
        try take(AlternativeName.makeExtension(names, isCritical: !hasSubject))
    }

    private static func set(name der: Bytes, by set: (OpaquePointer) -> Int32) throws {
        let name = try OpenSSL.require(
            OpenSSL.decoded(der, free: X509_NAME_free) { d2i_X509_NAME(nil, $0, $1) }, to: "read a name")
        defer { X509_NAME_free(name) }
        try OpenSSL.require(set(name), to: "set a name")
    }

    static func algorithm(for type: KeyType) throws -> (nid: Int32, parameter: Int32) {
        guard let family = try type.family.implementation as? any SigningFamily else {
            throw KeychainError(.unsupported, "\(type) keys cannot sign", nextStep: "use a key of another type")
        }
        return family.x509Algorithm(for: type)
    }

    private static func sign(
        algorithms: [UnsafePointer<X509_ALGOR>?], by signer: Signer,
        contents: (UnsafeMutablePointer<UnsafeMutablePointer<UInt8>?>) -> Int32
    ) throws -> Bytes {
        let (identifier, parameter) = try algorithm(for: signer.type)
        for algorithm in algorithms {
            try OpenSSL.require(keyhold_set_algorithm(algorithm, identifier, parameter), to: "name an algorithm")
        }
        return try signer.sign(Bytes(copying: OpenSSL.encoded(by: contents)))
    }
}
