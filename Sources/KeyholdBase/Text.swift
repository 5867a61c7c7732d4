extension String {
    /// The text with everything escaped that could steer a terminal, break a line or reorder what is shown.
    package var printable: String {
        var result = ""
        for scalar in unicodeScalars {
            switch scalar.value {
            case 0x09: result += "\\t"
            case 0x0A: result += "\\n"
            case 0x0D: result += "\\r"
            case _ where scalar.isUnsafeToShow:
                result += "\\u{\(String(scalar.value, radix: 16))}"
            default: result.unicodeScalars.append(scalar)
            }
        }
        return result
    }

    /// A user's text as it appears in a message: quoted, escaped, and cut short if it is long.
    package var quoted: String {
        let shown = String(String.UnicodeScalarView(unicodeScalars.prefix(200)))
        return "\"\(shown.printable)\(shown.utf8.count < utf8.count ? "…" : "")\""
    }
}

extension Unicode.Scalar {
    /// Control characters, line separators, and the marks that change the direction of text.
    package var isUnsafeToShow: Bool {
        switch value {
        case 0..<0x20, 0x7F...0x9F, 0x061C, 0x200E, 0x200F, 0x2028...0x202E, 0x2066...0x2069: true
        default: false
        }
    }
}

extension StringProtocol {
    package var trimmed: String {
        guard let last = lastIndex(where: { !$0.isWhitespace }) else { return "" }
        return String(self[...last].drop(while: \.isWhitespace))
    }
}

/// Undoes what editors and shells do to a text file's encoding.
package enum SavedText {
    /// The file as UTF-8 without a byte-order mark. Anything that is not recognizably UTF-16 is taken as it is.
    package static func utf8(from file: Bytes) -> Bytes {
        if file.starts(with: [0xEF, 0xBB, 0xBF]) { return Bytes(file.dropFirst(3)) }
        if file.starts(with: [0xFF, 0xFE]) { return transcoded(file.dropFirst(2), lowByte: 0) }
        if file.starts(with: [0xFE, 0xFF]) { return transcoded(file.dropFirst(2), lowByte: 1) }
        for lowByte in 0...1 where looksLikeWideASCII(file, lowByte: lowByte) {
            return transcoded(file[...], lowByte: lowByte)
        }
        return file
    }

    /// The one value that a PIN or passphrase file holds: its text without the final line end.
    package static func singleValue(in file: Secret) -> Secret {
        var raw = Bytes(copying: file)
        var text = utf8(from: raw)
        defer {
            raw.wipe()
            text.wipe()
        }
        return Secret(text.dropLast(text.reversed().prefix { $0 == 0x0A || $0 == 0x0D }.count))
    }

    private static func looksLikeWideASCII(_ file: Bytes, lowByte: Int) -> Bool {
        file.count >= 8 && file.count.isMultiple(of: 2)
            && file.prefix(32).enumerated().allSatisfy { ($0.offset % 2 == lowByte) == ($0.element != 0) }
    }

    private static func transcoded(_ bytes: ArraySlice<UInt8>, lowByte: Int) -> Bytes {
        let units = stride(from: bytes.startIndex, to: bytes.endIndex - 1, by: 2).lazy.map {
            UInt16(bytes[$0 + lowByte]) | UInt16(bytes[$0 + 1 - lowByte]) << 8
        }
        var result = Bytes()
        result.reserveCapacity(bytes.count * 2)
        _ = transcode(units.makeIterator(), from: UTF16.self, to: UTF8.self, stoppingOnError: false) {
            result.append($0)
        }
        return result
    }
}

/// A size limit as people say it.
package func describeSize(_ bytes: Int) -> String {
    for (unit, size) in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)] where bytes.isMultiple(of: size) {
        return "\(bytes / size) \(unit)"
    }
    return "\(bytes) bytes"
}
