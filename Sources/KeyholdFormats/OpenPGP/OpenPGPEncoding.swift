import FoundationEssentials

/// How an OpenPGP key or signature is written.
package enum OpenPGPEncoding: Sendable {
    /// ASCII armor, as in `.asc` files and apt's `Release.gpg`.
    case armored
    /// The bare packets, as in `.sig` files, `.gpg` keyrings and rpm packages.
    case binary

    init(armored: Bool) { self = armored ? .armored : .binary }

    func encode(_ packets: Bytes, label: String) -> Data {
        guard self == .armored else { return Data(packets) }
        let body = Data(packets).base64EncodedString(options: [.lineLength64Characters, .endLineWithLineFeed])
        // RFC 9580 §6.1 advises against the checksum, but gpg 2.2 and rpm 4.18 need it.
        let checksum = Data(Self.crc24(of: packets)).base64EncodedString()
        let lines = ["-----BEGIN PGP \(label)-----", "", body.trimmed, "=\(checksum)", "-----END PGP \(label)-----"]
        return Data(lines.map { $0 + "\n" }.joined().utf8)
    }

    private static func crc24(of bytes: Bytes) -> Bytes {
        var remainder: UInt32 = 0xB7_04CE
        for byte in bytes {
            remainder ^= UInt32(byte) << 16
            for _ in 0..<8 { remainder = remainder << 1 ^ (remainder & 0x80_0000 == 0 ? 0 : 0x186_4CFB) }
        }
        return Bytes(Bytes(bigEndian: remainder).dropFirst())
    }
}
