internal import COpenSSL
import KeyholdBase

/// A PKCS#10 request whose signature has been checked.
package struct RequestContents: Sendable {
    package let der: Bytes
    package let subject: Bytes
    package let subjectName: String
    package let key: KeyMaterial
    /// `nil` stands for a name that is malformed or of a kind that Keyhold does not write.
    package let names: [AlternativeName?]

    package init(der: Secret) throws {
        guard let handle = OpenSSL.decoded(der, free: X509_REQ_free, by: { d2i_X509_REQ(nil, $0, $1) }) else {
            throw KeychainError(
                .invalidInput, "the input is not a certificate request, or not all of one",
                nextStep: "give a whole PKCS#10 request, as PEM or DER")
        }
        let extensions = X509_REQ_get_extensions(handle)
        defer {
            keyhold_free_extensions(extensions)
            X509_REQ_free(handle)
            ERR_clear_error()
        }
        guard let found = X509_REQ_get0_pubkey(handle),
            OBJ_find_sigid_algs(X509_REQ_get_signature_nid(handle), nil, nil) == 1
        else {
            throw KeychainError(
                .unsupported, "OpenSSL cannot read the request's key, or does not know its signature algorithm",
                nextStep: "ask its sender for a request with a P-256, P-384, P-521, RSA or Ed25519 key")
        }
        try OpenSSL.require(EVP_PKEY_up_ref(found), to: "read a request")
        key = try KeyMaterial(owning: found).publicHalf()
        guard X509_REQ_verify(handle, found) == 1 else {
            throw KeychainError(
                .verificationFailed, "the request's signature does not match its contents and its key",
                nextStep: "ask its sender for a new request")
        }
        self.der = Bytes(copying: try OpenSSL.encoded { i2d_X509_REQ(handle, $0) })
        subject = Bytes(copying: try OpenSSL.encoded { i2d_X509_NAME(X509_REQ_get_subject_name(handle), $0) })
        subjectName = try CertificateContents.text(of: X509_REQ_get_subject_name(handle))
        names = AlternativeName.all(in: extensions)
    }
}
