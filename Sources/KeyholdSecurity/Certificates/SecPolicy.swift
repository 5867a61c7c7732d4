// swift-format-ignore-file: AlwaysUseLowerCamelCase

import Keyhold

/// What a ``SecTrust`` demands of a chain, besides that it leads to an anchor and is in date.
public final class SecPolicy: NSObject, @unchecked Sendable {
    private let purpose: ChainVerifier.Purpose?
    private let host: String?

    fileprivate init(purpose: ChainVerifier.Purpose?, host: String?) {
        self.purpose = purpose
        self.host = host
    }

    /// Whether `object` demands the same.
    public override func isEqual(_ object: Any?) -> Bool {
        (object as? SecPolicy).map { $0.purpose == purpose && $0.host == host } ?? false
    }

    /// A hash of the host.
    public override var hash: Int { host.hashValue }

    func applied(to verifier: ChainVerifier) -> ChainVerifier {
        var verifier = verifier
        (verifier.purpose, verifier.host) = (purpose, host)
        // Level 2 refuses RSA below 2048 bits, as iOS does for TLS.
        verifier.securityLevel = purpose == nil ? 1 : 2
        return verifier
    }
}

/// What `CFGetTypeID` gives for a policy.
public func SecPolicyGetTypeID() -> CFTypeID { CFTypeID(SecPolicy.self) }

// A program may have these two already, with a `SecPolicy` of its own. Its calls must stay with those.

/// The policy that accepts a certificate for any purpose and any name.
@_disfavoredOverload public func SecPolicyCreateBasicX509() -> SecPolicy { SecPolicy(purpose: nil, host: nil) }

/// The policy for a TLS server's certificate, or a client's. With a `hostname`, that must be an alternative name.
@_disfavoredOverload public func SecPolicyCreateSSL(_ server: Bool, _ hostname: CFString?) -> SecPolicy {
    SecPolicy(purpose: server ? .server : .client, host: hostname.map { $0 as String })
}
