/// A DNS name, IP address, e-mail address or URI that a certificate vouches for.
public struct X509AlternativeName: Hashable, Sendable, CustomStringConvertible {
    let name: AlternativeName

    /// Recognizes the kind of name by its shape, or by the prefix `DNS:`, `IP:`, `email:` or `URI:`.
    ///
    /// - Throws: `invalidInput` if it is none of them. An international domain must be in its `xn--` form.
    public init(_ text: String) throws {
        var text = text.trimmed
        let stated = AlternativeName.Kind.allCases.first {
            text.lowercased().hasPrefix($0.rawValue.lowercased() + ":")
                && !text.dropFirst($0.rawValue.count + 1).hasPrefix("//")
        }
        if let stated { text = text.dropFirst(stated.rawValue.count + 1).trimmed }
        if text.hasPrefix("["), text.hasSuffix("]") { text = String(text.dropFirst().dropLast()) }
        let isURI =
            text.firstRange(of: "://") != nil || ["urn:", "mailto:"].contains(where: text.lowercased().hasPrefix)
        let kind =
            stated ?? (AlternativeName.address(text) != nil ? .ip : isURI ? .uri : text.contains("@") ? .email : .dns)
        if kind == .dns, text.hasSuffix(".") { text.removeLast() }
        guard let name = AlternativeName(kind, text) else {
            throw KeychainError(
                .invalidInput, "\(text.quoted) is not a DNS name, an IP address, an e-mail address or a URI",
                nextStep: text.allSatisfy(\.isASCII)
                    ? "give each name by itself, and a host without its port"
                    : "certificates hold such names in ASCII, so write a domain in its xn-- form")
        }
        self.name = name
    }

    init(checked name: AlternativeName) { self.name = name }

    /// Whether it is of a kind that a TLS client checks of its server.
    package var isHost: Bool { [.dns, .ip].contains(name.kind) }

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
