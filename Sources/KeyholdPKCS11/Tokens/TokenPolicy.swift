import KeyholdBase

/// How a process uses a token. The first to log in sets it for as long as anyone stays logged in.
package struct TokenPolicy: Sendable {
    package var sessionLimit: Int?
    package var queueLimit: Int = 10_000
    package var reconnectPatience: Duration = .seconds(10)
    /// Where rejected PINs are counted.
    package var home: String?
    /// A public key that the right token shows before login. A token without it is never sent the PIN.
    package var landmark: (id: Bytes, publicKey: Bytes)?

    package init() {}
}
