internal import COpenSSL
import KeyholdBase

/// Converts between the two encodings of an ECDSA signature: r‖s at fixed width, and X9.62's DER sequence.
package enum ECDSASignature {
    /// OpenSSL's encoder would take a fiftieth of a software token's signature to put these few bytes round r and s.
    package static func der(fromRaw raw: Bytes) -> Bytes {
        let half = raw.count / 2
        let (r, s) = (Integer(raw.prefix(half)), Integer(raw.suffix(half)))
        let length = r.size + s.size
        var der = Bytes()
        der.reserveCapacity(3 + length)
        der.append(0x30)
        // Only P-521's signatures pass 127 bytes, and none passes 255.
        if length >= 0x80 { der.append(0x81) }
        der.append(UInt8(truncatingIfNeeded: length))
        r.append(to: &der)
        s.append(to: &der)
        return der
    }

    /// `nil` unless `der` is the one valid encoding of a signature on `curve`.
    package static func raw(fromDER der: Bytes, curve: KeyType) -> Bytes? {
        guard let signature = OpenSSL.decoded(der, free: ECDSA_SIG_free, by: { d2i_ECDSA_SIG(nil, $0, $1) }) else {
            return nil
        }
        defer { ECDSA_SIG_free(signature) }
        guard let r = BigNumber.bytes(of: ECDSA_SIG_get0_r(signature), width: curve.byteCount),
            let s = BigNumber.bytes(of: ECDSA_SIG_get0_s(signature), width: curve.byteCount)
        else { return nil }
        let raw = Bytes(copying: r) + Bytes(copying: s)
        // Encoding again rules out the lax forms and trailing bytes that make signatures malleable.
        return Self.der(fromRaw: raw) == der ? raw : nil
    }
}

extension ECDSASignature {
    /// A number that is not negative, in the fewest bytes (X.690 §8.3).
    fileprivate struct Integer {
        private let digits: ArraySlice<UInt8>
        /// A first bit of one would make the number negative, and zero has no digits of its own.
        private let needsZero: Bool

        init(_ bigEndian: ArraySlice<UInt8>) {
            digits = bigEndian.drop { $0 == 0 }
            needsZero = digits.first ?? 0x80 >= 0x80
        }

        var size: Int { 2 + digits.count + (needsZero ? 1 : 0) }

        func append(to der: inout Bytes) {
            der.append(0x02)
            der.append(UInt8(truncatingIfNeeded: size - 2))
            if needsZero { der.append(0) }
            der += digits
        }
    }
}
