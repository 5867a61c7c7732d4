internal import COpenSSL
import FoundationEssentials

/// Bytes that are wiped when the last copy goes away, and that print as `<redacted>`.
///
/// What you reveal, and the `String` or `Data` that a secret was made from, are ordinary memory that Keyhold cannot
/// wipe. Prefer ``withUnsafeBytes(_:)`` where that matters.
public struct Secret: Sendable, ContiguousBytes {
    /// Written once, before the secret exists, and only read after that.
    private final class Buffer: @unchecked Sendable {
        let start: UnsafeMutablePointer<UInt8>
        let capacity: Int

        init(capacity: Int) {
            // The extra zero is for PKCS#11 modules that read a PIN as a C string.
            start = .allocate(capacity: capacity + 1)
            start.initialize(repeating: 0, count: capacity + 1)
            self.capacity = capacity
        }

        deinit {
            OPENSSL_cleanse(start, capacity)
            start.deallocate()
        }
    }

    private let buffer: Buffer

    /// The number of bytes.
    public let count: Int

    /// Whether there are no bytes.
    public var isEmpty: Bool { count == 0 }

    /// Copies `bytes`.
    @inlinable public init(_ bytes: some ContiguousBytes) { self = bytes.withUnsafeBytes(Secret.init(copying:)) }

    @usableFromInline init(copying source: UnsafeRawBufferPointer) {
        self.init(capacity: source.count) { start in
            UnsafeMutableRawBufferPointer(start: start, count: source.count).copyMemory(from: source)
            return source.count
        }
    }

    /// Copies the UTF-8 of `text`.
    public init(_ text: String) {
        var text = text
        self = text.withUTF8 { Secret(UnsafeRawBufferPointer($0)) }
    }

    /// Lets `fill` write up to `capacity` bytes in place, which start as zeros. It returns how many to keep.
    package init(capacity: Int, fill: (UnsafeMutablePointer<UInt8>) throws -> Int) rethrows {
        buffer = Buffer(capacity: capacity)
        count = min(max(try fill(buffer.start), 0), capacity)
        buffer.start[count] = 0
    }

    package init(joining parts: [Secret]) {
        self.init(capacity: parts.reduce(0) { $0 + $1.count }) { start in
            parts.reduce(0) { offset, part in
                part.withPointer { (start + offset).update(from: $0, count: part.count) }
                return offset + part.count
            }
        }
    }

    /// Lends the bytes to `body` without copying them.
    public func withUnsafeBytes<Result>(_ body: (UnsafeRawBufferPointer) throws -> Result) rethrows -> Result {
        try withPointer { try body(UnsafeRawBufferPointer(start: $0, count: count)) }
    }

    /// A copy of the bytes.
    public func revealData() -> Data { withPointer { Data(bytes: $0, count: count) } }

    /// A copy of the bytes as text, or `nil` if they are not UTF-8.
    public func revealString() -> String? { withUnsafeBytes { String(validating: $0, as: UTF8.self) } }

    /// Lends a pointer that is never null and has a zero after the last byte.
    package func withPointer<Result>(_ body: (UnsafePointer<UInt8>) throws -> Result) rethrows -> Result {
        defer { withExtendedLifetime(buffer) {} }
        return try body(buffer.start)
    }

    /// The same big-endian number, at least `width` bytes wide.
    package func leftPadded(to width: Int) -> Secret {
        count >= width ? self : Secret(joining: [Secret(Bytes(repeating: 0, count: width - count)), self])
    }

    /// The bytes in `range`, as far as the secret reaches.
    package func slice(_ range: Range<Int>) -> Secret {
        withUnsafeBytes { Secret(UnsafeRawBufferPointer(rebasing: $0[range.clamped(to: 0..<count)])) }
    }
}

extension Secret: Equatable {
    /// Compares in a time that depends only on the lengths.
    public static func == (left: Secret, right: Secret) -> Bool {
        left.count == right.count
            && left.withPointer { first in right.withPointer { CRYPTO_memcmp(first, $0, left.count) == 0 } }
    }
}

extension Secret: ExpressibleByStringLiteral {
    /// Makes a secret from a literal, for tests and examples.
    public init(stringLiteral text: String) { self.init(text) }
}

extension Secret: CustomStringConvertible, CustomReflectable {
    /// Always `<redacted>`.
    public var description: String { "<redacted>" }

    /// Shows nothing, so that `dump` and test failures do not either.
    public var customMirror: Mirror { Mirror(self, children: [:]) }
}
