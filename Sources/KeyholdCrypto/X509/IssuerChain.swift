internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// An authority and those above it, as far as they are known. Each of them limits what it may issue.
package struct IssuerChain {
    package let issuer: CertificateContents
    private var above: [CertificateContents] = []

    private var all: [CertificateContents] { [issuer] + above }

    /// `candidates` gives certificates among which the signer of one may be.
    package init(
        _ issuer: CertificateContents, candidates: (CertificateContents) throws -> [CertificateContents] = { _ in [] }
    ) rethrows {
        self.issuer = issuer
        var top = issuer
        while !top.isSigned(by: top) {
            let known = Set(all.map(\.der))
            let signers = try candidates(top).filter { top.isSigned(by: $0) && !known.contains($0.der) }
            guard let signer = signers.max(by: { $0.notAfter < $1.notAfter }) else { break }
            above.append(signer)
            top = signer
        }
    }

    /// How many authorities may follow the issuer, if that is limited.
    package var pathLength: Int? {
        all.enumerated().compactMap { position, certificate in
            certificate.pathLength.map { $0 - all[..<position].count { $0.subject != $0.issuer } }
        }.min()
    }

    /// Whether the authorities' own extended key usages, if they have any, include the one with this name in OpenSSL.
    package func allows(purpose: String) -> Bool {
        let bits = [
            "serverAuth": XKU_SSL_SERVER, "clientAuth": XKU_SSL_CLIENT, "codeSigning": XKU_CODE_SIGN,
            "emailProtection": XKU_SMIME,
        ]
        let wanted = UInt32(bits[purpose, default: 0] | XKU_ANYEKU)
        return all.allSatisfy { ((try? $0.withHandle(X509_get_extended_key_usage)) ?? 0) & wanted != 0 }
    }

    package func requireAbleToIssue(authority: Bool, at now: Date) throws {
        let refusals: [(Bool, String, String)] = [
            (!issuer.isAuthority, "is not a certificate authority", "use a certificate that was made as one (--ca)"),
            (
                !(issuer.notBefore <= now && now < issuer.notAfter), "has expired or is not valid yet",
                "renew it, or check the clock"
            ),
            (authority && pathLength ?? 1 <= 0, "may not sign other authorities", "issue from the authority above it"),
        ]
        guard let (_, reason, nextStep) = refusals.first(where: \.0) else { return }
        throw refusal(reason, nextStep: nextStep)
    }

    /// Has OpenSSL judge a new certificate, as someone would who trusts the top of the chain.
    package func requireAccepting(_ certificate: CertificateContents) throws {
        // The authority's own name and key, certified anew, stand by themselves.
        guard !certificate.isSigned(by: certificate), case let fault = try verdict(on: certificate), fault != X509_V_OK
        else { return }
        guard [X509_V_ERR_PERMITTED_VIOLATION, X509_V_ERR_EXCLUDED_VIOLATION].contains(fault) else {
            throw refusal(
                "would give a certificate that verifiers reject: \(String(cString: X509_verify_cert_error_string(Int(fault))))",
                nextStep:
                    "renew the issuer's certificate or the one above it that has this fault, or use another authority")
        }
        let names = ([certificate.subjectName] + certificate.names.map(\.value)).map(\.quoted).joined(separator: ", ")
        throw refusal(
            "is under name constraints that rule out one of \(names)",
            nextStep: "give names within them (--san); `openssl x509 -noout -ext nameConstraints` shows them")
    }

    package func refusal(_ reason: String, nextStep: String) -> KeychainError {
        KeychainError(.notPermitted, "the issuer \(issuer.subjectName.quoted) \(reason)", nextStep: nextStep)
    }

    private func verdict(on certificate: CertificateContents) throws -> Int32 {
        let action = "check a chain"
        let (trusted, context, others) = (X509_STORE_new(), X509_STORE_CTX_new(), OPENSSL_sk_new_null())
        defer {
            X509_STORE_CTX_free(context)
            X509_STORE_free(trusted)
            keyhold_free_certificates(others)
        }
        _ = try [trusted, context, others].map { try OpenSSL.require($0, to: action) }
        try (above.last ?? issuer).withHandle { try OpenSSL.require(X509_STORE_add_cert(trusted, $0), to: action) }
        for link in all.dropLast() {
            try link.withHandle { try OpenSSL.require(X509_add_cert(others, $0, X509_ADD_FLAG_UP_REF), to: action) }
        }
        return try certificate.withHandle { handle in
            try OpenSSL.require(X509_STORE_CTX_init(context, trusted, handle, others), to: action)
            X509_STORE_CTX_set_flags(context, UInt(X509_V_FLAG_PARTIAL_CHAIN))
            return X509_verify_cert(context) == 1
                ? X509_V_OK : max(X509_STORE_CTX_get_error(context), X509_V_ERR_UNSPECIFIED)
        }
    }
}
