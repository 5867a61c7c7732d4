/// A stream that is read first by lines, and then in large pieces.
package final class AgeInput {
    /// Fills the start of the buffer, and returns how many bytes that took. Zero is the end.
    package typealias Read = (UnsafeMutableRawBufferPointer) throws -> Int

    private let read: Read
    private var buffer: Bytes
    private var position: Int = 0
    /// A terminal would go on after its end, if it were asked again.
    private var hasEnded: Bool = false

    package init(_ read: @escaping Read) { (self.read, buffer) = (read, []) }

    package convenience init(_ file: OpenFile) { self.init { try file.read(into: $0.baseAddress, count: $0.count) } }

    package init(bytes: Bytes) { (read, buffer) = ({ _ in 0 }, bytes) }

    /// A plug-in's input holds file keys and PINs.
    deinit { buffer.wipe() }

    /// The next `count` bytes, or all that there are. They stay unread.
    package func peek(_ count: Int) throws -> Bytes {
        while buffer.count - position < count, try refill(count: count - (buffer.count - position)) {}
        return Bytes(buffer[position...].prefix(count))
    }

    /// The next line without its line feed. `nil` if the stream ends first, or the line has more than `limit` bytes.
    func line(limit: Int) throws -> Bytes? {
        var searched = 0
        repeat {
            if let end = buffer[(position + searched)...].prefix(limit + 1 - searched).firstIndex(of: 0x0A) {
                defer { position = end + 1 }
                return Bytes(buffer[position..<end])
            }
            searched = buffer.count - position
        } while try searched <= limit && refill(count: 4096)
        return nil
    }

    /// Reads until `output` is full or the stream ends, and returns how many bytes that gave.
    func fill(_ output: UnsafeMutableRawBufferPointer) throws -> Int {
        var count = min(buffer.count - position, output.count)
        if count > 0 {
            buffer[position..<position + count].withUnsafeBytes(output.copyMemory)
            position += count
        }
        while count < output.count, !hasEnded {
            count += try take(into: UnsafeMutableRawBufferPointer(rebasing: output[count...]))
        }
        return count
    }

    private func refill(count: Int) throws -> Bool {
        guard !hasEnded else { return false }
        var fresh = Bytes(repeating: 0, count: buffer.count - position + count)
        let kept = buffer.count - position
        let added = try fresh.withUnsafeMutableBytes { output in
            buffer[position...].withUnsafeBytes(output.copyMemory)
            return try take(into: UnsafeMutableRawBufferPointer(rebasing: output[kept...]))
        }
        fresh.removeLast(count - added)
        buffer.wipe()
        (buffer, position) = (fresh, 0)
        return added > 0
    }

    private func take(into output: UnsafeMutableRawBufferPointer) throws -> Int {
        try CallControl.checkpoint()
        let count = try read(output)
        guard (0...output.count).contains(count) else {
            throw KeychainError(
                .invalidInput, "the reading closure gave a count of \(count) for a buffer of \(output.count) bytes",
                nextStep: "return how many bytes were read, and throw if reading fails")
        }
        hasEnded = count == 0
        return count
    }
}
