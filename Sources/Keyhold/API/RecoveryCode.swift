import FoundationEssentials
import KeyholdStore

/// 160 random bits that open a store, or its backups, without the token. It prints as `<redacted>`.
public struct RecoveryCode: Sendable, Equatable, CustomStringConvertible, CustomReflectable {
    /// Crockford's base 32, which has no letters that look like digits.
    private static let alphabet: Bytes = Bytes("0123456789ABCDEFGHJKMNPQRSTVWXYZ".utf8)
    private static let size: Int = 20
    private static let checksumSize: Int = 5
    private static let digitCount: Int = 40

    private let bytes: Secret

    /// The code as people write it: eight groups of five characters.
    public let text: Secret

    /// Reads a code in any letter case and spacing, as typed or as a file holds it.
    ///
    /// - Throws: `invalidInput` if it is mistyped, which its checksum shows.
    public init(_ text: Secret) throws {
        var typed = try SavedText.utf8(from: Bytes(copying: text.slice(0..<4096)))
        // Word processors turn spaces and hyphens into other characters, all of them outside ASCII.
        var digits = typed.filter { $0 > 0x20 && $0 < 0x80 && !"-_.,".utf8.contains($0) }.map(Self.value)
        var decoded = Self.regroup(digits, from: 5, to: 8)
        defer {
            typed.wipe()
            digits.wipe()
            decoded.wipe()
        }
        guard digits.count == Self.digitCount, digits.allSatisfy({ $0 < 32 }) else {
            throw Self.mistyped(
                digits.count == Self.digitCount
                    ? "holds a character that no code has" : "has \(digits.count) characters, not \(Self.digitCount)")
        }
        try self.init(bytes: Secret(decoded.prefix(Self.size)))
        guard try Self.checksum(of: bytes).elementsEqual(decoded.suffix(Self.checksumSize)) else {
            throw Self.mistyped("does not match its checksum")
        }
    }

    private init(bytes: Secret) throws {
        var whole = try Bytes(copying: bytes) + Self.checksum(of: bytes)
        var digits = Self.regroup(whole, from: 8, to: 5)
        defer {
            whole.wipe()
            digits.wipe()
        }
        self.bytes = bytes
        text = Secret(capacity: 47) { output in
            output.update(repeating: UInt8(ascii: "-"), count: 47)
            for (position, digit) in digits.enumerated() { output[position + position / 5] = Self.alphabet[Int(digit)] }
            return 47
        }
    }

    static func generate() throws -> RecoveryCode { try RecoveryCode(bytes: Randomness.secret(count: size)) }

    package var slotSecret: SlotSecret { .recoveryCode(bytes) }

    /// Always `<redacted>`.
    public var description: String { text.description }

    /// Shows nothing.
    public var customMirror: Mirror { Mirror(self, children: [:]) }

    private static func checksum(of bytes: Secret) throws -> Bytes {
        Bytes(try HashAlgorithm.sha256.digest(of: bytes).prefix(checksumSize))
    }

    private static func value(of character: UInt8) -> UInt8 {
        let upper = (0x61...0x7A).contains(character) ? character - 0x20 : character
        if upper == UInt8(ascii: "O") { return 0 }
        if upper == UInt8(ascii: "I") || upper == UInt8(ascii: "L") { return 1 }
        return UInt8(clamping: alphabet.firstIndex(of: upper) ?? .max)
    }

    /// The same bits in groups of another width.
    private static func regroup(_ groups: Bytes, from width: Int, to newWidth: Int) -> Bytes {
        var result = Bytes()
        result.reserveCapacity(groups.count * width / newWidth)
        var (pending, pendingBits) = (0, 0)
        for group in groups {
            (pending, pendingBits) = ((pending << width | Int(group)) & 0xFFFF, pendingBits + width)
            while pendingBits >= newWidth {
                pendingBits -= newWidth
                result.append(UInt8((pending >> pendingBits) & (1 << newWidth - 1)))
            }
        }
        return result
    }

    private static func mistyped(_ fault: String) -> KeychainError {
        KeychainError(
            .invalidInput, "the recovery code \(fault)",
            nextStep: "compare it with the original, and keep only the code in its file")
    }
}
