import FoundationEssentials
import KeyholdBase

/// How SSH spells the keys and signatures of one family.
protocol SSHKeyFamily: KeyFamily {
    typealias Signer = (KeyAlgorithm) throws -> Bytes

    func sshName(of type: KeyType) -> String
    func sshFields(of key: KeyMaterial) throws -> Bytes
    /// `nil`, with nothing read, if the name is another family's.
    func publicKey(sshName: String, fields: inout ByteReader) throws -> KeyMaterial?
    func privateKey(of key: KeyMaterial, sshFields: inout ByteReader) throws -> KeyMaterial
    /// The name of the algorithm, and the signature.
    func sshSignature(for type: KeyType, rsaHash: HashAlgorithm, by sign: Signer) throws -> (String, Bytes)
}

/// Keys as OpenSSH writes them: RFC 4253 §6.6, and its own `PROTOCOL.key`.
package enum OpenSSHKey {
    package static let certificateSuffix: String = "-cert-v01@openssh.com"

    package static func name(of type: KeyType) throws -> String { try family(of: type).sshName(of: type) }

    /// What follows the name in a blob, and the nonce in a certificate.
    package static func fields(of key: KeyMaterial) throws -> Bytes { try family(of: key.type).sshFields(of: key) }

    /// A signature as the SSH protocol carries it. `sign` is told the algorithm to use.
    package static func signature(for type: KeyType, rsaHash: HashAlgorithm, by sign: (KeyAlgorithm) throws -> Bytes)
        throws -> Bytes
    {
        let (name, signature) = try family(of: type).sshSignature(for: type, rsaHash: rsaHash, by: sign)
        return Bytes.sshString(name) + Bytes.sshString(signature)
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
        return try family(of: key.type).privateKey(of: key, sshFields: &reader)
    }

    private static func publicKey(from reader: inout ByteReader) throws -> KeyMaterial {
        var name = try reader.sshText()
        if name.hasSuffix(certificateSuffix) {
            name.removeLast(certificateSuffix.count)
            _ = try reader.sshString()
        }
        for case let family as any SSHKeyFamily in keyFamilies {
            guard let key = try family.publicKey(sshName: name, fields: &reader) else { continue }
            guard family.sshName(of: key.type) == name else { throw damaged }
            return key
        }
        throw unsupported("\(name.quoted) keys are not supported")
    }

    private static func family(of type: KeyType) throws -> any SSHKeyFamily {
        if let family = (try? type.family.implementation) as? any SSHKeyFamily { return family }
        throw unsupported("SSH has no \(type) keys")
    }

    static var damaged: KeychainError {
        KeychainError(.invalidInput, "the OpenSSH key is truncated or damaged", nextStep: "copy the whole key again")
    }

    private static func unsupported(_ reason: String) -> KeychainError {
        KeychainError(.unsupported, reason, nextStep: "use a P-256, P-384, P-521, RSA or Ed25519 key")
    }
}
