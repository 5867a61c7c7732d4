internal import COpenSSL
import KeyholdBase

/// Turns a distinguished name, as people type it, into DER.
package enum SubjectName {
    private struct Attribute {
        let type: String
        let value: Bytes
        /// Whether a plus sign joins it to the one before.
        let isJoined: Bool
    }

    private static let types: [String] = [
        "CN", "O", "OU", "C", "ST", "L", "DC", "UID", "SN", "GN", "street", "title", "serialNumber", "emailAddress",
        "postalCode", "description", "initials", "pseudonym", "dnQualifier", "businessCategory",
        "organizationIdentifier",
    ]
    private static let synonyms: [String: String] = ["e": "emailaddress", "email": "emailaddress", "s": "st"]

    /// Takes `CN=a,O=b` (RFC 4514, the most specific part first) or `/O=b/CN=a` (OpenSSL's, the other way round).
    package static func der(from text: String) throws -> Bytes {
        _ = OpenSSL.isStarted
        let start = Bytes(text.utf8).drop { $0 <= 0x20 }
        let isSlashed = start.first == UInt8(ascii: "/")
        var groups: [[Attribute]] = []
        for attribute in try attributes(in: start.dropFirst(isSlashed ? 1 : 0), separator: isSlashed ? "/" : ",") {
            groups.append((attribute.isJoined ? groups.popLast() ?? [] : []) + [attribute])
        }
        let name = try OpenSSL.require(X509_NAME_new(), to: "make a name")
        defer {
            X509_NAME_free(name)
            ERR_clear_error()
        }
        for attribute in (isSlashed ? groups : groups.reversed()).joined() {
            let (value, count) = (attribute.value, Int32(clamping: attribute.value.count))
            guard count > 0, !value.contains(0),
                X509_NAME_add_entry_by_txt(
                    name, attribute.type, MBSTRING_UTF8, value, count, -1, attribute.isJoined ? -1 : 0) == 1
            else {
                throw KeychainError(
                    .invalidInput,
                    "\(String(decoding: value, as: UTF8.self).quoted) cannot be the subject's \(attribute.type)",
                    nextStep: "no part may be empty; C takes two letters, and CN, O and OU up to 64 characters")
            }
        }
        return Bytes(copying: try OpenSSL.encoded { i2d_X509_NAME(name, $0) })
    }

    private static func attributes(in text: ArraySlice<UInt8>, separator: Unicode.Scalar) throws -> [Attribute] {
        guard text.count <= 8192 else { throw malformed("the subject is longer than the limit of 8 KiB") }
        var rest = text
        var attributes: [Attribute] = []
        var isJoined = false
        while !rest.allSatisfy({ $0 == 0x20 }) {
            guard let (type, length) = leadingType(in: rest) else {
                let part = String(decoding: rest.prefix { $0 != separator.value }, as: UTF8.self).trimmed
                throw malformed(
                    "\(part.quoted) in the subject does not start with a known name and =, such as CN= or O=")
            }
            rest = rest.dropFirst(length).drop { $0 == 0x20 }
            attributes.append(
                Attribute(type: type, value: try value(from: &rest, until: separator), isJoined: isJoined))
            isJoined = rest.popFirst() == UInt8(ascii: "+")
        }
        return attributes
    }

    /// The type as OpenSSL spells it, and how much of the text it takes with its equals sign.
    private static func leadingType(in text: ArraySlice<UInt8>) -> (String, Int)? {
        guard let sign = text.prefix(64).firstIndex(of: UInt8(ascii: "=")) else { return nil }
        let word = String(decoding: text[..<sign], as: UTF8.self).trimmed.lowercased()
        let isNumeric = word.contains(".") && word.allSatisfy { "0123456789.".contains($0) }
        let type = isNumeric ? word : types.first { $0.lowercased() == synonyms[word] ?? word }
        return type.map { ($0, sign + 1 - text.startIndex) }
    }

    private static func value(from rest: inout ArraySlice<UInt8>, until separator: Unicode.Scalar) throws -> Bytes {
        // Quotes are syntax only when they enclose the whole value.
        if rest.first == 0x22, let close = rest.dropFirst().firstIndex(where: { $0 == 0x22 || $0 == 0x5C }),
            rest[close] == 0x22,
            case let after = rest[(close + 1)...].drop(while: { $0 == 0x20 }), isEnd(after, separator)
        {
            defer { rest = after }
            return Bytes(rest[..<close].dropFirst())
        }
        var value = Bytes()
        var kept = 0
        while !isEnd(rest, separator), let byte = rest.popFirst() {
            if byte != UInt8(ascii: "\\") {
                value.append(byte)
            } else if let decoded = Bytes(hex: rest.prefix(2)), !decoded.isEmpty {
                value += decoded
                rest = rest.dropFirst(2)
            } else if let escaped = rest.popFirst(), #",+"\<>;=#/ "#.utf8.contains(escaped) {
                value.append(escaped)
            } else {
                throw malformed("a backslash in the subject escapes nothing")
            }
            if byte != 0x20 { kept = value.count }
        }
        return Bytes(value.prefix(kept))
    }

    private static func isEnd(_ rest: ArraySlice<UInt8>, _ separator: Unicode.Scalar) -> Bool {
        guard let next = rest.first else { return true }
        return next == separator.value || (next == UInt8(ascii: "+") && leadingType(in: rest.dropFirst()) != nil)
    }

    private static func malformed(_ reason: String) -> KeychainError {
        KeychainError(
            .invalidInput, reason,
            nextStep: #"write it as CN=example.com,O=Example\, Inc. with \ before a comma or backslash in a value"#)
    }
}
