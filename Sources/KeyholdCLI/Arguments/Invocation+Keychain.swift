import Keyhold
import KeyholdPKCS11

extension Option {
    static let key: Option = Option("key", "NAME", letter: "k", help: "The key: a name, NAME@VERSION, or a pkcs11: URI")
    static let publicKey: Option = Option(
        "public-key", "FILE", help: "A public key or certificate file, in place of --key; needs no keychain")
    static let algorithm: Option = Option(
        "algorithm", "NAME", help: "One of Apple's algorithm names, such as ecdsaSignatureMessageX962SHA256")
    static let presence: Option = Option("presence", help: "Demand the PIN again at each use")
    static let accessible: Option = Option(
        "accessible", "CLASS", choices: Accessibility.allCases.map(\.name), help: "The accessibility")
}

// From what the user typed to what the library takes.
extension Invocation {
    var accessGroup: String { self[.group] ?? Keychain.defaultAccessGroup }

    func pinSource() throws -> PINSource {
        try refuseTogether(.pinFile, .pinCommand)
        return self[.pinFile].map(PINSource.file) ?? self[.pinCommand].map(PINSource.command) ?? .automatic
    }

    /// The passphrase of a key file that is read.
    var filePassphrase: PINSource {
        (self[.filePassphraseFile] ?? self[.passphraseFile]).map(PINSource.file) ?? .prompt
    }

    /// The options, and the PIN for logging in.
    ///
    /// A run of the program is one use, so a PIN that was supplied for it also answers a demand for presence.
    func access() throws -> (options: Keychain.Options, pin: PINSource) {
        let pin = try pinSource().remembering()
        var options = Keychain.Options()
        options.reconnectTimeout = .seconds(2)
        options.managementKey = self[.soPINFile].map(PINSource.file) ?? .automatic
        options.passphrase = self[.passphraseFile].map(PINSource.file) ?? .automatic
        options.presencePrompt = Self.presencePrompt(answeredBy: pin)
        return (options, pin)
    }

    static func presencePrompt(answeredBy pin: PINSource) -> @Sendable (PresenceRequest) throws -> Secret? {
        { request in
            if request.needsTouch { Report.note("touch the token") }
            guard request.needsPIN else { return nil }
            return try pin.secret(for: .presencePIN(tokenLabel: request.tokenLabel))
        }
    }

    /// The keychain, confined to the access group. Listings see every group unless one is named.
    func openKeychain(forListing: Bool = false) throws -> Keychain {
        let (options, pin) = try access()
        let keychain = try Keychain.open(home: self[.home], pin: pin, options: options)
        return try forListing && !has(.group) ? keychain : keychain.confined(to: [accessGroup])
    }

    /// The current key of a name, one version of it, or the key that a URI names.
    func privateKey(_ name: String) throws -> PrivateKey {
        guard !TokenURI.isURI(name) else {
            let (options, pin) = try access()
            return try PrivateKey(uri: namingModule(in: name), pin: pin, home: self[.home], options: options)
        }
        guard let key = try openKeychain().first(.privateKeys.named(name)) else {
            throw KeychainError.noKey(named: name)
        }
        return key
    }

    /// Every version that `name` covers, newest first.
    func versions(of name: String, in keychain: Keychain? = nil) throws -> [PrivateKey] {
        guard keychain != nil || !TokenURI.isURI(name) else { return [try privateKey(name)] }
        let keys = try (keychain ?? openKeychain()).all(.privateKeys.named(name).includingRetired())
        guard !keys.isEmpty else { throw KeychainError.noKey(named: name) }
        return keys.reversed()
    }

    /// What `--public-key` or `--key` names, newest first.
    func publicKeys(everyVersion: Bool) throws -> [PublicKey] {
        if let path = self[.publicKey] {
            return [try Input.parse(path) { try PublicKey(importing: $0, passphrase: filePassphrase) }]
        }
        let name = try required(.key)
        return try (everyVersion ? versions(of: name) : [privateKey(name)]).map(\.publicKey)
    }

    func algorithm() throws -> KeyAlgorithm? {
        try self[.algorithm].map { name in
            guard let algorithm = KeyAlgorithm(name: name) else {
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

    func confirm(_ question: String) throws {
        guard !has(.yes) else { return }
        guard let terminal = Terminal() else {
            throw usageError("this cannot be undone, and there is no terminal to ask on; add --yes")
        }
        guard try terminal.confirm(question) else {
            throw KeychainError(.promptCancelled, "nothing was changed", nextStep: "answer y to go ahead")
        }
    }
}

extension KeychainError {
    static func noKey(named name: String) -> KeychainError {
        KeychainError(
            .itemNotFound, "there is no key named \(name.quoted)", nextStep: "run `keyhold key list` to see the keys")
    }
}
