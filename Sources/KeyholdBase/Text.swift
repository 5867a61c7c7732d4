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
        let shown = unicodeScalars.prefix(200).reduce(into: "") { $0.unicodeScalars.append($1) }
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
    /// - Throws: For UTF-32, and for UTF-16 that lacks its mark, which would otherwise pass for a wrong PIN or a
    ///   damaged key.
    package static func utf8(from file: Bytes, called subject: @autoclosure () -> String = "the text") throws -> Bytes {
        for (order, top) in [("LE", 3), ("BE", 0)] where file.count >= 8 && file.count.isMultiple(of: 4) {
            let isUTF32 = stride(from: 0, to: min(file.count, 32), by: 4).allSatisfy { start in
                file[start + top] == 0 && file[start + (top == 0 ? 1 : 2)] <= 0x10
                    && file[start..<start + 4] != [0, 0, 0, 0]
            }
            let isMarked = file.starts(with: top == 0 ? [0, 0, 0xFE, 0xFF] : [0xFF, 0xFE, 0, 0])
            if isUTF32 { throw unread(subject(), "UTF-32", converting: isMarked ? "UTF-32" : "UTF-32\(order)") }
        }
        if let text = marked(file) { return text }
        let everyOtherByteIsZero = zip(file.prefix(31), file.dropFirst()).allSatisfy { ($0 == 0) != ($1 == 0) }
        guard file.count >= 8, file.count.isMultiple(of: 2), everyOtherByteIsZero else { return file }
        throw unread(subject(), unmarked, converting: file[0] == 0 ? "UTF-16BE" : "UTF-16LE")
    }

    /// The one value that a PIN or passphrase file holds: its text without the final line end.
    ///
    /// - Throws: Where the value is likely not the one that was meant. Both readings may have been set as a PIN, and
    ///   guessing would spend a try, so `KEYHOLD_PIN_VERBATIM` is there to say that it is.
    package static func singleValue(in file: Secret) throws -> Secret {
        var raw = Bytes(copying: file)
        defer { raw.wipe() }
        var text = marked(raw) ?? raw
        defer { text.wipe() }
        let value = text.dropLast(text.reversed().prefix { $0 == 0x0A || $0 == 0x0D }.count)
        guard ProcessEnvironment["KEYHOLD_PIN_VERBATIM"] != "1" else { return Secret(value) }
        do {
            var copy = try utf8(from: raw)
            copy.wipe()
            if text == raw { try refuseWideValue(raw) }
            try refuseBlankLine(round: value)
        } catch let error as KeychainError {
            throw error.advising("or if it was set from this very text, set KEYHOLD_PIN_VERBATIM=1")
        }
        return Secret(value)
    }

    private static let unmarked: String = "UTF-16 without a byte-order mark"

    private static func marked(_ file: Bytes) -> Bytes? {
        if file.starts(with: [0xEF, 0xBB, 0xBF]) { return Bytes(file.dropFirst(3)) }
        if file.starts(with: [0xFF, 0xFE]) { return transcoded(file, lowByte: 0) }
        return file.starts(with: [0xFE, 0xFF]) ? transcoded(file, lowByte: 1) : nil
    }

    /// Knows UTF-16 of any script by its line end, and that of an alphabet by the few low values of every other byte.
    private static func refuseWideValue(_ file: Bytes) throws {
        for (order, high) in [("LE", 1), ("BE", 0)] where file.count >= 6 && file.count.isMultiple(of: 2) {
            let pages = Set(stride(from: high, to: file.count, by: 2).map { file[$0] })
            let isAlphabet = pages.count <= 3 && pages.allSatisfy { $0 < 0x20 } && !pages.isSubset(of: [0x0A, 0x0D])
            if isAlphabet || file.suffix(2) == (high == 1 ? [0x0A, 0] : [0, 0x0A]) {
                throw unread("the text", unmarked, converting: "UTF-16\(order)")
            }
        }
    }

    private static func refuseBlankLine(round value: ArraySlice<UInt8>) throws {
        // Random bytes that serve as a passphrase have no lines.
        guard !value.isEmpty,
            !transcode(value.makeIterator(), from: UTF8.self, to: UTF8.self, stoppingOnError: true, into: { _ in })
        else { return }
        let lines = value.split(omittingEmptySubsequences: false) { $0 == 0x0A || $0 == 0x0D }
        for (line, place) in [(lines.last, "ends in"), (lines.first, "starts with")] {
            var (bytes, decoder) = ((line ?? []).makeIterator(), UTF8())
            var isBlank = true
            while isBlank, case .scalarValue(let scalar) = decoder.decode(&bytes) {
                isBlank = scalar.properties.isWhitespace || "\u{200B}\u{FEFF}\u{1A}".unicodeScalars.contains(scalar)
            }
            if isBlank {
                throw KeychainError(.invalidInput, "the text \(place) a line of blanks", nextStep: "remove that line")
            }
        }
    }

    private static func unread(_ subject: String, _ encoding: String, converting source: String) -> KeychainError {
        KeychainError(
            .invalidInput, "\(subject) is \(encoding)",
            nextStep: "save it as UTF-8, as `iconv -f \(source) -t UTF-8` does")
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
