internal import COpenSSL
import KeyholdBase

extension CertificateContents {
    /// The alternative names, without any that is malformed or of another kind.
    package var names: [AlternativeName] {
        (try? withHandle { AlternativeName.all(in: X509_get0_extensions($0)).compactMap { $0 } }) ?? []
    }

    /// Whether its constraints and key usage let it sign certificates.
    package var isAuthority: Bool { (try? withHandle { X509_check_ca($0) == 1 }) ?? false }

    /// How many authorities may follow it in a chain, if that is limited.
    package var pathLength: Int? { (try? withHandle(X509_get_pathlen)).flatMap { $0 < 0 ? nil : $0 } }

    func withHandle<Result>(_ body: (OpaquePointer) throws -> Result) throws -> Result {
        let handle = try OpenSSL.require(
            OpenSSL.decoded(der, free: X509_free) { d2i_X509(nil, $0, $1) }, to: "read a certificate")
        defer {
            X509_free(handle)
            ERR_clear_error()
        }
        return try body(handle)
    }
}
