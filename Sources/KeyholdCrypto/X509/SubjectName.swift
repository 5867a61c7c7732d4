internal import COpenSSL
import KeyholdBase

/// Turns a distinguished name, as people type it, into DER.
package enum SubjectName {
    private struct Attribute {
        let type: String
        let value: Bytes
        /// Whether the value was given in hex as BER, not as text.
        let isEncoded: Bool
        /// Whether a plus sign joins it to the one before.
        let isJoined: Bool
    }

    private static let types: [String] = [
        "CN", "O", "OU", "C", "ST", "L", "DC", "UID", "SN", "GN", "street", "title", "serialNumber", "emailAddress",
        "postalCode", "description", "initials", "pseudonym", "dnQualifier", "businessCategory",
        "organizationIdentifier", "name", "generationQualifier", "role", "telephoneNumber", "postOfficeBox", "mail",
        "unstructuredName", "jurisdictionC", "jurisdictionST", "jurisdictionL",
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
        for attribute in (isSlashed ? groups : groups.reversed()).joined() where !add(attribute, to: name) {
            let shown =
                attribute.isEncoded ? "#\(attribute.value.hex)" : String(decoding: attribute.value, as: UTF8.self)
            throw KeychainError(
                .invalidInput, "\(shown.quoted) cannot be the subject's \(attribute.type)",
                nextStep: attribute.isEncoded
                    ? "after # give the BER of one string that fits the type, or write \\# for the sign itself"
                    : "no part may be empty; C takes two letters, and CN, O and OU up to 64 characters")
        }
        return Bytes(copying: try OpenSSL.encoded { i2d_X509_NAME(name, $0) })
    }

    private static func add(_ attribute: Attribute, to name: OpaquePointer) -> Bool {
        func append(_ value: Bytes, as kind: Int32, to name: OpaquePointer) -> Bool {
            let set: Int32 = attribute.isJoined ? -1 : 0
            return X509_NAME_add_entry_by_txt(name, attribute.type, kind, value, Int32(clamping: value.count), -1, set)
                == 1
        }
        func append(text: Bytes, to name: OpaquePointer) -> Bool {
            !text.isEmpty && !text.contains(0) && append(text, as: MBSTRING_UTF8, to: name)
        }
        guard attribute.isEncoded else { return append(text: attribute.value, to: name) }
        guard
            let string = OpenSSL.decoded(
                attribute.value, free: ASN1_STRING_free, by: { d2i_ASN1_PRINTABLE(nil, $0, $1) }),
            let trial = X509_NAME_new()
        else { return false }
        defer {
            ASN1_STRING_free(string)
            X509_NAME_free(trial)
        }
        // The value keeps its own string type, once its text has passed the rules for its attribute. Only a type
        // that was given by its number may have a structure for a value, as a postal address has.
        let kind = ASN1_STRING_type(string)
        let text = try? OpenSSL.encoded { ASN1_STRING_to_UTF8($0, string) }
        let isStructure = kind == V_ASN1_SEQUENCE && !types.contains { OBJ_txt2nid($0) == OBJ_txt2nid(attribute.type) }
        guard isStructure || text.map({ append(text: Bytes(copying: $0), to: trial) }) == true else { return false }
        let contents = UnsafeBufferPointer(start: ASN1_STRING_get0_data(string), count: Int(ASN1_STRING_length(string)))
        return append(Bytes(contents), as: kind, to: name)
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
            let isEncoded = separator == "," && rest.first == UInt8(ascii: "#")
            let bytes = try isEncoded ? encodedValue(from: &rest) : value(from: &rest, until: separator)
            attributes.append(Attribute(type: type, value: bytes, isEncoded: isEncoded, isJoined: isJoined))
            isJoined = rest.popFirst() == UInt8(ascii: "+")
        }
        return attributes
    }

    /// The type as OpenSSL spells it, and how much of the text it takes with its equals sign.
    private static func leadingType(in text: ArraySlice<UInt8>) -> (String, Int)? {
        guard let (word, length) = leadingWord(in: text) else { return nil }
        let number = word.trimmingPrefix("oid.")
        if number.contains("."), number.allSatisfy({ "0123456789.".contains($0) }) { return (String(number), length) }
        let type = types.first { short in
            let long = OBJ_nid2ln(OBJ_txt2nid(short)).map { String(cString: $0) } ?? short
            return [short.lowercased(), long.lowercased()].contains(synonyms[word] ?? word)
        }
        return type.map { ($0, length) }
    }

    /// What has the form of a type and its equals sign, be it known or not.
    private static func leadingWord(in text: ArraySlice<UInt8>) -> (String, Int)? {
        guard let sign = text.prefix(128).firstIndex(of: UInt8(ascii: "=")) else { return nil }
        let word = String(decoding: text[..<sign], as: UTF8.self).trimmed.lowercased()
        guard !word.isEmpty, word.allSatisfy({ $0.isASCII && ($0.isLetter || $0.isNumber || ".-".contains($0)) }) else {
            return nil
        }
        return (word, sign + 1 - text.startIndex)
    }

    /// RFC 4514 §2.4: a number sign, and the value's BER in hex.
    private static func encodedValue(from rest: inout ArraySlice<UInt8>) throws -> Bytes {
        let digits = rest.dropFirst().prefix { !", +".utf8.contains($0) }
        rest = rest[digits.endIndex...].drop { $0 == 0x20 }
        guard let value = Bytes(hex: digits), isEnd(rest, ",") else {
            throw KeychainError(
                .invalidInput, "a value in the subject starts with #, and is not hex",
                nextStep: "write \\# for the sign itself")
        }
        return value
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
            if byte == UInt8(ascii: ";"), separator == ",", leadingType(in: rest) != nil {
                throw malformed("a semicolon stands between two parts of the subject, where a comma belongs")
            } else if byte != UInt8(ascii: "\\") {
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
        return next == separator.value || (next == UInt8(ascii: "+") && leadingWord(in: rest.dropFirst()) != nil)
    }

    private static func malformed(_ reason: String) -> KeychainError {
        KeychainError(
            .invalidInput, reason,
            nextStep:
                #"write it as CN=example.com,O=Example\, Inc. with \ before a comma, plus or backslash in a value"#)
    }
}
