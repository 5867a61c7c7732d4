/// A public key as version 4 of OpenPGP writes it (RFC 9580 §5.5.2).
struct OpenPGPKey {
    enum Algorithm: UInt8 {
        case rsa = 1
        case ecdsa = 19
        /// The form of Ed25519 that gpg reads.
        case legacyEdDSA = 22
    }

    /// The start of 2020, for every key. The fingerprint covers this time, so one that was kept beside the key would
    /// differ wherever the key is imported, adopted or named by its URI. Changing it would disown every published key.
    static let creationTime: UInt32 = 1_577_836_800

    private static let curves: [KeyType: (oid: Bytes, hash: HashAlgorithm)] = [
        .p256: ([0x2A, 0x86, 0x48, 0xCE, 0x3D, 3, 1, 7], .sha256),
        .p384: ([0x2B, 0x81, 4, 0, 0x22], .sha384),
        .p521: ([0x2B, 0x81, 4, 0, 0x23], .sha512),
        .ed25519: ([0x2B, 6, 1, 4, 1, 0xDA, 0x47, 0x0F, 1], .sha256),
    ]

    let algorithm: Algorithm
    /// What its signatures use.
    let hash: HashAlgorithm
    /// With its header, which is also the form in which it is hashed.
    let packet: Bytes
    let fingerprint: Bytes

    init(_ key: PublicKey) throws {
        let material = key.material
        let numbers: Bytes
        if material.type.family == .rsa {
            let (modulus, exponent) = try material.rsaPublicNumbers()
            (algorithm, hash) = (.rsa, .sha256)
            numbers = OpenPGPPacket.integer(modulus) + OpenPGPPacket.integer(exponent)
        } else if let curve = Self.curves[material.type] {
            let isEdwards = material.type == .ed25519
            (algorithm, hash) = (isEdwards ? .legacyEdDSA : .ecdsa, curve.hash)
            let point = (isEdwards ? [0x40] : []) + material.publicBytes
            numbers = [UInt8(curve.oid.count)] + curve.oid + OpenPGPPacket.integer(point)
        } else {
            throw KeychainError(
                .unsupported, "\(material.type) keys cannot make OpenPGP signatures",
                nextStep: "use a P-256, RSA or Ed25519 key")
        }
        packet = OpenPGPPacket.publicKey.holding(
            [4] + Bytes(bigEndian: Self.creationTime) + [algorithm.rawValue] + numbers)
        fingerprint = try HashAlgorithm.sha1.digest(of: packet)
    }

    /// The number by which OpenPGP knows ``hash`` (§9.5).
    var hashNumber: UInt8 { hash == .sha256 ? 8 : (hash == .sha384 ? 9 : 10) }
}

extension PublicKey {
    /// The fingerprint that gpg shows, as 40 hex digits. It depends on nothing but the key.
    public var openPGPFingerprint: String {
        get throws { try OpenPGPKey(self).fingerprint.hex.uppercased() }
    }
}
