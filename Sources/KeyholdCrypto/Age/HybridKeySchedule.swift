import KeyholdBase

/// HPKE's base mode (RFC 9180 §4.1 and §5.1) with P-256, HKDF-SHA256 and ChaCha20-Poly1305, for one message.
enum HybridKeySchedule {
    private static let encapsulation: Bytes = Bytes("HPKE-v1KEM".utf8) + [0, 0x10]
    private static let suite: Bytes = Bytes("HPKE-v1HPKE".utf8) + [0, 0x10, 0, 1, 0, 3]

    /// `sender` and `recipient` are the uncompressed points that agreed on `agreed`.
    static func keyAndNonce(agreed: Secret, sender: Bytes, recipient: Bytes, info: String) throws -> (Secret, Bytes) {
        let shared = try KeyDerivation.hkdf(
            Secret(joining: [Secret(encapsulation), "eae_prk", agreed]), salt: "",
            info: [0, 32] + encapsulation + Bytes("shared_secret".utf8) + sender + recipient, count: 32)
        // HKDF's first step alone, with no salt, is HMAC under a key of zeros.
        let extractor = try KeyedHash(key: Secret(Bytes(repeating: 0, count: 32)))
        let hashes = try ["psk_id_hash", "info_hash\(info)"].flatMap { try extractor.hash(of: suite + $0.utf8) }
        func derive(_ label: String, count: UInt8) throws -> Secret {
            let parts: [Bytes] = [[0, count], suite, Bytes(label.utf8), [0], hashes]
            return try KeyDerivation.hkdf(
                Secret(joining: [Secret(suite), "secret"]), salt: shared, info: Bytes(parts.joined()), count: Int(count)
            )
        }
        return try (derive("key", count: 32), Bytes(copying: derive("base_nonce", count: 12)))
    }
}
