internal import COpenSSL
import KeyholdBase

/// The X25519 key that corresponds to an Ed25519 key (RFC 7748 §4.1). OpenSSL has no call for this.
enum MontgomeryForm {
    /// 2²⁵⁵ − 19.
    private static let prime: Bytes = [0x7F] + Bytes(repeating: 0xFF, count: 30) + [0xED]
    private static let coefficient: UInt = 486_662

    /// Both curves multiply by the first half of the seed's hash (RFC 8032 §5.1.5).
    static func privateKey(of key: KeyMaterial) throws -> KeyMaterial {
        var digest = try HashAlgorithm.sha512.digest(of: key.privateBytes())
        defer { digest.wipe() }
        return try .privateKey(Secret(digest.prefix(32)), family: .x25519)
    }

    /// u = (1 + y) / (1 − y). The numbers are public, so their arithmetic need not take constant time.
    static func publicKey(of key: KeyMaterial) throws -> KeyMaterial {
        var digits = Bytes(key.publicBytes.reversed())
        // The top bit is the sign of x.
        digits[0] &= 0x7F
        let numbers = try [prime, digits, [1], [], [], []].map { try BigNumber($0) }
        defer { withExtendedLifetime(numbers) {} }
        let (p, y, one) = (numbers[0].handle, numbers[1].handle, numbers[2].handle)
        let (u, work, inverse) = (numbers[3].handle, numbers[4].handle, numbers[5].handle)
        return try OpenSSL.using(BN_CTX_new(), free: BN_CTX_free, to: "convert a key") { context in
            guard BN_mod_sub(work, one, y, p, context) == 1, BN_mod_inverse(inverse, work, p, context) != nil,
                BN_mod_add(work, one, y, p, context) == 1, BN_mod_mul(u, work, inverse, p, context) == 1,
                // The point is on the curve if ((u + A)u + 1)u is a square. If it is not, nobody could decrypt.
                BN_copy(work, u) != nil, BN_add_word(work, coefficient) == 1,
                BN_mod_mul(work, work, u, p, context) == 1, BN_add_word(work, 1) == 1,
                BN_mod_mul(work, work, u, p, context) == 1, BN_kronecker(work, p, context) == 1,
                let bytes = BigNumber.bytes(of: u, width: 32)
            else { throw NISTCurveFamily.pointOffCurve }
            return try .publicKey(Bytes(copying: bytes).reversed(), family: .x25519)
        }
    }
}
