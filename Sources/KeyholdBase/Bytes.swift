internal import COpenSSL
import FoundationEssentials

@usableFromInline package typealias Bytes = [UInt8]

extension [UInt8] {
    @inlinable package init(bigEndian value: some FixedWidthInteger) {
        self = Swift.withUnsafeBytes(of: value.bigEndian) { Bytes($0) }
    }

    @inlinable package init(copying source: some ContiguousBytes) {
        self = source.withUnsafeBytes { Bytes($0) }
    }

    @inlinable package init?(hex digits: some Collection<UInt8>) {
        let values = digits.compactMap { Character(Unicode.Scalar($0)).hexDigitValue.map(UInt8.init) }
        guard values.count == digits.count, values.count.isMultiple(of: 2) else { return nil }
        self = stride(from: 0, to: values.count, by: 2).map { values[$0] << 4 | values[$0 + 1] }
    }

    /// The same big-endian number at `width` bytes, or `nil` if it does not fit.
    package func leftPadded(to width: Int) -> Bytes? {
        let significant = drop { $0 == 0 }
        return significant.count <= width ? Bytes(repeating: 0, count: width - significant.count) + significant : nil
    }

    /// Overwrites a working copy of secret material.
    package mutating func wipe() {
        withUnsafeMutableBytes { OPENSSL_cleanse($0.baseAddress, $0.count) }
    }
}

extension Sequence<UInt8> {
    package var hex: String {
        let digits = Bytes("0123456789abcdef".utf8)
        return String(decoding: flatMap { [digits[Int($0 >> 4)], digits[Int($0 & 15)]] }, as: UTF8.self)
    }
}

extension ContiguousBytes {
    /// Lends the bytes in the form that C takes. The pointer is never null, since some functions give null a meaning.
    @inlinable package func withPointerAndCount<Result>(_ body: (UnsafePointer<UInt8>, Int) throws -> Result) rethrows
        -> Result
    {
        try withUnsafeBytes { buffer in
            guard let start = buffer.baseAddress else { return try body([0], 0) }
            return try body(start.assumingMemoryBound(to: UInt8.self), buffer.count)
        }
    }
}
