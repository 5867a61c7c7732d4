import KeyholdBase
import KeyholdCrypto

/// Authenticated encryption under a key of its own for each write, so that no nonce can ever repeat.
package struct Sealer: Sendable {
    private static let saltSize: Int = 32

    private let keys: KeyedHash

    package init(key: Secret) throws { keys = try KeyedHash(key: key) }

    /// `context` is not stored, and must be the same again to open the result.
    package func seal(_ plaintext: Secret, context: Bytes) throws -> Bytes {
        let salt = try Randomness.bytes(count: Self.saltSize)
        let size = Self.bucket(for: 4 + plaintext.count)
        let padded = Secret(capacity: size) { buffer in
            buffer.update(from: Bytes(bigEndian: UInt32(clamping: plaintext.count)), count: 4)
            plaintext.withPointer { (buffer + 4).update(from: $0, count: plaintext.count) }
            return size
        }
        return try salt + cipher(salt: salt, context: context).seal(padded)
    }

    /// `nil` if `sealed` was changed, or made under another key or context.
    package func open(_ sealed: Bytes, context: Bytes) throws -> Secret? {
        let cipher = try cipher(salt: Bytes(sealed.prefix(Self.saltSize)), context: context)
        guard let padded = try cipher.open(sealed.dropFirst(Self.saltSize)), padded.count >= 4 else { return nil }
        let count = padded.withUnsafeBytes { $0.prefix(4).reduce(0) { $0 << 8 | Int($1) } }
        return count <= padded.count - 4 ? padded.slice(4..<4 + count) : nil
    }

    private func cipher(salt: Bytes, context: Bytes) throws -> GaloisCounterMode {
        GaloisCounterMode(key: try keys.key(from: salt), nonce: Bytes(repeating: 0, count: 12), associatedData: context)
    }

    /// Powers of two from 128 bytes, so that all ordinary passwords look alike, and then steps of 64 KiB.
    private static func bucket(for size: Int) -> Int {
        let step = 1 << 16
        guard size <= step else { return (size + step - 1) / step * step }
        return max(128, 1 << (Int.bitWidth - (size - 1).leadingZeroBitCount))
    }
}
