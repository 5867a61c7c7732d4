/// A DNS name, IP address, e-mail address or URI that a certificate vouches for.
public struct X509AlternativeName: Hashable, Sendable, CustomStringConvertible {
    let name: AlternativeName

    /// Recognizes the kind of name by its shape, or by the prefix `DNS:`, `IP:`, `email:` or `URI:`.
    ///
    /// - Throws: `invalidInput` if it is none of them. An international domain must be in its `xn--` form.
    public init(_ text: String) throws { name = try AlternativeName(recognizing: text) }

    init(checked name: AlternativeName) { self.name = name }

    /// The name without its prefix.
    public var value: String { name.value }

    /// The name with its prefix, such as `DNS:example.com`.
    public var description: String { "\(name.kind.rawValue):\(name.value)" }
}

extension X509Certificate {
    /// The certificate's DNS names, IP addresses, e-mail addresses and URIs.
    public var alternativeNames: [X509AlternativeName] { contents.names.map(X509AlternativeName.init(checked:)) }

    /// Whether the certificate may sign others.
    public var isAuthority: Bool { contents.isAuthority }
}
