internal import COpenSSL
import Glibc
import KeyholdBase

/// Something sound in a file that Keyhold does not read, and what to do about it.
package struct ForeignContent: Sendable {
    enum Kind {
        case privateKey, secretKey, other
    }

    let noun: String
    let kind: Kind
    /// The error for a file that holds nothing else. A part that was merely not needed has none.
    let refusal: KeychainError?

    static let unneededKey: ForeignContent = Self(noun: "a private key", kind: .privateKey, refusal: nil)
    static let revocationList: ForeignContent = Self(
        "a certificate revocation list (CRL)", .invalidInput, "a keychain holds none, so give a key or a certificate")
    static let message: ForeignContent = Self(
        "a signed or encrypted PKCS#7 message", .invalidInput, "open it with `openssl cms`")
    static let otherAgeIdentity: ForeignContent = Self(
        "an age identity that is post-quantum or a plug-in's", .unsupported, keep, kind: .secretKey)
    static let unknownEntry: ForeignContent = Self("an entry that OpenSSL does not read", .unsupported, keep)

    private static let request: ForeignContent = Self(
        "a certificate request (CSR)", .invalidInput,
        "give the key that made it, or the certificate issued for it; `openssl req -in FILE -noout -pubkey` prints its public key"
    )
    private static let openPGP: ForeignContent = Self(
        "an OpenPGP key", .unsupported,
        "`gpg --export-ssh-key KEYID!` converts a public key; leave a private one with GnuPG, or store the file as a secret",
        kind: .secretKey)
    private static let keep: String =
        "no command converts it, so leave it with its own program, or store the file as a secret"
    private static let keytool: String =
        "convert it with `keytool -importkeystore -srckeystore FILE -destkeystore NEW -deststoretype PKCS12`"
    private static let puttygen: String = "convert it with `puttygen FILE -O private-openssh-new -o NEW`"

    /// Binary formats, by how they start, in hex.
    private static let signatures: [(starts: [String], noun: String, nextStep: String)] = [
        (["feedfeed"], "a Java keystore (JKS)", keytool),
        (["cececece"], "a Java keystore (JCEKS)", keytool),
        (["0000000100000014", "0000000200000014"], "a Bouncy Castle keystore (BKS)", keytool + " and its provider"),
        (["1ef1b5b0"], "a Microsoft PVK key", "convert it with `openssl rsa -inform PVK -in FILE -aes256 -out NEW`"),
        (
            ["07020000"], "a Microsoft key blob",
            "convert it with `openssl rsa -inform MSBLOB -in FILE -aes256 -out NEW`"
        ),
        (
            ["06020000"], "a Microsoft public key blob",
            "convert it with `openssl rsa -pubin -inform MSBLOB -in FILE -out NEW`"
        ),
        (
            ["000000077373682d", "0000000b7373682d", "000000136563647361"], "a Dropbear key or a bare SSH key blob",
            "convert it with `dropbearconvert dropbear openssh FILE NEW`, or give the whole line of a public key"
        ),
        (
            ["6b796368"], "a macOS keychain",
            "on a Mac, convert it with `security export -k FILE -f pkcs12 -t identities -o NEW`"
        ),
        (
            ["53514c69746520666f726d6174"], "an SQLite database",
            "if it is NSS's, export a key with `pk12util -d sql:DIRECTORY -n NAME -o NEW`"
        ),
        (["03d9a29a"], "a KeePass database", "take a key out with `keepassxc-cli attachment-export`"),
        (["05020000"], "a Kerberos keytab", keep),
        (["1f8b08", "504b0304"], "a gzip or zip archive", "unpack it first"),
    ]

    private typealias Marker = (words: [String], noun: String, nextStep: String)

    /// Private keys in text, whose words could not be in another file by chance.
    private static let keyMarkers: [Marker] = [
        (["PuTTY-User-Key-File-"], "a PuTTY key (.ppk)", puttygen),
        (["BEGIN SSH2 ENCRYPTED PRIVATE KEY"], "an ssh.com private key", puttygen),
        (["AGE-SECRET-KEY-", "AGE-PLUGIN-"], "an age identity amid other text or encoded", "give its line alone"),
        (["\"kty\""], "a JSON web key amid other text or encoded", "give the JSON alone"),
    ]

    /// Formats with words near their start.
    private static let markers: [Marker] =
        keyMarkers + [
            (["SSH PRIVATE KEY FILE FORMAT 1"], "a key of SSH protocol 1", keep),
            (["age-encryption.org/"], "a file encrypted with age", "decrypt it with `age -d FILE`"),
            (["untrusted comment:"], "a minisign or signify file", keep),
            (["private-key (", "private-key(", "KBXf"], "a GnuPG key file", keep),
            (["Private-key-format:"], "a DNSSEC private key", keep),
            (["== ed25519v1-"], "a Tor key", keep),
            (["<RSAKeyValue"], "a .NET XML key", "convert it with .NET's FromXmlString and ExportPkcs8PrivateKeyPem"),
            (["-----BEGIN"], "PEM inside base64 or hex", "decode it once, as `base64 -d FILE` does"),
        ]

    static func secretKey(named name: String?) -> ForeignContent {
        Self(
            "a secret key\(name.map { " \($0.quoted)" } ?? "")", .unsupported,
            "only key pairs are read from files, so keep the file, or store it as a secret", kind: .secretKey)
    }

    /// What a PEM block holds whose label Keyhold does not read. `nil` for one that only accompanies another.
    static func block(labelled label: String) -> ForeignContent? {
        switch label {
        case "EC PARAMETERS", "DH PARAMETERS", "X9.42 DH PARAMETERS", "DSA PARAMETERS", "PGP SIGNED MESSAGE",
            "PGP SIGNATURE":
            nil
        case "X509 CRL": revocationList
        case "CERTIFICATE REQUEST", "NEW CERTIFICATE REQUEST": request
        case "PGP PRIVATE KEY BLOCK", "PGP PUBLIC KEY BLOCK": openPGP
        case "AGE ENCRYPTED FILE": Self("a file encrypted with age", .unsupported, "decrypt it with `age -d FILE`")
        default:
            Self(
                "a PEM block labelled \(label.quoted)", .unsupported, keep,
                kind: label.uppercased().firstRange(of: "KEY") == nil ? .other : .secretKey)
        }
    }

    /// The keys of other formats in the text round a file's PEM blocks.
    static func keys(amid file: Secret) -> [ForeignContent] {
        EncryptedKeys.withText(of: file) { text, _ in
            keyMarkers.filter { $0.words.contains { strstr(text, $0) != nil } }
        }.map { Self($0.noun, .unsupported, $0.nextStep, kind: .secretKey) }
    }

    /// The well-known format, if any, of bytes that Keyhold could not read.
    static func recognized(in bytes: Secret) -> ForeignContent? {
        if let found = OpenSSL.decoded(bytes, free: X509_REQ_free, by: { d2i_X509_REQ(nil, $0, $1) }) {
            X509_REQ_free(found)
            return request
        }
        if let found = OpenSSL.decoded(bytes, free: X509_CRL_free, by: { d2i_X509_CRL(nil, $0, $1) }) {
            X509_CRL_free(found)
            return revocationList
        }
        // CMS encrypts in ways that OpenSSL's PKCS#7 reader refuses. This identifier is that of enveloped data.
        if DER.members(of: bytes).first.map({ Bytes(copying: $0).hex }) == "06092a864886f70d010703" { return message }
        var head = Bytes(copying: bytes.slice(0..<1024))
        var text = (try? SavedText.utf8(from: head)) ?? []
        defer {
            head.wipe()
            text.wipe()
        }
        let start = head.prefix(16).hex
        if let (_, noun, step) = signatures.first(where: { $0.starts.contains(where: start.hasPrefix) })
            ?? markers.first(where: { $0.words.contains { text.firstRange(of: $0.utf8) != nil } }).map({
                ($0.words, $0.noun, $0.nextStep)
            })
        {
            return Self(noun, .unsupported, step)
        }
        if text.starts(with: "age1".utf8) {
            return Self("an age recipient amid other text or encoded", .unsupported, "give it alone on a line")
        }
        // A key packet's tag, one or two bytes of length, and its version (RFC 9580 §4.2).
        let isPacket = [0x94, 0x95, 0x98, 0x99, 0xC5, 0xC6].contains(head.first ?? 0) && bytes.count > 48
        return isPacket && head[2...3].contains { [4, 5, 6].contains($0) } ? openPGP : nil
    }
}

extension ForeignContent {
    private init(_ noun: String, _ code: KeychainError.Code, _ nextStep: String, kind: Kind = .other) {
        let refusal = KeychainError(code, "the input holds \(noun), which Keyhold does not import", nextStep: nextStep)
        self.init(noun: noun, kind: kind, refusal: refusal)
    }
}
