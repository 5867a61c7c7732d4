/// Reads big-endian numbers and runs of bytes, and answers `nil` instead of reading past the end.
@usableFromInline package struct ByteReader {
    package private(set) var remaining: ArraySlice<UInt8>

    package init(_ bytes: Bytes) { remaining = bytes[...] }

    package var isAtEnd: Bool { remaining.isEmpty }

    // The generic methods are inlined, since across modules they would not be specialized.
    @inlinable package mutating func bytes(_ count: some BinaryInteger) -> Bytes? {
        Int(exactly: count).flatMap { take($0) }.map { Bytes($0) }
    }

    @inlinable package mutating func integer<Value: FixedWidthInteger & UnsignedInteger>(_: Value.Type) -> Value? {
        take(MemoryLayout<Value>.size)?.reduce(0) { $0 << 8 | Value($1) }
    }

    @usableFromInline mutating func take(_ count: Int) -> ArraySlice<UInt8>? {
        guard (0...remaining.count).contains(count) else { return nil }
        defer { remaining = remaining.dropFirst(count) }
        return remaining.prefix(count)
    }
}
