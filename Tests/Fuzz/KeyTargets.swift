import FoundationEssentials
import KeyholdBase
import KeyholdCrypto

extension FuzzTarget {
    static let keyFile: FuzzTarget = FuzzTarget(name: "key-file", seeds: keyFileSeeds) { input in
        let interests: [KeyFile.Interest] = [.privateKey, .publicKey, .certificates]
        guard let file = try accepted({ try read(Secret(input), for: interests[input.count % 3]) }) else {
            return false
        }
        _ = try accepted(file.onlyPrivateKey)
        _ = try accepted(file.certificatesOfEachKey)
        try check(
            file.remainder(after: [])?.unicodeScalars.contains(where: \.isUnsafeToShow) != true,
            "a remainder is safe to show")
        if let key = try accepted(file.onlyPublicKey) {
            let again = try read(KeyFormat.pem.encode(publicKey: key), for: .publicKey).onlyPublicKey()
            try check(again.publicBytes == key.publicBytes, "an exported public key reads back")
        }
        for key in file.privateKeys {
            let stored = try KeyMaterial.privateKey(key.privateBytes(), family: key.type.family)
            try check(stored.publicBytes == key.publicBytes, "a stored private key reads back")
        }
        for certificate in file.certificates {
            let stored = CertificateContents(der: certificate.der)
            try check(stored?.der == certificate.der, "a stored certificate reads back")
        }
        return true
    }

    /// Saved text, hex, loose base64 and PEM, without the cost of making keys from them.
    static let text: FuzzTarget = FuzzTarget(name: "text", seeds: textSeeds) { input in
        _ = try accepted { try SavedText.singleValue(in: Secret(input)) }
        let decoded = try SavedText.utf8(from: input.text.wideBytes)
        try check(decoded == input.text.bytes, "UTF-16 reads as its text")
        try check(!input.text.quoted.unicodeScalars.contains(where: \.isUnsafeToShow), "quoted text is safe to show")
        let hex = Bytes(hex: input)
        try check(hex.map { $0.hex == input.text.lowercased() } ?? true, "hex reads back")
        let base64 = LooseBase64.decode(input)
        if !input.isEmpty {
            let written = try PEMBlock.all(in: PEMBlock.encode(Secret(input), label: "ANYTHING"))
            try check(written.map(\.der) == [Secret(input)], "any bytes survive PEM")
        }
        let blocks = try accepted { try PEMBlock.all(in: Secret(input)) } ?? []
        return hex != nil || base64 != nil || !blocks.isEmpty
    }

    static let ecdsa: FuzzTarget = FuzzTarget(name: "ecdsa", seeds: signatureSeeds) { input in
        try KeyType.curves.count { curve in
            let numbers = Bytes(input.prefix(2 * curve.byteCount)).leftPadded(to: 2 * curve.byteCount) ?? []
            let written = ECDSASignature.der(fromRaw: numbers)
            try check(ECDSASignature.raw(fromDER: written, curve: curve) == numbers, "any r and s survive DER")
            guard let raw = ECDSASignature.raw(fromDER: input, curve: curve) else { return false }
            try check(
                raw.count == 2 * curve.byteCount && ECDSASignature.der(fromRaw: raw) == input,
                "a signature has one encoding")
            return true
        } > 0
    }

    private static func read(_ file: Secret, for interest: KeyFile.Interest) throws -> KeyFile {
        try KeyFile(file, for: interest) { "fuzz" }
    }

    private static func keyFileSeeds() throws -> [Bytes] {
        var seeds: [Secret] = []
        for type in [KeyType.p256, .p384, .p521, .ed25519, .x25519] {
            let key = try KeyMaterial.generate(type)
            let formats: [KeyFormat] =
                [.pem, .der, .jwk] + (type == .x25519 ? [] : [.ssh]) + (type.family == .ellipticCurve ? [.x963] : [])
            seeds += try formats.flatMap {
                [try $0.encode(publicKey: key), try $0.encode(privateKey: key, passphrase: nil)]
            }
        }
        let key = try KeyMaterial.generate(.ed25519)
        let (pkcs8, blob) = try (KeyFormat.der.encode(privateKey: key, passphrase: nil), Data(OpenSSHKey.blob(of: key)))
        seeds += [
            Secret([0x30, 0x51, 2, 1, 1] + Bytes(copying: pkcs8).dropFirst(5) + [0x81, 0x21, 0] + key.publicBytes),
            Secret(
                "---- BEGIN SSH2 PUBLIC KEY ----\nComment: a\\\nb\n\(blob.base64EncodedString())\n---- END SSH2 PUBLIC KEY ----\n"
            ),
        ]
        // A small RSA key and single iterations keep each run short.
        let commands = [
            "genrsa 1024 | tee rsa", "rsa -in rsa -traditional -outform DER",
            "rsa -in rsa -RSAPublicKey_out -outform DER",
            "ecparam -name prime256v1 -genkey | tee ec", "ec -in ec -outform DER -param_enc explicit",
            "ec -in ec -pubout -conv_form compressed -outform DER", "ec -in ec -aes128 -passout pass:fuzz",
            "ec -in ec -outform DER | base64", "ec -in ec -outform DER | od -An -v -tx1",
            "pkcs8 -topk8 -in ec -iter 1 -passout pass:fuzz -outform DER",
            "req -x509 -key ec -subj /O=Example/CN=seed | tee cert", "x509 -in cert -outform DER",
            "req -x509 -key rsa -utf8 -subj /O=Société -outform DER",
            "crl2pkcs7 -nocrl -certfile cert", "crl2pkcs7 -nocrl -certfile cert -outform DER",
            "req -new -key ec -subj /CN=seed | cat - ec rsa cert",
            "pkcs12 -export -inkey ec -in cert -name seed -iter 1 -passout pass:fuzz",
            "pkcs12 -export -inkey ec -in cert -nomac -keypbe NONE -certpbe NONE -passout pass:",
        ]
        let directory = try TemporaryDirectory()
        defer { directory.remove() }
        for command in commands {
            let script = "cd '\(directory.path)' && exec 2>/dev/null && openssl \(command)"
            seeds.append(try ChildProcess.output(ofShellCommand: script, limit: 1 << 16))
        }
        return seeds.map(Bytes.init(copying:))
    }

    private static func textSeeds() -> [Bytes] {
        let block = "-----BEGIN PUBLIC KEY-----\nAAECAwQF\nBgc=\n-----END PUBLIC KEY-----\n"
        let texts = [
            block, "\u{FEFF}Subject: x\r\n" + block + block, block.replacing("\n", with: "\\n"), "00ffAb",
            "> AAEC\u{A0}\u{200B}\n> Aw",
            "-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\nAAAA\n-----END",
        ]
        return texts.map(\.bytes) + [block.wideBytes]
    }

    private static func signatureSeeds() -> [Bytes] {
        KeyType.curves.flatMap { curve in
            [0x00, 0x7F, 0x80].map { ECDSASignature.der(fromRaw: Bytes(repeating: $0, count: 2 * curve.byteCount)) }
        }
    }
}
