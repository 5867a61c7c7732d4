import KeyholdBase

/// A PKCS#11 URI (RFC 7512). It is strict, because a misspelt attribute would match more than was meant.
package struct TokenURI: Hashable, Sendable, CustomStringConvertible {
    package enum Attribute: String, CaseIterable, Sendable {
        case token, manufacturer, model, serial
        case slotID = "slot-id"
        case slotDescription = "slot-description"
        case slotManufacturer = "slot-manufacturer"
        case libraryManufacturer = "library-manufacturer"
        case libraryDescription = "library-description"
        case libraryVersion = "library-version"
        case id, object, type
        case modulePath = "module-path"
        case moduleName = "module-name"
        /// The text that `C_Initialize` gets in `pReserved`, under the name that p11-kit's configuration gives it.
        case initializationText = "x-init-reserved"
        case pinSource = "pin-source"

        var isInQuery: Bool { [.modulePath, .moduleName, .initializationText, .pinSource].contains(self) }
        var describesObject: Bool { [.id, .object, .type].contains(self) }
    }

    package var values: [Attribute: Bytes] = [:]

    package init() {}

    package static func isURI(_ text: String) -> Bool {
        String(decoding: text.utf8.prefix(7), as: UTF8.self).lowercased() == "pkcs11:"
    }

    package init(_ text: String) throws {
        // No message repeats a value, since a mistyped one may be a PIN.
        let text = text.trimmed
        guard Self.isURI(text) else { throw Self.malformed("does not start with \"pkcs11:\"") }
        let parts = text.utf8.dropFirst(7).split(
            separator: UInt8(ascii: "?"), maxSplits: 1, omittingEmptySubsequences: false)
        for (position, part) in parts.enumerated() {
            for pair in part.split(whereSeparator: {
                $0 == UInt8(ascii: ";") || (position == 1 && $0 == UInt8(ascii: "&"))
            }) {
                try add(Bytes(pair))
            }
        }
    }

    package subscript(text attribute: Attribute) -> String? {
        get { values[attribute].map { String(decoding: $0, as: UTF8.self) } }
        set { values[attribute] = newValue.map { Bytes($0.utf8) } }
    }

    /// The part that picks a token within a module.
    package var tokenPart: TokenURI { filtered { !$0.describesObject && !$0.isInQuery } }

    package func filtered(_ isKept: (Attribute) -> Bool) -> TokenURI {
        var copy = self
        copy.values = values.filter { isKept($0.key) }
        return copy
    }

    package var description: String {
        func pairs(inQuery: Bool) -> [String] {
            Attribute.allCases.filter { $0.isInQuery == inQuery }.compactMap { attribute in
                values[attribute].map { "\(attribute.rawValue)=\(Self.escape($0, as: attribute))" }
            }
        }
        let query = pairs(inQuery: true).joined(separator: "&")
        return "pkcs11:" + pairs(inQuery: false).joined(separator: ";") + (query.isEmpty ? "" : "?" + query)
    }

    private mutating func add(_ pair: Bytes) throws {
        guard let equals = pair.firstIndex(of: UInt8(ascii: "=")) else {
            throw Self.malformed("has an attribute without \"=\"")
        }
        let name = String(decoding: pair[..<equals], as: UTF8.self).trimmed.lowercased()
        guard name != "pin-value" else {
            throw KeychainError(
                .invalidInput, "the PKCS#11 URI holds a PIN, where logs and process lists would show it",
                nextStep: "replace pin-value with pin-source=FILE, or supply the PIN separately")
        }
        guard let attribute = Attribute(rawValue: name) else {
            throw Self.malformed("has the unknown attribute \(name.quoted)")
        }
        guard values[attribute] == nil else { throw Self.malformed("repeats the attribute \(name.quoted)") }
        var reader = ByteReader(Bytes(pair[(equals + 1)...]))
        var value = Bytes()
        while let byte = reader.integer(UInt8.self) {
            guard let decoded = byte == UInt8(ascii: "%") ? reader.bytes(2).flatMap({ Bytes(hex: $0) }) : [byte] else {
                throw Self.malformed("has a \"%\" in \(name.quoted) that two hex digits do not follow")
            }
            value += decoded
        }
        guard !attribute.isInQuery || !value.contains(0) else {
            throw Self.malformed("has a zero byte in \(name.quoted)")
        }
        values[attribute] = value
    }

    private static func escape(_ value: Bytes, as attribute: Attribute) -> String {
        value.map { byte in
            let character = Character(Unicode.Scalar(byte))
            let isPlain =
                character.isLetter || character.isNumber || (attribute.isInQuery ? "-._/" : "-._").contains(character)
            return byte < 0x80 && isPlain && attribute != .id ? String(character) : "%" + [byte].hex.uppercased()
        }.joined()
    }

    private static func malformed(_ fault: String) -> KeychainError {
        KeychainError(
            .invalidInput, "the PKCS#11 URI \(fault)",
            nextStep:
                "write it like pkcs11:token=NAME?module-path=/path/to/module.so, or copy one from `keyhold token list`")
    }
}
