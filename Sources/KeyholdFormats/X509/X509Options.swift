/// What a new certificate may be used for, and for how long.
public struct X509Options: Hashable, Sendable {
    /// An extended key usage.
    public struct Purpose: Hashable, Sendable, CustomStringConvertible {
        /// The name on the command line.
        public let description: String
        let usage: String

        /// A TLS server.
        public static let server: Purpose = Purpose(description: "server", usage: "serverAuth")
        /// A TLS client.
        public static let client: Purpose = Purpose(description: "client", usage: "clientAuth")
        /// Signing code.
        public static let code: Purpose = Purpose(description: "code", usage: "codeSigning")
        /// S/MIME.
        public static let email: Purpose = Purpose(description: "email", usage: "emailProtection")

        package static let all: [Purpose] = [.server, .client, .code, .email]
    }

    /// Whether the certificate may sign others.
    public var isAuthority: Bool
    /// By default 365 days, or 3,650 for an authority. A certificate never outlasts its issuer.
    public var lifetime: Duration?
    /// By default `server` and `client`, with `email` if it names an e-mail address. An authority gets no limit.
    public var purposes: Set<Purpose>?
    /// For an authority, how many more may follow it in a chain. By default as many as its issuer allows.
    public var pathLength: Int?
    /// Where verifiers can fetch the issuer's revocation list: the certificate's distribution points.
    public var revocationListURLs: [String] = []

    /// By default, the options of a TLS server or client.
    public init(
        isAuthority: Bool = false, lifetime: Duration? = nil, purposes: Set<Purpose>? = nil, pathLength: Int? = nil
    ) {
        self.isAuthority = isAuthority
        self.lifetime = lifetime
        self.purposes = purposes
        self.pathLength = pathLength
    }

    package static func checked(urls: [String]) throws -> [String] {
        try urls.map { url in
            guard AlternativeName(.uri, url) != nil, url.firstRange(of: "://") != nil, !url.hasSuffix("://") else {
                throw KeychainError(
                    .invalidInput, "\(url.quoted) is not the URL of a revocation list",
                    nextStep: "write it in ASCII with no spaces, such as http://pki.example.com/root.crl")
            }
            return url
        }
    }
}
