internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// An authority and those above it, as far as they are known. Each of them limits what it may issue.
package struct IssuerChain {
    package let issuer: CertificateContents
    private let above: [CertificateContents]

    private var all: [CertificateContents] { [issuer] + above }

    /// `find` gives the certificates of a subject, among which the signer of one may be.
    package init(
        _ issuer: CertificateContents, among find: (_ subject: Bytes) throws -> [CertificateContents] = { _ in [] }
    ) rethrows {
        self.issuer = issuer
        above = try issuer.issuers(among: find)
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
        guard !certificate.isSigned(by: certificate) else { return }
        let verifier = ChainVerifier(anchors: [above.last ?? issuer], intermediates: all.dropLast())
        let verdict = try verifier.verdict(on: certificate)
        guard let fault = verdict.fault else { return }
        guard fault == .nameConstraint else {
            throw refusal(
                "would give a certificate that verifiers reject: \(verdict.explanation)",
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
}
