import FoundationEssentials
import Keyhold

/// The JSON object that carries a command's data. It is printed piece by piece, so it takes no memory of its own.
struct DataReport {
    /// A multiple of three, so that the base64 of the pieces joins up.
    private static let pieceSize: Int = 3 << 15

    let data: UnsafeRawBufferPointer
    let facts: [(name: String, value: JSON)]

    func print() throws {
        let starts = stride(from: 0, to: data.count, by: Self.pieceSize)
        // Text is cut only between scalars.
        let cuts = starts.map { start in start == 0 ? 0 : (start - 3...start).last { data[$0] & 0xC0 != 0x80 } ?? start
        }
        let texts = zip(cuts, cuts.dropFirst() + [data.count]).map { UnsafeRawBufferPointer(rebasing: data[$0..<$1]) }
        let isText = texts.allSatisfy { String(validating: $0, as: UTF8.self) != nil }
        try Report.print(#"{"output":null,"value":"# + (isText ? "\"" : "null"))
        for text in texts where isText { try OpenFile.standardOutput.write(JSON.escaping(text)) }
        try Report.print((isText ? "\"" : "") + #","base64":""#)
        for start in starts {
            let piece = UnsafeRawBufferPointer(rebasing: data[start...].prefix(Self.pieceSize))
            try OpenFile.standardOutput.write(Data(piece).base64EncodedData())
        }
        try Report.print((facts.isEmpty ? "\"" : "\",") + JSON.object(facts).serialized.dropFirst() + "\n")
    }
}
