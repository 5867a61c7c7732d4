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
    /// The file as UTF-8 without a byte-order mark. A file with no mark is taken as it is, since it may be binary.
    ///
    /// - Throws: For UTF-16 that lacks its mark, which would otherwise pass for a wrong PIN or a damaged key.
    package static func utf8(from file: Bytes, called subject: String = "the text") throws -> Bytes {
        if file.starts(with: [0xEF, 0xBB, 0xBF]) { return Bytes(file.dropFirst(3)) }
        if file.starts(with: [0xFF, 0xFE]) { return transcoded(file, lowByte: 0) }
        if file.starts(with: [0xFE, 0xFF]) { return transcoded(file, lowByte: 1) }
        let everyOtherByteIsZero = zip(file.prefix(31), file.dropFirst()).allSatisfy { ($0 == 0) != ($1 == 0) }
        guard file.count >= 8, file.count.isMultiple(of: 2), everyOtherByteIsZero else { return file }
        throw KeychainError(
            .invalidInput, "\(subject) is UTF-16 without a byte-order mark",
            nextStep: "save it as UTF-8, as `iconv -f UTF-16\(file[0] == 0 ? "BE" : "LE") -t UTF-8` does")
    }

    /// The one value that a PIN or passphrase file holds: its text without the final line end.
    package static func singleValue(in file: Secret) throws -> Secret {
        var raw = Bytes(copying: file)
        defer { raw.wipe() }
        var text = try utf8(from: raw)
        defer { text.wipe() }
        return Secret(text.dropLast(text.reversed().prefix { $0 == 0x0A || $0 == 0x0D }.count))
    }

    /// Foundation would decode into a `String`, which cannot be wiped, and these files hold PINs and keys.
    private static func transcoded(_ file: Bytes, lowByte: Int) -> Bytes {
        let units = stride(from: 2, to: file.count - 1, by: 2).lazy.map {
            UInt16(file[$0 + lowByte]) | UInt16(file[$0 + 1 - lowByte]) << 8
        }
        var result = Bytes()
        result.reserveCapacity(file.count * 2)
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
