import KeyholdBase

/// Bech32 (BIP 173) without its limit on length, as age uses it. The data may be a private key.
package enum Bech32 {
    private static let alphabet: Bytes = Bytes("qpzry9x8gf2tvdw0s3jn54khce6mua7l".utf8)
    private static let separator: UInt8 = UInt8(ascii: "1")
    private static let checksumSize: Int = 6

    /// The text is in upper case if `prefix` is.
    package static func encode(_ data: Secret, prefix: String) -> Secret {
        var digits = data.withUnsafeBytes { regrouped($0, from: 8, to: 5) }
        digits += Bytes(repeating: 0, count: checksumSize)
        let checksum = remainder(prefix: Bytes(prefix.lowercased().utf8), digits: digits) ^ 1
        for place in 0..<checksumSize {
            digits[digits.count - 1 - place] = UInt8(checksum >> (5 * UInt32(place)) & 31)
        }
        let isUpperCase = prefix != prefix.lowercased()
        var text = digits.map { alphabet[Int($0)] }.map { isUpperCase && $0 >= 0x61 ? $0 - 0x20 : $0 }
        defer {
            digits.wipe()
            text.wipe()
        }
        return Secret(joining: [Secret(prefix), "1", Secret(text)])
    }

    /// The prefix in lower case, and the data. `nil` if a character or the checksum is wrong.
    package static func decode(_ text: some Collection<UInt8>) -> (prefix: String, data: Secret)? {
        var lowered = text.map { (0x41...0x5A).contains($0) ? $0 + 0x20 : $0 }
        defer { lowered.wipe() }
        guard lowered.allSatisfy({ (0x21...0x7E).contains($0) }), let split = lowered.lastIndex(of: separator),
            split > 0
        else { return nil }
        let prefix = Bytes(lowered[..<split])
        var digits = lowered[(split + 1)...].map { UInt8(alphabet.firstIndex(of: $0) ?? 32) }
        defer { digits.wipe() }
        guard digits.count >= checksumSize, !digits.contains(32), remainder(prefix: prefix, digits: digits) == 1
        else { return nil }
        var data = regrouped(digits.dropLast(checksumSize), from: 5, to: 8)
        defer { data.wipe() }
        // What is left over must be fewer than five bits, and all zero.
        let (count, spareBits) = (5 * (digits.count - checksumSize)).quotientAndRemainder(dividingBy: 8)
        guard spareBits < 5, data.dropFirst(count).allSatisfy({ $0 == 0 }) else { return nil }
        return (String(decoding: prefix, as: UTF8.self), Secret(data.prefix(count)))
    }

    /// The last group is filled with zeros.
    private static func regrouped(_ values: some Collection<UInt8>, from old: Int, to new: Int) -> Bytes {
        var groups = Bytes()
        groups.reserveCapacity(2 * values.count + 2 * checksumSize)
        var (bits, count) = (0, 0)
        let mask = 1 << new - 1
        for value in values {
            (bits, count) = ((bits << old | Int(value)) & 0xFFFF, count + old)
            while count >= new {
                count -= new
                groups.append(UInt8((bits >> count) & mask))
            }
        }
        if count > 0 { groups.append(UInt8((bits << (new - count)) & mask)) }
        return groups
    }

    private static func remainder(prefix: Bytes, digits: Bytes) -> UInt32 {
        let generator: [UInt32] = [0x3B6A_57B2, 0x2650_8E6D, 0x1EA1_19FA, 0x3D42_33DD, 0x2A14_62B3]
        let parts: [Bytes] = [prefix.map { $0 >> 5 }, [0], prefix.map { $0 & 31 }, digits]
        var state: UInt32 = 1
        for value in parts.joined() {
            let top = state >> 25
            state = (state & 0x1FF_FFFF) << 5 ^ UInt32(value)
            for (bit, term) in generator.enumerated() { state ^= term &* ((top >> UInt32(bit)) & 1) }
        }
        return state
    }
}
