internal import COpenSSL
import Glibc
import KeyholdBase

/// One entry of a subjectAltName extension, checked to be well formed.
package struct AlternativeName: Hashable, Sendable {
    package enum Kind: String, CaseIterable, Sendable {
        case dns = "DNS"
        case ip = "IP"
        case email = "email"
        case uri = "URI"

        fileprivate var tag: Int32 {
            switch self {
            case .dns: GEN_DNS
            case .ip: GEN_IPADD
            case .email: GEN_EMAIL
            case .uri: GEN_URI
            }
        }
    }

    package let kind: Kind
    package let value: String

    package init?(_ kind: Kind, _ text: String) {
        guard text.utf8.count <= 2048, text.utf8.allSatisfy({ (0x21...0x7E).contains($0) }) else { return nil }
        let separator: Character = kind == .uri ? ":" : "@"
        let parts = text.split(separator: separator, maxSplits: 1, omittingEmptySubsequences: false)
        let hasTwoParts = parts.count == 2 && !parts.contains("")
        let isValid =
            switch kind {
            case .dns: Self.isHost(text.dropFirst(text.hasPrefix("*.") ? 2 : 0))
            case .ip: Self.address(text) != nil
            case .email: hasTwoParts && Self.isHost(parts[1])
            case .uri: hasTwoParts && parts[0].allSatisfy { $0.isLetter || $0.isNumber || "+-.".contains($0) }
            }
        guard isValid else { return nil }
        self.kind = kind
        value = kind == .ip ? Self.address(text).flatMap(Self.text(ofAddress:)) ?? text : text
    }

    /// The bytes of an IPv4 or IPv6 address.
    package static func address(_ text: String) -> Bytes? {
        var bytes = Bytes(repeating: 0, count: 16)
        if inet_pton(AF_INET, text, &bytes) == 1 { return Bytes(bytes.prefix(4)) }
        return inet_pton(AF_INET6, text, &bytes) == 1 ? bytes : nil
    }

    private static func text(ofAddress bytes: Bytes) -> String? {
        var text = Bytes(repeating: 0, count: 64)
        guard [4, 16].contains(bytes.count), inet_ntop(bytes.count == 4 ? AF_INET : AF_INET6, bytes, &text, 64) != nil
        else { return nil }
        return String(decoding: text.prefix { $0 != 0 }, as: UTF8.self)
    }

    /// A last label of digits alone is a mistyped address, not a name.
    private static func isHost(_ text: Substring) -> Bool {
        let labels = text.split(separator: ".", omittingEmptySubsequences: false)
        return text.count <= 253 && labels.last?.allSatisfy(\.isNumber) == false
            && labels.allSatisfy { label in
                (1...63).contains(label.count) && label.allSatisfy { $0.isLetter || $0.isNumber || "-_".contains($0) }
            }
    }

    /// The names in a list of extensions. `nil` stands for one that is malformed or of another kind.
    static func all(in extensions: OpaquePointer?) -> [AlternativeName?] {
        var status: Int32 = 0
        guard let list = OpaquePointer(X509V3_get_d2i(extensions, NID_subject_alt_name, &status, nil)) else {
            ERR_clear_error()
            return status == -1 ? [] : [nil]
        }
        defer { GENERAL_NAMES_free(list) }
        return (0..<max(keyhold_name_count(list), 0)).map { position in
            var tag: Int32 = 0
            guard let value = GENERAL_NAME_get0_value(keyhold_name_at(list, position), &tag),
                let kind = Kind.allCases.first(where: { $0.tag == tag })
            else { return nil }
            let string = keyhold_as_string(value)
            let bytes = Bytes(
                UnsafeBufferPointer(start: ASN1_STRING_get0_data(string), count: Int(ASN1_STRING_length(string))))
            return (kind == .ip ? text(ofAddress: bytes) : String(decoding: bytes, as: UTF8.self)).flatMap {
                AlternativeName(kind, $0)
            }
        }
    }

    /// The caller frees it. No name goes through OpenSSL's configuration syntax, where a comma would add another.
    static func makeExtension(_ names: [AlternativeName], isCritical: Bool) throws -> OpaquePointer {
        let action = "encode a name"
        let list = try OpenSSL.require(GENERAL_NAMES_new(), to: action)
        defer { GENERAL_NAMES_free(list) }
        var seen: Set<AlternativeName> = []
        for name in names where seen.insert(name).inserted {
            let entry = try OpenSSL.require(a2i_GENERAL_NAME(nil, nil, nil, name.kind.tag, name.value, 0), to: action)
            try OpenSSL.require(keyhold_push_name(list, entry), to: action)
        }
        return try OpenSSL.require(
            X509V3_EXT_i2d(NID_subject_alt_name, isCritical ? 1 : 0, UnsafeMutableRawPointer(list)), to: action)
    }
}
