internal import COpenSSL
import KeyholdBase

/// Converts between the two encodings of an ECDSA signature: r‖s at fixed width, and X9.62's DER sequence.
package enum ECDSASignature {
    package static func der(fromRaw raw: Bytes) -> Bytes {
        let (signature, half) = (ECDSA_SIG_new(), raw.count / 2)
        defer { ECDSA_SIG_free(signature) }
        let (r, s) = raw.withUnsafeBufferPointer {
            (
                BN_bin2bn($0.baseAddress, Int32(half), nil),
                BN_bin2bn($0.baseAddress?.advanced(by: raw.count - half), Int32(half), nil)
            )
        }
        // Leaving room for the longest headers spares a pass through the encoder to learn the length.
        return Bytes(unsafeUninitializedCapacity: raw.count + 20) { der, count in
            var cursor = der.baseAddress
            count =
                signature != nil && ECDSA_SIG_set0(signature, r, s) == 1 ? Int(i2d_ECDSA_SIG(signature, &cursor)) : 0
            precondition(count > 0, "out of memory")
        }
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
