import FoundationEssentials
import Keyhold
import KeyholdFormats

extension Option {
    fileprivate static let keyFormat: Option = Option(
        "format", "FORMAT", choices: KeyFormat.all.map(\.description) + ["pkcs12"], help: "The format, by default pem")
    fileprivate static let publicKeyFormat: Option = Option(
        "format", "FORMAT", choices: keyFormat.choices.filter { !$0.hasPrefix("sec1") && $0 != "pkcs12" },
        help: keyFormat.help)
    fileprivate static let encrypt: Option = Option(
        "encrypt", help: "Encrypt the file under a passphrase, as giving its passphrase file also does")
    fileprivate static let toToken: Option = Option(
        "to-token", help: "Put the key on the token, from where it cannot be exported")
    fileprivate static let rawType: Option = Option(
        "raw", "TYPE", choices: ["ed25519", "x25519"], help: "The file is the bare 32 bytes of such a key")
    fileprivate static let entry: Option = Option(
        "entry", "N", help: "Take the file's Nth private key with its certificates, and leave whatever else it holds")
    fileprivate static let root: Option = Option(
        "root", "FILE", help: "Check the chain against the maker's root and intermediate certificates in this file")
}

extension Command {
    static let keyPublic: Command = Command(
        name: "key public", summary: "Print a key's public half", operands: ["NAME"],
        options: [.publicKeyFormat, .output],
        example: "keyhold key public release -o release.pem"
    ) { invocation in
        let (format, destination) = try invocation.keyDestination()
        let (resolver, name) = (try KeyResolver(invocation), invocation.operands[0])
        let key = try resolver.key(name)
        // A recipient is only ever encrypted to, so one whose key cannot decrypt is refused.
        let publicKey = try format == .age ? resolver.ageRecipient(of: key, named: name).publicKey : key.publicKey
        try destination.deliver(publicKey.export(as: format))
    }

    static let keyAttest: Command = Command(
        name: "key attest", summary: "Print the certificates that show that a YubiKey made a key", operands: ["NAME"],
        options: [.root, .output], example: "keyhold key attest release --root yubico-ca.pem -o release-chain.pem"
    ) { invocation in
        let authorities = try invocation[.root].map { path in try Input.parse(path) { try X509Certificate.all(in: $0) }
        }
        let destination = try Destination(invocation[.output], for: invocation)
        let attestation = try KeyResolver(invocation).key(invocation.operands[0]).attestation()
        if let authorities { try attestation.verify(against: authorities) }
        let chain = attestation.certificates.map(\.pemRepresentation)
        if invocation.has(.output) || !invocation.has(.json) { try destination.write(Bytes(chain.joined().utf8)) }
        let device = "the YubiKey\(attestation.serialNumber.map { " \($0)" } ?? "")"
        try invocation.report.done(
            "\(device) \(authorities == nil ? "says, unchecked without --root, that it made" : "made") the key; "
                + "its PIN policy is \(attestation.pinPolicy), and its touch policy \(attestation.touchPolicy)",
            [
                "verified": .bool(authorities != nil), "serial": JSON(attestation.serialNumber),
                "firmware": JSON(attestation.firmware), "pinPolicy": JSON(attestation.pinPolicy.description),
                "touchPolicy": JSON(attestation.touchPolicy.description), "certificates": JSON(chain),
            ])
    }

    static let keyExport: Command = Command(
        name: "key export", summary: "Print an exportable private key, as pkcs12 with its certificates",
        operands: ["NAME"],
        options: [.keyFormat, .output, .encrypt, .filePassphraseFile],
        example: "keyhold key export staging --encrypt -o staging.pem"
    ) { invocation in
        let (format, destination) = try invocation.keyDestination()
        let resolver = try KeyResolver(invocation)
        let key = try resolver.key(invocation.operands[0])
        if invocation[.keyFormat] == "pkcs12", key.location == .store {
            return try destination.deliver(invocation.archive(of: key, in: resolver.keychain()), isSecret: true)
        }
        let source = key.location == .store ? try invocation.exportPassphrase() : nil
        if source != nil { try format.requireEncryptable() }
        try destination.deliver(
            key.export(as: format, passphrase: source?.secret(for: .newFilePassphrase)), isSecret: true)
        guard format == .age, let name = key.name, name == invocation.operands[0], !invocation.has(.json),
            try resolver.keys(name, everyVersion: true).count > 1
        else { return }
        Report.note("this is the current version alone; files from before a rotation need NAME@VERSION exported too")
    }

