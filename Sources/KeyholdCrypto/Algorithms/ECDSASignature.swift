import KeyholdBase

/// Converts between the two encodings of an ECDSA signature: r‖s at fixed width, and X9.62's DER sequence.
package enum ECDSASignature {
    package static func der(fromRaw raw: Bytes) -> Bytes {
        Bytes(unsafeUninitializedCapacity: raw.count + 9) { der, count in
            count = raw.withUnsafeBufferPointer { write($0, asDERInto: der) }
        }
    }

    /// Returns the length, which is at most nine bytes more than that of `raw`.
    package static func write(_ raw: UnsafeBufferPointer<UInt8>, asDERInto der: UnsafeMutableBufferPointer<UInt8>)
        -> Int
    {
        // A DER integer has no leading zeros, but needs one when its top bit would make it negative.
        func integer(_ half: Range<Int>) -> (digits: Range<Int>, length: Int) {
            var digits = half
            while let first = digits.first, raw[first] == 0 { digits.removeFirst() }
            return (digits, digits.count + (digits.isEmpty || raw[digits.lowerBound] >= 0x80 ? 1 : 0))
        }
        var count = 0
        func put(_ byte: Int) {
            der[count] = UInt8(truncatingIfNeeded: byte)
            count += 1
        }
        func put(_ number: (digits: Range<Int>, length: Int)) {
            put(0x02)
            put(number.length)
            if number.length > number.digits.count { put(0) }
            for position in number.digits { put(Int(raw[position])) }
        }
        let (r, s) = (integer(0..<raw.count / 2), integer(raw.count - raw.count / 2..<raw.count))
        let length = r.length + s.length + 4
        put(0x30)
        if length >= 0x80 { put(0x81) }
        put(length)
        put(r)
        put(s)
        return count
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
