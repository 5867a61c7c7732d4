/// A table as RFC 4180 has it, or as spreadsheets save one. Its errors never repeat a cell.
struct CSV {
    typealias Row = (cells: [String], line: Int)

    private static let quote: UInt8 = 0x22

    private let separator: UInt8
    private var rest: ArraySlice<UInt8>
    private var line: Int = 1

    /// The separator with which one of the first lines is a header, if there is one.
    static func separator(in utf8: Bytes, isHeader: ([String]) -> Bool) -> UInt8? {
        let lines = utf8.prefix(1 << 14).split(whereSeparator: isLineEnd).prefix(10)
        return ",;\t|".utf8.first { separator in
            lines.contains { line in
                var reader = CSV(separator: separator, rest: line)
                return !line.contains(UInt8(ascii: "=")) && (try? isHeader(reader.row())) == true
            }
        }
    }

    /// The rows that hold anything, without the line in which Excel names the separator.
    static func rows(in utf8: Bytes, separator: UInt8) throws -> [Row] {
        var reader = CSV(separator: separator, rest: utf8[...])
        if utf8.starts(with: Bytes("sep=".utf8) + [separator]) { _ = try reader.row() }
        var rows: [Row] = []
        while !reader.rest.isEmpty {
            let (line, cells) = (reader.line, try reader.row())
            let isBlank = cells.allSatisfy(\.isEmpty) || (cells.count == 1 && cells[0].trimmed.isEmpty)
            if !isBlank { rows.append((cells, line)) }
        }
        return rows
    }

    static func line(_ cells: [String]) -> Bytes {
        let written = cells.map { cell in
            let bytes = Bytes(cell.utf8)
            guard bytes.contains(where: { $0 == quote || $0 == 0x2C || isLineEnd($0) }) else { return bytes }
            return [quote] + bytes.flatMap { $0 == quote ? [quote, quote] : [$0] } + [quote]
        }
        return Bytes(written.joined(separator: [0x2C])) + [0x0D, 0x0A]
    }

    private mutating func row() throws -> [String] {
        var cells: [String] = []
        repeat { cells.append(try cell()) } while take(separator)
        let (hasReturn, hasFeed) = (take(0x0D), take(0x0A))
        guard hasReturn || hasFeed || rest.isEmpty else {
            throw failure("there is more after a closing quote", nextStep: "double each quote inside a quoted cell")
        }
        line += 1
        return cells
    }

    private mutating func cell() throws -> String {
        var bytes = Bytes()
        defer { bytes.wipe() }
        if take(Self.quote) {
            repeat {
                guard let end = rest.firstIndex(of: Self.quote) else {
                    throw failure(
                        "a quote is never closed", nextStep: "check that the file is whole, or export it again")
                }
                bytes += rest[...end]
                rest = rest[(end + 1)...]
            } while take(Self.quote)
            bytes.removeLast()
        } else {
            bytes += rest.prefix { [separator] in $0 != separator && !Self.isLineEnd($0) }
            rest = rest.dropFirst(bytes.count)
        }
        guard let text = String(validating: bytes, as: UTF8.self) else {
            throw failure("the text is not UTF-8", nextStep: "save the file as UTF-8")
        }
        line += bytes.count { $0 == 0x0A }
        return text
    }

    private mutating func take(_ byte: UInt8) -> Bool {
        guard rest.first == byte else { return false }
        rest.removeFirst()
        return true
    }

    private static func isLineEnd(_ byte: UInt8) -> Bool { byte == 0x0A || byte == 0x0D }

    private func failure(_ reason: String, nextStep: String) -> KeychainError {
        KeychainError(.invalidInput, "line \(line): \(reason)", nextStep: nextStep)
    }
}