    static let keyImport: Command = Command(
        name: "key import", summary: "Put a private key file in the store or on the token, with any certificates in it",
        operands: ["NAME", "[FILE]"],
        options: [
            .tag, .label, .presence, .accessible, .filePassphraseFile, .rawType, .entry, .toToken, .usage, .touch,
            .slot,
        ],
        example: "keyhold key import staging staging.p12"
    ) { invocation in
        if !invocation.has(.toToken), let option = [Option.usage, .touch, .slot].first(where: invocation.has) {
            throw invocation.usageError("--\(option.name) needs --to-token")
        }
        try invocation.refuseTogether(.rawType, .entry)
        var (key, certificates, remainder) = try Input.parse(invocation.operand(1), invocation.chosenKey)
        key.name = invocation.operands[0]
        key.label = invocation[.label]
        key.tag = Data((invocation[.tag] ?? "").utf8)
        key.accessControl = invocation.accessControl ?? AccessControl()
        let keychain = try KeychainAccess(invocation).open()
        let (stored, added) =
            try invocation.has(.toToken)
            ? invocation.putOnToken(key, with: certificates, in: keychain)
            : keychain.restartableTransaction { (try $0.add(key), try $0.addMissing(certificates).count) }
        let remark =
            (added == 0 ? "" : ", with \(added) certificate\(added == 1 ? "" : "s")")
            + (remainder.map { "; the file also holds \($0)" } ?? "")
        try invocation.report.done(
            "imported the \(key.type) key \(invocation.operands[0].quoted) \(invocation.has(.toToken) ? "to the token" : "into the store")\(remark)",
            JSON(stored))
    }
}

extension SecretRequest {
    fileprivate static let newFilePassphrase: SecretRequest = SecretRequest(
        noun: "passphrase", question: "Passphrase for the file", alternatives: "--file-passphrase-file", isNew: true)
}

extension Invocation {
    /// What `key import` takes from a file, and in words what it leaves.
    fileprivate func chosenKey(in data: Secret) throws -> (PrivateKey, [X509Certificate], remainder: String?) {
        if let type = self[.rawType].flatMap(KeyType.init) {
            return (try PrivateKey(rawRepresentation: data, family: type.family), [], nil)
        }
        let file = try KeyFile(data, for: .privateKey, passphrase: filePassphrase)
        let keys = try file.readablePrivateKeys()
        let position = try (number(.entry, in: 1...keys.count) ?? 1) - 1
        let remainder = file.remainder(after: [keys[position]])
        guard remainder == nil || has(.entry) else {
            let choices = keys.enumerated().map { offset, key in
                let name = file.names[key] ?? ""
                return "--entry \(offset + 1) for the \(key.type) key\(name.isEmpty ? "" : " \(name.quoted)")"
            }
            let count = keys.count == 1 ? "a private key" : "\(keys.count) different private keys"
            throw KeychainError(
                .invalidInput,
                "the input holds \(count)\(file.remainder(after: keys).map { " and \($0)" } ?? ""), so nothing was stored",
                nextStep:
                    "import one key at a time, and keep the file for the rest: add \(choices.joined(separator: ", or "))"
            )
        }
        let certificates = try keys.count == 1 ? file.certificates : file.certificatesOfEachKey()[position]
        return (try PrivateKey(keys[position]), certificates.map(X509Certificate.init), remainder)
    }

    /// The token cannot join the store's transaction, so the certificates are checked before it is touched.
    fileprivate func putOnToken(_ key: PrivateKey, with certificates: [X509Certificate], in keychain: Keychain) throws
        -> (PrivateKey, Int)
    {
        let missing = try certificates.missing { try keychain.all($0) }
        let stored = try keychain.importToToken(key, named: operands[0], options: keyOptions())
        do {
            return (stored, missing.isEmpty ? 0 : try keychain.transaction { try $0.addMissing(missing).count })
        } catch let error as KeychainError {
            throw error.concerning("the key \(operands[0].quoted) is on the token now, but as for its certificates")
                .advising("then run `keyhold cert import --only-certificates FILE`")
        }
    }

    /// A key with its newest certificate and the issuers of that, as PKCS#12.
    fileprivate func archive(of key: PrivateKey, in keychain: Keychain) throws -> Secret {
        let identities = try keychain.all(
            .identities.privateKey(.privateKeys.includingRetired().publicKey(key.publicKey)))
        guard let newest = identities.reversed().map(\.certificate).max(by: { $0.notValidBefore < $1.notValidBefore })
        else {
            throw KeychainError(
                .itemNotFound, "PKCS#12 takes a certificate, and the keychain has none for \(operands[0].quoted)",
                nextStep:
                    "store one with `keyhold cert import`, from its issuer or from `keyhold cert self-sign`, or use another format"
            )
        }
        if identities.count > 1, !has(.json) {
            Report.note(
                "the key has \(identities.count) certificates; the file gets the newest, with serial number \(newest.contents.serialText)"
            )
        }
        return try Identity(certificate: newest, privateKey: key).exportPKCS12(
            issuers: keychain.issuers(of: newest),
            passphrase: (exportPassphrase() ?? .prompt).secret(for: .newFilePassphrase))
    }

    /// `nil` for a file in the clear.
    fileprivate func exportPassphrase() throws -> PINSource? {
        // Someone who gives a passphrase that the keychain has no use for expects it on the file. The keychain's own is
        // never put there, since whoever gets the file is told its passphrase.
        let isSpare = try has(.passphraseFile) && !Settings(in: Home(self[.home])).usesPassphrase
        let path = self[.filePassphraseFile] ?? (isSpare ? self[.passphraseFile] : nil)
        return path.map(PINSource.file) ?? (has(.encrypt) ? .prompt : nil)
    }

    fileprivate func keyDestination() throws -> (KeyFormat, Destination) {
        let format = KeyFormat.all.first { $0.description == self[.keyFormat] } ?? .pem
        let destination = try Destination(self[.output], for: self)
        if !format.isText || self[.keyFormat] == "pkcs12" { try destination.requireFitForBinary() }
        return (format, destination)
    }
}
