import FoundationEssentials
import Keyhold

extension Option {
    fileprivate static let keyFormat: Option = Option(
        "format", "FORMAT", choices: KeyFormat.all.map(\.description), help: "The format, by default pem")
    fileprivate static let publicKeyFormat: Option = Option(
        "format", "FORMAT", choices: keyFormat.choices.filter { !$0.hasPrefix("sec1") }, help: keyFormat.help)
    fileprivate static let encrypt: Option = Option(
        "encrypt", help: "Encrypt the file under a passphrase, as giving its passphrase file also does")
    fileprivate static let toToken: Option = Option(
        "to-token", help: "Put the key on the token, from where it cannot be exported")
    fileprivate static let rawType: Option = Option(
        "raw", "TYPE", choices: ["ed25519", "x25519"], help: "The file is the bare 32 bytes of such a key")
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
        try destination.deliver(KeyResolver(invocation).key(invocation.operands[0]).publicKey.export(as: format))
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
                "firmware": JSON(attestation.firmware), "pinPolicy": JSON(attestation.pinPolicy),
                "touchPolicy": JSON(attestation.touchPolicy), "certificates": JSON(chain),
            ])
    }

    static let keyExport: Command = Command(
        name: "key export", summary: "Print an exportable private key", operands: ["NAME"],
        options: [.keyFormat, .output, .encrypt, .filePassphraseFile],
        example: "keyhold key export staging --encrypt -o staging.pem"
    ) { invocation in
        let (format, destination) = try invocation.keyDestination()
        let key = try KeyResolver(invocation).key(invocation.operands[0])
        let passphrase = key.location == .store ? try invocation.exportPassphrase() : nil
        try destination.deliver(key.export(as: format, passphrase: passphrase), isSecret: true)
    }

    static let keyImport: Command = Command(
        name: "key import", summary: "Put a private key file in the store or on the token, with any certificates in it",
        operands: ["NAME", "[FILE]"],
        options: [
            .tag, .label, .presence, .accessible, .filePassphraseFile, .rawType, .toToken, .usage, .touch, .slot,
        ],
        example: "keyhold key import staging staging.p12"
    ) { invocation in
        if !invocation.has(.toToken), let option = [Option.usage, .touch, .slot].first(where: invocation.has) {
            throw invocation.usageError("--\(option.name) needs --to-token")
        }
        var (key, certificates) = try Input.parse(invocation.operand(1)) { data -> (PrivateKey, [X509Certificate]) in
            if let type = invocation[.rawType].flatMap(KeyType.init) {
                return (try PrivateKey(rawRepresentation: data, family: type.family), [])
            }
            let file = try KeyFile(data, for: .privateKey, passphrase: invocation.filePassphrase)
            return (try PrivateKey(file.onlyPrivateKey()), file.certificates.map(X509Certificate.init))
        }
        key.name = invocation.operands[0]
        key.label = invocation[.label]
        key.tag = Data((invocation[.tag] ?? "").utf8)
        key.accessControl = invocation.accessControl ?? AccessControl()
        let keychain = try KeychainAccess(invocation).open()
        let stored =
            try invocation.has(.toToken)
            ? keychain.importToToken(key, named: invocation.operands[0], options: invocation.keyOptions())
            : keychain.add(key)
        let added = try keychain.addMissing(certificates).count
        let remark = added == 0 ? "" : ", with \(added) certificate\(added == 1 ? "" : "s")"
        try invocation.report.done(
            "imported the \(key.type) key \(invocation.operands[0].quoted) \(invocation.has(.toToken) ? "to the token" : "into the store")\(remark)",
            JSON(stored))
    }
}

extension Invocation {
    /// `nil` for a file in the clear.
    fileprivate func exportPassphrase() throws -> Secret? {
        // Someone who gives a passphrase that the keychain has no use for expects it on the file. The keychain's own is
        // never put there, since whoever gets the file is told its passphrase.
        let isSpare = try has(.passphraseFile) && !Settings(in: Home(self[.home])).usesPassphrase
        let path = self[.filePassphraseFile] ?? (isSpare ? self[.passphraseFile] : nil)
        guard path != nil || has(.encrypt) else { return nil }
        let request = SecretRequest(
            noun: "passphrase", question: "Passphrase for the file", alternatives: "--file-passphrase-file", isNew: true
        )
        return try (path.map(PINSource.file) ?? .prompt).secret(for: request)
    }

    fileprivate func keyDestination() throws -> (KeyFormat, Destination) {
        let format = KeyFormat.all.first { $0.description == self[.keyFormat] } ?? .pem
        let destination = try Destination(self[.output], for: self)
        if !format.isText { try destination.requireFitForBinary() }
        return (format, destination)
    }
}
