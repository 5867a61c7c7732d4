import FoundationEssentials

/// An age file as text: base64 between two marker lines.
enum AgeArmor {
    private static let begin: Bytes = Bytes("-----BEGIN AGE ENCRYPTED FILE-----\n".utf8)
    private static let end: Bytes = Bytes("-----END AGE ENCRYPTED FILE-----\n".utf8)
    private static let bytesPerLine: Int = 48

    /// Whether the first marker is in `head`, below whatever text.
    static func begins(in head: Bytes) -> Bool { squeezed(head).firstRange(of: squeezed(begin)) != nil }

    /// Dropping blanks and control characters undoes new line ends, indentation, rewrapping and UTF-16 alike.
    private static func squeezed(_ text: Bytes) -> Bytes { text.filter { $0 > 0x20 } }

    /// Writes the strict form, which is the only one that age reads.
    struct Writer {
        private var pending: Data = Data()
        private var hasBegun: Bool = false

        mutating func write(_ bytes: UnsafeRawBufferPointer, to output: Age.Write) throws {
            if !exchange(&hasBegun, with: true) { try AgeArmor.begin.withUnsafeBytes(output) }
            pending.append(bytes.assumingMemoryBound(to: UInt8.self))
            let whole = pending.count - pending.count % AgeArmor.bytesPerLine
            try Self.writeLines(of: pending.prefix(whole), to: output)
            pending = Data(Bytes(pending.dropFirst(whole)))
        }

        func finish(to output: Age.Write) throws {
            try Self.writeLines(of: pending, to: output)
            try AgeArmor.end.withUnsafeBytes(output)
        }

        private static func writeLines(of data: Data, to output: Age.Write) throws {
            guard !data.isEmpty else { return }
            var text = data.base64EncodedData(options: [.lineLength64Characters, .endLineWithLineFeed])
            if text.last != 0x0A { text.append(0x0A) }
            try text.withUnsafeBytes(output)
        }
    }

    /// Gives the bytes inside the armor, and their end only once the last marker has been seen.
    final class Reader {
        private static let pieceSize: Int = 64 << 10

        private let input: AgeInput
        /// Squeezed, and not yet decoded.
        private var text: Bytes = []
        private var decoded: ArraySlice<UInt8> = []
        private var isFinished: Bool = false

        init(_ input: AgeInput) throws {
            self.input = input
            try readText()
            guard let marker = text.firstRange(of: AgeArmor.squeezed(AgeArmor.begin)) else {
                throw Self.malformed("it has no BEGIN line")
            }
            text.removeSubrange(..<marker.upperBound)
        }

        func read(into output: UnsafeMutableRawBufferPointer) throws -> Int {
            while decoded.isEmpty, !isFinished { try decodePiece() }
            let count = min(decoded.count, output.count)
            decoded.prefix(count).withUnsafeBytes(output.copyMemory)
            decoded = decoded.dropFirst(count)
            return count
        }

        private func decodePiece() throws {
            let dash = text.firstIndex(of: UInt8(ascii: "-"))
            // The last group may be padded, so it waits until it is known to be the last.
            let count = dash ?? max(text.count - 1, 0) / 4 * 4
            guard let bytes = Bytes(canonicalBase64: text.prefix(count).withUnsafeBytes { Data($0) }),
                dash != nil || bytes.count == count / 4 * 3
            else { throw Self.malformed("a part of it is missing, or is not base64") }
            decoded = bytes[...]
            text.removeFirst(count)
            guard dash == nil else { return try finish() }
            guard try readText() else { throw Self.malformed("it is cut short, and has no END line") }
        }

        private func finish() throws {
            let marker = AgeArmor.squeezed(AgeArmor.end)
            while text.count <= marker.count, try readText() {}
            guard text.starts(with: marker) else { throw Self.malformed("it is cut short, or is not base64") }
            // What follows may be a second file, which must not be dropped in silence.
            guard text == marker else {
                throw KeychainError(
                    .invalidInput, "the age file goes on after its END line",
                    nextStep: "move what follows that line to a file of its own")
            }
            isFinished = true
        }

        /// Returns false at the end of the input.
        @discardableResult private func readText() throws -> Bool {
            var count = 0
            text += try Bytes(unsafeUninitializedCapacity: Self.pieceSize) { piece, kept in
                count = try input.fill(UnsafeMutableRawBufferPointer(piece))
                var next = 0
                for index in 0..<count where piece[index] > 0x20 {
                    piece[next] = piece[index]
                    next += 1
                }
                kept = next
            }
            return count > 0
        }

        private static func malformed(_ fault: String) -> KeychainError {
            .malformedAge(fault, in: "the age file's armor")
        }
    }
}
