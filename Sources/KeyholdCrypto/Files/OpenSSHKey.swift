import FoundationEssentials
import KeyholdBase

/// Keys as OpenSSH writes them: RFC 4253 §6.6, RFC 5656 §3.1, RFC 8709, and its own `PROTOCOL.key`.
package enum OpenSSHKey {
    package static let certificateSuffix: String = "-cert-v01@openssh.com"

    package static func name(of type: KeyType) throws -> String {
        switch type.family {
        case .ellipticCurve: "ecdsa-sha2-nistp\(type.bits)"
        case .rsa: "ssh-rsa"
        case .ed25519: "ssh-ed25519"
        default: throw unsupported("SSH has no \(type) keys")
        }
    }

    /// What follows the name in a blob, and the nonce in a certificate.
    package static func fields(of key: KeyMaterial) throws -> Bytes {
        guard key.type.family != .rsa else {
            let (modulus, exponent) = try key.rsaPublicNumbers()
            return Bytes.sshNumber(exponent) + Bytes.sshNumber(modulus)
        }
        let curve = key.type.family == .ellipticCurve ? Bytes.sshString("nistp\(key.type.bits)") : []
        return curve + Bytes.sshString(key.publicBytes)
    }

    package static func blob(of key: KeyMaterial) throws -> Bytes {
        try Bytes.sshString(name(of: key.type)) + fields(of: key)
    }

    /// The form in `authorized_keys`, with no comment and no line end.
    package static func text(of key: KeyMaterial) throws -> String {
        try "\(name(of: key.type)) \(Data(blob(of: key)).base64EncodedString())"
    }

    /// The keys in a `.pub`, `authorized_keys` or `known_hosts` file. A certificate gives the key that it certifies.
    package static func publicKeys(inLines text: Bytes) throws -> [KeyMaterial] {
        try text.split { $0 == 0x0A || $0 == 0x0D }.compactMap { line in
            let words = String(decoding: line, as: UTF8.self).split(whereSeparator: \.isWhitespace)
            let isKey = { (name: Substring, digits: Substring) in
                ["ssh-", "ecdsa-sha2-", "sk-", "key::"].contains(where: name.hasPrefix) && digits.hasPrefix("AAAA")
            }
            guard words.first?.hasPrefix("#") == false,
                let (_, digits) = zip(words, words.dropFirst()).first(where: isKey)
            else { return nil }
            guard let blob = LooseBase64.decode(digits.utf8) else { throw damaged }
            var reader = ByteReader(Bytes(copying: blob))
            return try publicKey(from: &reader)
        }
    }

    /// The key in the body of an `OPENSSH PRIVATE KEY` block. Its public half is never encrypted.
    package static func key(inPrivateFile body: Secret, publicHalfOnly: Bool) throws -> KeyMaterial {
        var bytes = Bytes(copying: body)
        defer { bytes.wipe() }
        var reader = ByteReader(bytes)
        guard reader.bytes(15) == Bytes("openssh-key-v1\0".utf8) else { throw damaged }
        let (cipher, _, _) = (try reader.sshText(), try reader.sshString(), try reader.sshString())
        guard reader.integer(UInt32.self) == 1 else { throw damaged }
        var blob = ByteReader(try reader.sshString())
        let key = try publicKey(from: &blob)
        if publicHalfOnly { return key }
        guard cipher == "none" else {
            throw KeychainError(
                .unsupported, "the OpenSSH key is encrypted with bcrypt, which OpenSSL does not have",
                nextStep: "import a copy after `ssh-keygen -p -N '' -f COPY`, made in /dev/shm, and then delete it")
        }
        // The length of the private part, and two check numbers that matter only after decryption.
        guard reader.bytes(12) != nil, try reader.sshText() == name(of: key.type) else { throw damaged }
        for _ in 0..<(key.type == .ed25519 ? 1 : 2) { _ = try reader.sshString() }
        switch key.type.family {
        case .rsa:
            let numbers = try (0..<4).map { _ in try reader.sshSecretNumber() }
            return try key.completed(privateExponent: numbers[0], primes: (numbers[2], numbers[3]))
        case .ed25519: return try key.completed(scalar: reader.sshSecretNumber().leftPadded(to: 64).slice(0..<32))
        default: return try key.completed(scalar: reader.sshSecretNumber())
        }
    }

    private static func publicKey(from reader: inout ByteReader) throws -> KeyMaterial {
        var name = try reader.sshText()
        if name.hasSuffix(certificateSuffix) {
            name.removeLast(certificateSuffix.count)
            _ = try reader.sshString()
        }
        switch name {
        case "ssh-ed25519": return try .publicKey(reader.sshString(), family: .ed25519)
        case "ssh-rsa":
            let exponent = try reader.sshString()
            return try .rsaPublicKey(modulus: reader.sshString(), exponent: exponent)
        case _ where name.hasPrefix("ecdsa-sha2-"):
            _ = try reader.sshString()
            let key = try KeyMaterial.publicKey(reader.sshString(), family: .ellipticCurve)
            guard try Self.name(of: key.type) == name else { throw damaged }
            return key
        default: throw unsupported("\(name.quoted) keys are not supported")
        }
    }

    static var damaged: KeychainError {
        KeychainError(.invalidInput, "the OpenSSH key is truncated or damaged", nextStep: "copy the whole key again")
    }

    private static func unsupported(_ reason: String) -> KeychainError {
        KeychainError(.unsupported, reason, nextStep: "use a P-256, P-384, P-521, RSA or Ed25519 key")
    }
}
