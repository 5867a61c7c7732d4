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
    /// What follows the name in a private key file.
    func sshPrivateFields(of key: KeyMaterial) throws -> [Secret]
    /// The name of the algorithm, and the signature.
    func sshSignature(for type: KeyType, rsaHash: HashAlgorithm, by sign: Signer) throws -> (String, Bytes)
}

/// Keys as OpenSSH writes them: RFC 4253 §6.6, and its own `PROTOCOL.key`.
package enum OpenSSHKey {
    package static let certificateSuffix: String = "-cert-v01@openssh.com"
    static let privateLabel: String = "OPENSSH PRIVATE KEY"
    private static let privateMagic: Bytes = Bytes("openssh-key-v1\0".utf8)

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

    /// The keys in a `.pub`, `authorized_keys` or `known_hosts` file, or in the form of RFC 4716. A certificate gives
    /// the key that it certifies.
    package static func publicKeys(inLines text: Bytes) throws -> [KeyMaterial] {
        try blobs(inLines: text).map {
            var reader = ByteReader($0)
            return try publicKey(from: &reader)
        }
    }

    /// The keys and certificates in such a file as the SSH protocol carries them, whatever their type.
    package static func blobs(inLines text: Bytes) throws -> [Bytes] {
        let lines = text.split { $0 == 0x0A || $0 == 0x0D }.map { String(decoding: $0, as: UTF8.self) }
        let oneLineKeys = lines.compactMap { line -> String? in
            let words = line.split(whereSeparator: \.isWhitespace)
            let isKey = { (name: Substring, digits: Substring) in
                ["ssh-", "ecdsa-sha2-", "sk-", "key::"].contains(where: name.hasPrefix) && digits.hasPrefix("AAAA")
            }
            guard words.first?.hasPrefix("#") == false,
                let (_, digits) = zip(words, words.dropFirst()).first(where: isKey)
            else { return nil }
            return String(digits)
        }
        return try (oneLineKeys + blocks(in: lines)).map { digits in
            guard let blob = LooseBase64.decode(digits.utf8) else { throw damaged }
            return Bytes(copying: blob)
        }
    }

    /// The public half in the body of an `OPENSSH PRIVATE KEY` block, which is never encrypted.
    static func publicKey(inPrivateFile body: Secret) throws -> KeyMaterial {
        try reading(body) { _, key, _ in key }
    }

    package static func privateKey(inFile body: Secret, passphrase: KeyFile.Passphrase) throws -> KeyMaterial {
        let isPlain = try reading(body) { cipher, _, _ in cipher == "none" }
        return try reading(isPlain ? body : KeygenProgram.decrypt(body, passphrase: passphrase())) { _, key, reader in
            // Two check numbers come first, which matter only to decryption.
            guard reader.bytes(8) != nil, try reader.sshText() == name(of: key.type) else { throw damaged }
            return try family(of: key.type).privateKey(of: key, sshFields: &reader)
        }
    }

    /// The whole file, with an empty comment.
    static func privateFile(of key: KeyMaterial, passphrase: Secret?) throws -> Secret {
        let start = Secret(Bytes(repeating: 0, count: 8) + Bytes.sshString(try name(of: key.type)))
        let part = try Secret(
            joining: [start] + family(of: key.type).sshPrivateFields(of: key) + [Secret("").sshString])
        let padding = Secret(Bytes(Bytes(1...7).prefix(-part.count & 7)))
        let header: [Bytes] = [
            privateMagic, .sshString("none"), .sshString("none"), .sshString(""), Bytes(bigEndian: UInt32(1)),
            .sshString(try blob(of: key)),
        ]
        let body = Secret(joining: [Secret(Bytes(header.joined())), Secret(joining: [part, padding]).sshString])
        return PEMBlock.encode(
            try passphrase.map { try KeygenProgram.encrypt(body, passphrase: $0) } ?? body, label: privateLabel)
    }

    /// Gives `read` a private key file's cipher, its public key, and a reader at the start of its private part.
    private static func reading<Result>(
        _ body: Secret, _ read: (String, KeyMaterial, inout ByteReader) throws -> Result
    )
        throws -> Result
    {
        var bytes = Bytes(copying: body)
        defer { bytes.wipe() }
        var reader = ByteReader(bytes)
        guard reader.bytes(privateMagic.count) == privateMagic else { throw damaged }
        let (cipher, _, _) = (try reader.sshText(), try reader.sshString(), try reader.sshString())
        guard reader.integer(UInt32.self) == 1 else { throw damaged }
        var blob = ByteReader(try reader.sshString())
        let key = try publicKey(from: &blob)
        guard let length = reader.integer(UInt32.self), length <= reader.remaining.count else { throw damaged }
        return try read(cipher, key, &reader)
    }

    /// The base64 of each key in the form of RFC 4716. A header has a colon, and goes on after a backslash.
    private static func blocks(in lines: [String]) throws -> [String] {
        var (blocks, isInside, continuesHeader) = ([String](), false, false)
        for line in lines.map(\.trimmed) {
            let isHeader = continuesHeader || line.contains(":")
            continuesHeader = isInside && isHeader && line.hasSuffix("\\")
            if line.hasSuffix(" SSH2 PUBLIC KEY ----") {
                isInside = line.hasSuffix("BEGIN SSH2 PUBLIC KEY ----")
                if isInside { blocks.append("") }
            } else if isInside, !isHeader {
                blocks[blocks.count - 1] += line
            }
        }
        guard !isInside else { throw damaged }
        return blocks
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
        guard !name.hasPrefix("sk-") else {
            throw KeychainError(
                .unsupported, "\(name.quoted) is a FIDO key, whose private half never leaves its authenticator",
                nextStep: "no command converts it, so keep the file and use it with OpenSSH")
        }
        throw unsupported("\(name == "ssh-dss" ? "DSA" : name.quoted) keys are not supported")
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
