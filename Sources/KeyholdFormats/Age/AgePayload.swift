/// What follows an age file's header: a nonce, and the plaintext in chunks that are each sealed under their number.
///
/// The last chunk is marked as such, so that a file cannot be cut short unnoticed.
struct AgePayload {
    private static let chunkSize: Int = 64 << 10
    private static let sealedSize: Int = chunkSize + ChaChaPoly.tagSize
    private static let nonceSize: Int = 16

    let fileKey: Secret

    func seal(_ input: AgeInput, to output: Age.Write) throws {
        let nonce = try Randomness.bytes(count: Self.nonceSize)
        let cipher = try cipher(for: nonce)
        try nonce.withUnsafeBytes(output)
        try Self.forEachChunk(of: input, size: Self.chunkSize) { chunk, result in
            try cipher.seal(chunk.start, count: chunk.count, nonce: chunk.nonce, into: result)
            try output(UnsafeRawBufferPointer(start: result, count: chunk.count + ChaChaPoly.tagSize))
        }
    }

    /// Each chunk is written once it has verified.
    func open(_ input: AgeInput, to output: Age.Write) throws {
        var nonce = Bytes(repeating: 0, count: Self.nonceSize)
        guard try nonce.withUnsafeMutableBytes(input.fill) == Self.nonceSize else { throw Self.damaged(atChunk: 0) }
        let cipher = try cipher(for: nonce)
        try Self.forEachChunk(of: input, size: Self.sealedSize) { chunk, result in
            let count = chunk.count - ChaChaPoly.tagSize
            // Only an empty file has an empty chunk.
            guard count > 0 || (count == 0 && chunk.number == 0),
                try cipher.open(chunk.start, count: count, nonce: chunk.nonce, into: result)
            else { throw Self.damaged(atChunk: chunk.number) }
            try output(UnsafeRawBufferPointer(start: result, count: count))
        }
    }

    private struct Chunk {
        let start: UnsafePointer<UInt8>
        let count: Int
        let number: Int
        let isLast: Bool

        var nonce: Bytes {
            var nonce = Bytes(repeating: 0, count: ChaChaPoly.nonceSize)
            nonce.withUnsafeMutableBytes {
                $0.storeBytes(of: UInt64(number).bigEndian, toByteOffset: 3, as: UInt64.self)
            }
            nonce[ChaChaPoly.nonceSize - 1] = isLast ? 1 : 0
            return nonce
        }
    }

    private func cipher(for nonce: Bytes) throws -> ChaChaPoly {
        try ChaChaPoly(key: KeyDerivation.hkdf(fileKey, salt: nonce, info: "payload"))
    }

    /// `body` also gets room for its result. The same two buffers serve every chunk.
    private static func forEachChunk(
        of input: AgeInput, size: Int, _ body: (Chunk, UnsafeMutablePointer<UInt8>) throws -> Void
    ) throws {
        // A secret's memory is wiped however this ends.
        _ = try Secret(capacity: 2 * sealedSize + 1) { result in
            let start = result + sealedSize
            var count = 0
            for number in 0... {
                // One byte more shows whether this chunk is the last.
                count += try input.fill(UnsafeMutableRawBufferPointer(start: start + count, count: size + 1 - count))
                try body(Chunk(start: start, count: min(count, size), number: number, isLast: count <= size), result)
                guard count > size else { break }
                (start[0], count) = (start[size], 1)
            }
            return 0
        }
    }

    private static func damaged(atChunk number: Int) -> KeychainError {
        KeychainError(
            .decryptionFailed,
            "the age file is damaged or cut short\(number == 0 ? "" : ", after \(number * chunkSize) bytes of plain text")",
            nextStep: "get it again from its source\(number == 0 ? "" : ", and discard any output so far")")
    }
}
