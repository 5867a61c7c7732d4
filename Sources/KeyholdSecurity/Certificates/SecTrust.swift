// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold
import Synchronization

/// The outcome of evaluating a ``SecTrust``.
public enum SecTrustResultType: UInt32, Sendable {
    /// There is no outcome.
    case invalid = 0
    /// Trusted, by the user's own choice. Never reported.
    case proceed = 1
    /// Refused, by the user's own choice. Never reported.
    case deny = 3
    /// Trusted.
    case unspecified = 4
    /// Not trusted, though it might be with other anchors, policies or dates.
    case recoverableTrustFailure = 5
    /// Not trusted, since a signature is wrong.
    case fatalTrustFailure = 6
    /// Not trusted, since the evaluation itself failed.
    case otherError = 7
}

/// A certificate with what is needed to judge it: intermediates, policies, anchors and a date. It needs no keychain.
public final class SecTrust: NSObject, @unchecked Sendable {
    fileprivate struct Settings {
        var policies: [SecPolicy]
        var anchors: [SecCertificate]?
        var usesSystemAnchors: Bool = true
        var date: Date?
    }

    fileprivate struct Outcome {
        let result: SecTrustResultType
        let chain: [CertificateContents]
        var failure: Failure?
    }

    fileprivate let leaf: CertificateContents
    private let others: [CertificateContents]
    private let state: Mutex<(settings: Settings, outcome: Outcome?)>

    init(leaf: CertificateContents, others: [CertificateContents], policies: [SecPolicy] = [SecPolicyCreateBasicX509()])
    {
        self.leaf = leaf
        self.others = others
        state = Mutex((Settings(policies: policies), nil))
    }

    fileprivate var settings: Settings { state.withLock { $0.settings } }

    /// That of the latest evaluation, or of a new one if the settings have changed since.
    fileprivate var outcome: Outcome { state.withLock { $0.outcome } ?? evaluate() }

    fileprivate func change(_ body: (inout Settings) throws -> Void) -> OSStatus {
        status {
            try state.withLock {
                $0.outcome = nil
                try body(&$0.settings)
            }
        }
    }

    fileprivate func evaluate() -> Outcome {
        state.withLock { state in
            let outcome: Outcome
            do {
                outcome = try judge(under: state.settings)
            } catch {
                outcome = Outcome(result: .otherError, chain: [leaf], failure: Failure(error))
            }
            state.outcome = outcome
            return outcome
        }
    }

    private func judge(under settings: Settings) throws -> Outcome {
        var verifier = ChainVerifier(
            anchors: settings.anchors?.map(\.certificate.contents) ?? [], intermediates: others)
        (verifier.usesSystemAnchors, verifier.date) = (settings.usesSystemAnchors, settings.date)
        let verdicts = try settings.policies.map { try $0.applied(to: verifier).verdict(on: leaf) }
        guard let verdict = verdicts.first(where: { $0.fault != nil }) ?? verdicts.first else {
            throw Failure.parameter("the trust has no policy", nextStep: "check the status of SecTrustSetPolicies")
        }
        guard let fault = verdict.fault else { return Outcome(result: .unspecified, chain: verdict.chain) }
        let (status, nextStep): (OSStatus, String) =
            switch fault {
            case .outOfDate: (errSecCertificateExpired, "renew it, or check the clock and the verify date")
            case .wrongHost: (errSecHostNameMismatch, "check the policy's host against its alternative names")
            case .wrongPurpose: (errSecInvalidExtendedKeyUsage, "use one whose key usages suit the policy")
            case .untrusted, .nameConstraint, .badSignature:
                (errSecNotTrusted, "check the anchors and the intermediates")
            }
        return Outcome(
            result: fault == .badSignature ? .fatalTrustFailure : .recoverableTrustFailure, chain: verdict.chain,
            failure: Failure(
                status, "the certificate \(leaf.subjectName.quoted) is not trusted: \(verdict.explanation)",
                nextStep: nextStep))
    }
}

/// One object, or an array of them.
private func objects<Object>(in value: CFTypeRef, _ noun: String, mayBeEmpty: Bool = false) throws -> [Object] {
    guard let all = (value as? Object).map({ [$0] }) ?? value as? [Object], mayBeEmpty || !all.isEmpty else {
        throw Failure.parameter("the argument is not \(noun)", nextStep: "pass one, or an array of them")
    }
    return all
}

/// What `CFGetTypeID` gives for a trust.
public func SecTrustGetTypeID() -> CFTypeID { CFTypeID(SecTrust.self) }

/// Makes a trust for a certificate, or for the first of an array. With no policy, it has the basic one.
@discardableResult public func SecTrustCreateWithCertificates(
    _ certificates: CFTypeRef, _ policies: CFTypeRef?, _ trust: UnsafeMutablePointer<SecTrust?>
) -> OSStatus {
    trust.pointee = nil
    return status {
        let given: [SecCertificate] = try objects(in: certificates, "a SecCertificate")
        let all = given.map(\.certificate.contents)
        trust.pointee = SecTrust(
            leaf: all[0], others: Array(all.dropFirst()),
            policies: try objects(in: policies ?? SecPolicyCreateBasicX509(), "a SecPolicy"))
    }
}

