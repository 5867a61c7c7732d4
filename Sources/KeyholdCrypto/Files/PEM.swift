internal import COpenSSL
import FoundationEssentials
import KeyholdBase

/// A PEM block (RFC 7468), read the way people paste them: indented, rewrapped, quoted, or amid other text.
/// OpenSSL's reader refuses all of those, so only the writing is left to it.
package struct PEMBlock {
    package let label: String
    /// The `DEK-Info` header of a key in OpenSSL's older encrypted form.
    package let legacyEncryption: String?
    package let der: Secret

    /// The blocks of a file whose labels are wanted. The others may hold anything, as OpenPGP's do.
    package static func all(in file: Secret, where isWanted: (String) -> Bool = { _ in true }) throws -> [PEMBlock] {
        var raw = Bytes(copying: file)
        var text = try SavedText.utf8(from: raw)
        defer {
            raw.wipe()
            text.wipe()
        }
        var blocks: [PEMBlock] = []
        var rest = text[...]
        while let begin = rest.firstRange(of: "-----BEGIN".utf8) {
            rest = rest[begin.upperBound...]
            // Prose that only mentions the marker is not a block.
            guard let close = rest.prefix(80).firstRange(of: "-----".utf8) else { continue }
            let label = String(decoding: rest[..<close.lowerBound], as: UTF8.self).replacing("\u{A0}", with: " ")
                .trimmed
            rest = rest[close.upperBound...]
            guard isWanted(label) else { continue }
            guard let end = rest.firstRange(of: "-----END".utf8),
                rest[..<end.lowerBound].firstRange(of: "-----BEGIN".utf8) == nil
            else {
                throw KeychainError(
                    .invalidInput, "the \(label.quoted) block is truncated: it has no END line",
                    nextStep: "copy the whole file again")
            }
            blocks.append(try PEMBlock(label: label, body: rest[..<end.lowerBound]))
            rest = rest[end.upperBound...]
        }
        return blocks
    }

    private init(label: String, body: ArraySlice<UInt8>) throws {
        let lines = body.split { $0 == 0x0A || $0 == 0x0D }
        let headers = lines.filter { $0.contains(UInt8(ascii: ":")) }.map {
            String(decoding: $0, as: UTF8.self).trimmed
        }
        guard let der = LooseBase64.decode(lines.lazy.filter { !$0.contains(UInt8(ascii: ":")) }.joined()) else {
            throw KeychainError(
                .invalidInput, "the \(label.quoted) block is truncated or holds characters that are not base64",
                nextStep: "copy the whole file again")
        }
        self.label = label
        self.der = der
        legacyEncryption = headers.first { $0.hasPrefix("DEK-Info:") }
    }

    package static func encode(_ der: Secret, label: String) -> Secret {
        let text = try? OpenSSL.written(to: "write PEM") { bio in
            der.withPointer { PEM_write_bio(bio, label, "", $0, der.count) } > 0 || der.isEmpty
        }
        guard let text else { preconditionFailure("out of memory") }
        return text
    }
}

/// Base64 with the white space that mail, editors and JSON strings leave in it.
package enum LooseBase64 {
    package static func decode(_ text: some Sequence<UInt8>) -> Secret? {
        var digits = Bytes()
        digits.reserveCapacity(8192)
        defer { digits.wipe() }
        for byte in text {
            digits.append(byte)
            guard endsNoise[Int(byte)] else { continue }
            if let noise = noises.first(where: { digits.suffix($0.count).elementsEqual($0) }) {
                digits.removeLast(noise.count)
            }
        }
        while !digits.count.isMultiple(of: 4) { digits.append(UInt8(ascii: "=")) }
        guard !digits.isEmpty, var decoded = Data(base64Encoded: Data(digits)) else { return nil }
        defer { decoded.resetBytes(in: 0..<decoded.count) }
        return Secret(decoded)
    }

    private static let noises: [Bytes] = [" ", "\t", "\r", "\n", ">", "\\n", "\\r", "\u{A0}", "\u{200B}", "\u{FEFF}"]
        .map { Bytes($0.utf8) }
    private static let endsNoise: [Bool] = (0...UInt8.max).map { byte in noises.contains { $0.last == byte } }
}
