import FoundationEssentials

/// An OpenSSH certificate that any authority has issued (OpenSSH's `PROTOCOL.certkeys`). Its signature is not checked,
/// since only the server knows which authorities count.
package struct SSHCertificateBlob: Hashable, Sendable {
    package let bytes: Bytes
    /// The line of a `-cert.pub` file, with no comment and no line end.
    package let text: String
    package let key: PublicKey
    package let identity: String
    package let principals: [String]
    /// `nil` if it never expires.
    package let notValidAfter: Date?
    private let isHost: Bool
    private let authority: Bytes

    package var hasExpired: Bool { notValidAfter.map { $0 <= Date() } == true }

    /// Reads a `-cert.pub` file.
    package init(file: Bytes) throws {
        let lines = String(decoding: try SavedText.utf8(from: file), as: UTF8.self).split(whereSeparator: \.isNewline)
            .map { $0.split(whereSeparator: \.isWhitespace) }.filter { $0.first?.hasPrefix("#") == false }
        guard lines.count == 1, let words = lines.first, words[0].hasSuffix(OpenSSHKey.certificateSuffix) else {
            throw KeychainError(
                .invalidInput, "this is not one OpenSSH certificate",
                nextStep: "give the -cert.pub file that `keyhold ssh certify` or `ssh-keygen -s` wrote")
        }
        text = words.prefix(2).joined(separator: " ")
        guard let material = try OpenSSHKey.publicKeys(inLines: Bytes(text.utf8)).first,
            let blob = words.dropFirst().first.flatMap({ LooseBase64.decode($0.utf8) })
        else { throw Self.damaged }
        (bytes, key) = (Bytes(copying: blob), try PublicKey(material))

        var reader = ByteReader(bytes)
        let keyFields = try OpenSSHKey.fields(of: material)
        // The nonce comes before the key, and the serial number after it.
        guard try reader.sshString() == Bytes(words[0].utf8), (try? reader.sshString()) != nil,
            reader.bytes(keyFields.count) == keyFields, reader.integer(UInt64.self) != nil,
            let type = reader.integer(UInt32.self)
        else { throw Self.damaged }
        (isHost, identity) = (type == 2, String(decoding: try reader.sshString(), as: UTF8.self))
        var (list, names) = (ByteReader(try reader.sshString()), [String]())
        while !list.isAtEnd { names.append(String(decoding: try list.sshString(), as: UTF8.self)) }
        principals = names
        guard reader.integer(UInt64.self) != nil, let end = reader.integer(UInt64.self) else { throw Self.damaged }
        // That is the year 10000. "Forever" is written as the largest number.
        notValidAfter = end < 253_402_300_800 ? Date(timeIntervalSince1970: Double(end)) : nil
        // The options, the extensions, a reserved field, the authority's key and the signature.
        authority = try (0..<5).map { _ in try reader.sshString() }[3]
        guard reader.isAtEnd else { throw Self.damaged }
    }

    /// Whether both say the same of one key on one authority's word, as a certificate and its renewal do.
    package func servesSamePurpose(as other: SSHCertificateBlob) -> Bool {
        key == other.key && authority == other.authority && isHost == other.isHost
            && Set(principals) == Set(other.principals)
    }

    private static var damaged: KeychainError {
        KeychainError(
            .invalidInput, "the OpenSSH certificate is truncated or damaged", nextStep: "copy the whole file again")
    }
}
