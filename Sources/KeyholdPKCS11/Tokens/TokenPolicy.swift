import KeyholdBase

/// How a process uses a token. The first to log in sets it for as long as anyone stays logged in.
package struct TokenPolicy: Sendable {
    package var sessionLimit: Int?
    package var queueLimit: Int = 10_000
    package var reconnectPatience: Duration = .seconds(10)
    /// Where rejected PINs are counted.
    package var home: String?
    /// If there are any, a token that shows none of them before login is never sent the PIN.
    package var knownKeys: [KnownKey] = []
    /// Whether a token that reads every object for each search is searched once, for a ``KeyShortlist``.
    package var sharesFirstSearch: Bool = false

    package init() {}
}

/// A public key that a token shows before login, and can be recognized by.
package struct KnownKey: Hashable, Sendable {
    package let id: Bytes
    package let publicKey: Bytes

    package init(id: Bytes, publicKey: Bytes) {
        self.id = id
        self.publicKey = publicKey
    }
}
