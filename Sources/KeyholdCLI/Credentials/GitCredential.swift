import FoundationEssentials
import Keyhold

/// What git tells a credential helper: lines of `name=value`, with no quoting, up to a blank one.
struct GitCredential {
    private var values: [String: Secret] = [:]

    init(_ input: Secret) throws {
        try input.withUnsafeBytes { bytes in
            for whole in bytes.split(separator: 0x0A, omittingEmptySubsequences: false) {
                let line = whole.last == 0x0D ? whole.dropLast() : whole
                guard !line.isEmpty else { return }
                guard let equals = line.firstIndex(of: UInt8(ascii: "=")) else {
                    // The line is not repeated, since it may be a password.
                    throw KeychainError(
                        .invalidInput, "a line of the input is not NAME=VALUE",
                        nextStep: "let git run this, as its credential.helper")
                }
                values[String(decoding: line[..<equals], as: UTF8.self)] = input.slice(equals + 1..<line.endIndex)
            }
        }
    }

    var username: String? { text("username") }
    var password: Secret? { values["password"] }
    var refreshToken: Secret? { values["oauth_refresh_token"] }
    var expiry: Secret? { values["password_expiry_utc"] }
    /// Not git's, but in the details that the helper stores.
    var passwordDigest: Secret? { values["password_sha256"] }

    /// `nil` if git names no place. A client certificate's passphrase has a path and no host.
    var site: Fields? {
        guard let scheme = text("protocol"), text("host")?.isEmpty == false || text("path") != nil else { return nil }
        let host = text("host") ?? ""
        let colon = host.hasSuffix("]") ? nil : host.lastIndex(of: ":")
        let port = colon.flatMap { UInt16(host[$0...].dropFirst()) }
        var fields = Fields()
        fields[text: .scheme] = scheme
        fields[text: .server] = host[..<(port == nil ? host.endIndex : colon ?? host.endIndex)].filter {
            $0 != "[" && $0 != "]"
        }
        fields[integer: .port] = Int(port ?? 0)
        fields[text: .path] = text("path").map { $0.hasPrefix("/") ? $0 : "/\($0)" } ?? ""
        return fields
    }

    /// A value with a line end in it would be read as further lines, of its owner's choosing.
    static func lines(_ pairs: KeyValuePairs<String, Secret?>) throws -> Secret {
        try Secret(
            joining: pairs.flatMap { name, value -> [Secret] in
                guard let value else { return [] }
                guard !value.withUnsafeBytes({ $0.contains { [0, 0x0A, 0x0D].contains($0) } }) else {
                    throw KeychainError(
                        .invalidInput, "the stored \(name) has a line end or a zero byte, which git cannot take",
                        nextStep: "store it again, with `printf %s` in place of `echo`")
                }
                return [Secret("\(name)="), value, "\n"]
            })
    }

    private func text(_ name: String) -> String? {
        values[name]?.withUnsafeBytes { String(decoding: $0, as: UTF8.self) }
    }
}
