import KeyholdFormats

// The options that several groups of commands take, and what they mean to the library.
extension Option {
    static let key: Option = Option("key", "NAME", letter: "k", help: "The key: a name, NAME@VERSION, or a pkcs11: URI")
    static let publicKey: Option = Option(
        "public-key", "FILE", help: "A public key or certificate file, in place of --key; needs no keychain")
    static let algorithm: Option = Option(
        "algorithm", "NAME", help: "A short name such as ES256 or PS256, or Apple's, such as rsaEncryptionOAEPSHA256")
    static let presence: Option = Option("presence", help: "Demand the PIN again at each use")
    static let accessible: Option = Option(
        "accessible", "CLASS", choices: Accessibility.allCases.map(\.name), help: "The accessibility")
    static let validFor: Option = Option(
        "valid-for", "TIME", help: "How long it is valid, such as 90s, 15m, 8h, 30d or 52w")
}

extension Invocation {
    /// The passphrase of a key file that is read.
    var filePassphrase: PINSource {
        (self[.filePassphraseFile] ?? self[.passphraseFile]).map(PINSource.file) ?? .prompt
    }

    /// The algorithm, if `--algorithm` gives its short name.
    var webTokenAlgorithm: WebTokenAlgorithm? {
        WebTokenAlgorithm.all.first { $0.description.lowercased() == self[.algorithm]?.lowercased() }
    }

    /// A short name does not bring JOSE's raw encoding with it, since `--format` chooses that.
    func algorithm() throws -> KeyAlgorithm? {
        try self[.algorithm].map { name in
            guard let algorithm = webTokenAlgorithm?.signature.encoded(as: .der) ?? KeyAlgorithm(name: name) else {
                throw KeychainError(
                    .invalidInput, "\(name.quoted) is not an algorithm",
                    nextStep: "run `keyhold key show NAME --algorithms` to see those of a key")
            }
            return algorithm
        }
    }

    /// `nil` if neither `--accessible` nor `--presence` is given.
    var accessControl: AccessControl? {
        guard has(.accessible) || has(.presence) else { return nil }
        return AccessControl(
            Accessibility.allCases.first { $0.name == self[.accessible] } ?? .whenUnlocked,
            requiring: has(.presence) ? .userPresence : [])
    }

    func pivSlot() throws -> UInt8? {
        try self[.slot].map { text in
            guard let slot = UInt8(text, radix: 16) else {
                throw usageError("--piv-slot takes two hex digits, such as 9c")
            }
            return slot
        }
    }
}
