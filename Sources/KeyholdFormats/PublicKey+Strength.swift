extension PublicKey {
    /// Short RSA keys can be imported for old data, but nothing new vouches for them or trusts them.
    func requireCurrentStrength() throws {
        guard material.type.family == .rsa, material.type.bits < 2048 else { return }
        throw KeychainError(
            .unsupported, "a \(material.type.bits)-bit RSA key is too weak", nextStep: "use 2048 bits or more, or P-256"
        )
    }
}
