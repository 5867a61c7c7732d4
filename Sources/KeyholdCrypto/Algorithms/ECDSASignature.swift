import KeyholdBase

/// Converts between the two encodings of an ECDSA signature: r‖s at fixed width, and X9.62's DER sequence.
package enum ECDSASignature {
    package static func der(fromRaw raw: Bytes) -> Bytes {
        var body = Bytes()
        body.reserveCapacity(raw.count + 9)
        for half in [raw.prefix(raw.count / 2), raw.suffix(raw.count / 2)] {
            // A DER integer has no leading zeros, but needs one when its top bit would make it negative.
            let digits = half.drop { $0 == 0 }
            let needsZero = digits.first.map { $0 >= 0x80 } ?? true
            body.append(0x02)
            body.append(UInt8(truncatingIfNeeded: digits.count + (needsZero ? 1 : 0)))
            if needsZero { body.append(0) }
            body += digits
        }
        let length = UInt8(truncatingIfNeeded: body.count)
        body.insert(contentsOf: length < 0x80 ? [0x30, length] : [0x30, 0x81, length], at: 0)
        return body
    }

    /// `nil` unless `der` is the one valid encoding of a signature on `curve`.
    package static func raw(fromDER der: Bytes, curve: KeyType) -> Bytes? {
        var reader = ByteReader(der)
        _ = reader.bytes(der.starts(with: [0x30, 0x81]) ? 3 : 2)
        var raw = Bytes()
        for _ in 0..<2 {
            guard let header = reader.bytes(2), let number = reader.bytes(header[1])?.leftPadded(to: curve.byteCount)
            else {
                return nil
            }
            raw += number
        }
        // Encoding again checks every tag and length, and rules out the lax forms that make signatures malleable.
        return Self.der(fromRaw: raw) == der ? raw : nil
    }
}
