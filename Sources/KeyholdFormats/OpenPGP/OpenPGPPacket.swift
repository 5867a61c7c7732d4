/// The kinds of packet that are written (RFC 9580 §5).
enum OpenPGPPacket: UInt8 {
    case signature = 2
    case publicKey = 6
    case userID = 13

    /// The older header with a length of two bytes, which every reader knows. No body that is written comes near 64 KiB.
    func holding(_ body: Bytes) -> Bytes { [0x81 | rawValue << 2] + Bytes(bigEndian: UInt16(body.count)) + body }

    /// A multiprecision integer (§3.2). rpm and Sequoia refuse one with leading zeros, or a length that counts them.
    static func integer(_ bigEndian: some Collection<UInt8>) -> Bytes {
        let digits = Bytes(bigEndian.drop { $0 == 0 })
        return Bytes(bigEndian: UInt16(8 * digits.count - (digits.first?.leadingZeroBitCount ?? 0))) + digits
    }
}
