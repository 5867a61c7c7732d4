import KeyholdBase

// The data types of RFC 4251 §5.
extension [UInt8] {
    package static func sshString(_ bytes: some Collection<UInt8>) -> Bytes {
        Bytes(bigEndian: UInt32(clamping: bytes.count)) + bytes
    }

    package static func sshString(_ text: String) -> Bytes { sshString(text.utf8) }

    /// An mpint: no leading zeros, except one where the top bit would make the number negative.
    package static func sshNumber(_ bigEndian: some Collection<UInt8>) -> Bytes {
        let digits = Bytes(bigEndian.drop { $0 == 0 })
        return sshString((digits.first ?? 0) >= 0x80 ? [0] + digits : digits)
    }
}

extension ByteReader {
    package mutating func sshString() throws -> Bytes {
        guard let count = integer(UInt32.self), let bytes = bytes(count) else { throw OpenSSHKey.damaged }
        return bytes
    }

    mutating func sshText() throws -> String { String(decoding: try sshString(), as: UTF8.self) }

    /// A private number, without the zero that keeps it positive.
    mutating func sshSecretNumber() throws -> Secret {
        var bytes = try sshString()
        defer { bytes.wipe() }
        return Secret(bytes.drop { $0 == 0 })
    }
}

extension Secret {
    var sshString: Secret { Secret(joining: [Secret(Bytes(bigEndian: UInt32(clamping: count))), self]) }

    var sshNumber: Secret {
        let digits = slice(withUnsafeBytes { $0.prefix { $0 == 0 }.count }..<count)
        return digits.leftPadded(to: digits.count + Int(digits.withPointer(\.pointee) >> 7)).sshString
    }
}