/// Replaces the policies, all of which must be met. If this fails, so does every evaluation until it succeeds.
@discardableResult public func SecTrustSetPolicies(_ trust: SecTrust, _ policies: CFTypeRef) -> OSStatus {
    trust.change {
        $0.policies = []
        $0.policies = try objects(in: policies, "a SecPolicy")
    }
}

/// Gives the policies.
@discardableResult public func SecTrustCopyPolicies(_ trust: SecTrust, _ policies: UnsafeMutablePointer<CFArray?>)
    -> OSStatus
{
    policies.pointee = NSArray(array: trust.settings.policies)
    return errSecSuccess
}

/// Trusts these certificates in place of the system's, or with `nil` the system's again. If this fails, none is trusted.
@discardableResult public func SecTrustSetAnchorCertificates(_ trust: SecTrust, _ anchorCertificates: CFArray?)
    -> OSStatus
{
    trust.change { settings in
        (settings.anchors, settings.usesSystemAnchors) = (nil, anchorCertificates == nil)
        settings.anchors = try anchorCertificates.map { try objects(in: $0, "a SecCertificate", mayBeEmpty: true) }
    }
}

/// With false, trusts the system's anchors beside those that were set. Call it after setting them.
@discardableResult public func SecTrustSetAnchorCertificatesOnly(_ trust: SecTrust, _ anchorCertificatesOnly: Bool)
    -> OSStatus
{ trust.change { $0.usesSystemAnchors = !anchorCertificatesOnly } }

/// Gives the anchors that were set, or `nil`.
@discardableResult public func SecTrustCopyCustomAnchorCertificates(
    _ trust: SecTrust, _ anchors: UnsafeMutablePointer<CFArray?>
) -> OSStatus {
    anchors.pointee = trust.settings.anchors.map { NSArray(array: $0) }
    return errSecSuccess
}

/// Judges the certificates' validity at this date, in place of the present.
@discardableResult public func SecTrustSetVerifyDate(_ trust: SecTrust, _ verifyDate: CFDate) -> OSStatus {
    trust.change { $0.date = Date(timeIntervalSinceReferenceDate: verifyDate.timeIntervalSinceReferenceDate) }
}

/// Accepted without effect: nothing is ever fetched.
@discardableResult public func SecTrustSetNetworkFetchAllowed(_ trust: SecTrust, _ allowFetch: Bool) -> OSStatus {
    errSecSuccess
}

/// Whether the certificate is trusted. If not, `error` says why.
public func SecTrustEvaluateWithError(_ trust: SecTrust, _ error: UnsafeMutablePointer<CFError?>?) -> Bool {
    let failure = trust.evaluate().failure?.recorded()
    error?.pointee = failure
    return failure == nil
}

/// Gets a trust, whether it is trusted, and if not why.
public typealias SecTrustWithErrorCallback = (SecTrust, Bool, CFError?) -> Void

/// Evaluates the trust on `queue`, and calls `result` there.
@discardableResult public func SecTrustEvaluateAsyncWithError(
    _ trust: SecTrust, _ queue: DispatchQueue, _ result: @escaping SecTrustWithErrorCallback
) -> OSStatus {
    // Apple's callback is not Sendable, and it runs once, on the queue that its caller chose.
    nonisolated(unsafe) let result = result
    queue.async {
        var error: CFError?
        let isTrusted = SecTrustEvaluateWithError(trust, &error)
        result(trust, isTrusted, error)
    }
    return errSecSuccess
}

/// The older way to evaluate. Its status is success for an untrusted certificate too, so look at `result`.
@discardableResult public func SecTrustEvaluate(_ trust: SecTrust, _ result: UnsafeMutablePointer<SecTrustResultType>)
    -> OSStatus
{
    let outcome = trust.evaluate()
    result.pointee = outcome.result
    return status { if outcome.result == .otherError, let failure = outcome.failure { throw failure } }
}

/// Gives the outcome of the latest evaluation, or of a new one if there is none.
@discardableResult public func SecTrustGetTrustResult(
    _ trust: SecTrust, _ result: UnsafeMutablePointer<SecTrustResultType>
) -> OSStatus {
    result.pointee = trust.outcome.result
    return errSecSuccess
}

/// The chain from the leaf up, as far as each certificate signed the one before it. Others that were given are left out.
public func SecTrustCopyCertificateChain(_ trust: SecTrust) -> CFArray? {
    NSArray(array: trust.outcome.chain.map { SecCertificate(X509Certificate($0)) })
}

/// The length of the chain that ``SecTrustCopyCertificateChain(_:)`` gives.
public func SecTrustGetCertificateCount(_ trust: SecTrust) -> CFIndex { trust.outcome.chain.count }

/// One certificate of the chain, where the leaf is 0, or `nil` past its end.
public func SecTrustGetCertificateAtIndex(_ trust: SecTrust, _ index: CFIndex) -> SecCertificate? {
    let chain = index == 0 ? [trust.leaf] : trust.outcome.chain
    return chain.indices.contains(index) ? SecCertificate(X509Certificate(chain[index])) : nil
}

/// The leaf's public key, whether or not it is trusted.
public func SecTrustCopyKey(_ trust: SecTrust) -> SecKey? {
    SecCertificateCopyKey(SecCertificate(X509Certificate(trust.leaf)))
}

/// The older name of ``SecTrustCopyKey(_:)``.
public func SecTrustCopyPublicKey(_ trust: SecTrust) -> SecKey? { SecTrustCopyKey(trust) }
