/// X25519 (RFC 7748), which only agrees on secrets.
struct X25519Family: Curve25519Family {
    let name: KeyType.Family = .x25519
    let webCurve: String = "X25519"

    func defaultAlgorithms(for type: KeyType) -> [KeyAlgorithm] { [.x25519] }
}
