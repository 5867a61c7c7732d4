import FoundationEssentials
import KeyholdDaemon
import KeyholdFormats

extension Option {
    fileprivate static let sshCertificate: Option = Option(
        "certificate", "FILE", help: "An OpenSSH certificate to offer with the key; it replaces the one that it renews"
    ).repeating
}

extension Command {
    static let sshAdd: Command = Command(
        name: "ssh add", summary: "Have the daemon's SSH agent serve a key, or with NAME@N one version of it",
        operands: ["NAME"], options: [.sshCertificate], example: "keyhold ssh add login --certificate login-cert.pub"
    ) { invocation in
        let (file, name) = (try invocation.sshChoicesFile(), invocation.operands[0])
        guard !TokenAdministration.isURI(name) else {
            throw KeychainError(
                .unsupported, "the daemon serves only the keychain's keys",
                nextStep: "give the key a name with `keyhold key adopt`, and add that")
        }
        let paths = invocation.all(.sshCertificate)
        let certificates = try paths.map { try Input.parse($0) { try SSHCertificateBlob(file: Bytes(copying: $0)) } }
        let resolver = try invocation.resolverOfDaemonsHome(for: "choosing keys for SSH")
        let key = try resolver.key(name)
        try key.requireFitForDaemonsAgent()
        for (path, certificate) in zip(paths, certificates) {
            try certificate.requireUsable(with: key, in: resolver.keychain(), path: path)
        }
        let choice = SSHChoice(key, followsRotation: !name.utf8.contains(UInt8(ascii: "@")))
        let choices = try file.change { choices in
            choices.add(choice, of: key, certificates: certificates)
            return choices
        }
        let count = choices.certificates(for: key).count
        try invocation.report.done(
            "the daemon's SSH agent serves \(choice.spelling.quoted)"
                + (count == 0 ? "" : ", with \(count) certificate\(count == 1 ? "" : "s")")
                + #"; `eval "$(keyhold env --ssh)"` sets SSH_AUTH_SOCK"#,
            JSON(choice, namesake: key, among: choices))
    }

    static let sshList: Command = Command(
        name: "ssh list", summary: "List the keys that are chosen for the daemon's SSH agent",
        example: "keyhold ssh list"
    ) { invocation in
        let choices = try invocation.sshChoicesFile().read()
        let shown = choices.filter { invocation[.group] ?? $0.accessGroup == $0.accessGroup }
        var rows: [JSON] = []
        if !shown.isEmpty {
            let keychain = try KeychainAccess(invocation).open(forListing: true)
            rows = try shown.map { try JSON($0, namesake: $0.namesake(in: keychain), among: choices) }
        }
        try invocation.report.list(
            rows, columns: ["key", "group", "principals", "problem", "fingerprint"],
            ifEmpty: "no key is chosen; `keyhold ssh add NAME` chooses one")
    }

    static let sshRemove: Command = Command(
        name: "ssh remove", summary: "Have the daemon's SSH agent stop serving a key, which stays in the keychain",
        operands: ["NAME"], example: "keyhold ssh remove login"
    ) { invocation in
        let (name, group) = (invocation.operands[0], invocation[.group] ?? Keychain.defaultAccessGroup)
        func isNamed(_ choice: SSHChoice) -> Bool {
            choice.hasName(name, in: group) || (choice.spelling == name && choice.hasName(choice.name, in: group))
        }
        let removed = try invocation.sshChoicesFile().change { choices in
            let removed = choices.filter(isNamed).map(\.spelling)
            guard !removed.isEmpty else {
                throw KeychainError(
                    .itemNotFound, "\(name.quoted) is not chosen for SSH",
                    nextStep: "give the name and the --group that `keyhold ssh list` shows")
            }
            choices.removeAll(where: isNamed)
            return removed
        }
        try invocation.report.done(
            "\(removed.map(\.quoted).joined(separator: " and ")) \(removed.count == 1 ? "is" : "are") no longer chosen for SSH",
            ["removed": JSON(removed), "group": JSON(group)])
    }
}

extension Invocation {
    fileprivate func sshChoicesFile() throws -> SSHChoicesFile {
        SSHChoicesFile(in: try daemonsHome(for: "choosing keys for SSH"))
    }
}

extension PrivateKey {
    fileprivate func requireFitForDaemonsAgent() throws {
        try requireFitForSSHAgent()
        guard attributes.accessControl.constraints.contains(.applicationPassword) else { return }
        throw KeychainError(
            .unsupported, "\(self) needs an application password, which no SSH client can give",
            nextStep: "choose another key")
    }
}

extension SSHCertificateBlob {
    fileprivate func requireUsable(with chosen: PrivateKey, in keychain: Keychain, path: String) throws {
        let renewal = "have a certificate issued for the key that `keyhold key public --format ssh` prints"
        guard !hasExpired else {
            throw KeychainError(
                .invalidInput, "\(path.quoted) expired at \(JSON(notValidAfter).display)", nextStep: renewal)
        }
        guard key != chosen.publicKey else { return }
        guard let other = try keychain.first(.privateKeys.publicKey(key).includingRetired()), let name = other.name,
            let version = other.attributes.version
        else { throw KeychainError(.invalidInput, "\(path.quoted) certifies another key", nextStep: renewal) }
        let spelling = other.attributes.isRetired ? "\(name)@\(version)" : name
        throw KeychainError(
            .invalidInput, "\(path.quoted) certifies \(spelling.quoted)", nextStep: "add it to that name, or \(renewal)"
        )
    }
}

extension [SSHChoice] {
    /// A key that is chosen again keeps its place, since servers allow only a few tries, and its other certificates.
    fileprivate mutating func add(_ choice: SSHChoice, of key: PrivateKey, certificates: [SSHCertificateBlob]) {
        let place =
            firstIndex { $0.hasName(choice.name, in: choice.accessGroup) && $0.version == choice.version } ?? count
        if place == count { append(choice) } else if !self[place].covers(key) { self[place] = choice }
        for index in indices {
            self[index].certificates.removeAll { $0.hasExpired || certificates.contains(where: $0.servesSamePurpose) }
        }
        self[place].certificates += certificates
    }
}

extension JSON {
    fileprivate init(_ choice: SSHChoice, namesake: PrivateKey?, among choices: [SSHChoice]) throws {
        let key = namesake.flatMap { choice.covers($0) ? $0 : nil }
        let certificates = key.map(choices.certificates) ?? []
        let offered = certificates.filter { !$0.hasExpired }
        let problem: String? =
            if key == nil {
                namesake == nil ? "deleted" : "another-key"
            } else if !offered.isEmpty {
                nil
            } else if !certificates.isEmpty {
                "certificate-expired"
            } else {
                choice.certificates.isEmpty ? nil : "certificate-for-older-version"
            }
        self = [
            "key": JSON(choice.spelling), "group": JSON(choice.accessGroup), "served": .bool(key != nil),
            "fingerprint": JSON(try key?.publicKey.sshFingerprint),
            "principals": JSON(Set(offered.flatMap(\.principals)).sorted()),
            "certificates": .list(
                offered.map {
                    [
                        "identity": JSON($0.identity), "principals": JSON($0.principals),
                        "notAfter": JSON($0.notValidAfter),
                    ]
                }),
            "problem": JSON(problem),
        ]
    }
}
