import FoundationEssentials
import Glibc
import KeyholdFormats

extension Option {
    fileprivate static let socket: Option = Option(
        "socket", "PATH", help: "Where to listen; clients take it in SSH_AUTH_SOCK")
    fileprivate static let namespace: Option = Option(
        "namespace", "N", letter: "n", help: "What the signature is for, such as file; verifying needs the same")
    fileprivate static let principal: Option = Option(
        "principal", "NAME", help: "A user or host name, or several with commas between"
    ).repeating
    fileprivate static let host: Option = Option("host", help: "Certify a host's key, not a user's")
    fileprivate static let identity: Option = Option(
        "identity", "ID", help: "The key ID that servers log (default: the first principal)")
    fileprivate static let serial: Option = Option("serial", "N", help: "The serial number (default: random)")
    fileprivate static let forceCommand: Option = Option(
        "force-command", "COMMAND", help: "The only command that the user can run")
    fileprivate static let sourceAddress: Option = Option(
        "source-address", "CIDR", help: "Where the user may come from"
    ).repeating
    fileprivate static let permit: Option = Option(
        "permit", "WHAT", choices: SSHCertificateOptions.Permission.all.map { $0.description.lowercased() } + ["none"],
        help: "Allow only this, not all"
    ).repeating
}

/// Set once, before the signal handler that reads it is installed.
nonisolated(unsafe) private var agentStopDescriptor: Int32 = -1

extension Command {
    static let sshAgent: Command = Command(
        name: "ssh agent", summary: "Serve some keys to SSH and git, in the foreground until a signal ends it",
        operands: ["NAME..."], options: [.socket], needs: [[.socket]],
        example: "keyhold ssh agent --socket \"$XDG_RUNTIME_DIR/keyhold.sock\" login"
    ) { invocation in
        let path = try invocation.required(.socket)
        let source = try ServedKeys(invocation)
        let keys = try source.atStart()
        let agent = try Signals.heldOff {
            let agent = try SSHAgent(socketPath: path) { source.current() }
            agentStopDescriptor = agent.stopDescriptor
            for number in [SIGINT, SIGTERM, SIGHUP] {
                let previous = signal(number) { _ in
                    var byte: UInt8 = 0
                    _ = write(agentStopDescriptor, &byte, 1)
                }
                // As under nohup.
                if number == SIGHUP, unsafeBitCast(previous, to: Int.self) == unsafeBitCast(SIG_IGN, to: Int.self) {
                    signal(number, previous)
                }
            }
            return agent
        }
        source.onFailure { [weak agent] in agent?.stop() }
        // A log that nobody reads any more must not end the service.
        signal(SIGPIPE, SIG_IGN)
        let served: [JSON] = try keys.map {
            ["name": JSON($0.name), "fingerprint": JSON(try $0.publicKey.sshFingerprint)]
        }
        try invocation.report.done(
            "listening; set SSH_AUTH_SOCK to \(FileSystem.absolute(path).quoted)",
            ["socket": JSON(FileSystem.absolute(path)), "keys": .list(served)])
        try agent.run()
        if let failure = source.failure { throw failure }
    }

    static let sshSign: Command = Command(
        name: "ssh sign", summary: "Sign a file, or several, as `ssh-keygen -Y sign` does", operands: ["[FILE...]"],
        options: [.key, .namespace, .output, .beside], needs: [[.key], [.namespace]],
        example: "keyhold ssh sign --key release --namespace file app.tar -o app.tar.sig"
    ) { invocation in
        let batch = try SigningBatch(invocation, of: .ssh, suffix: ".sig")
        let key = try KeyResolver(invocation).key(invocation.required(.key))
        let signatures = try batch.signatures {
            Data(try key.sshSignature(namespace: invocation.required(.namespace), reading: $0.forEachChunk).utf8)
        }
        // One signature is also reported as any command's data is.
        let printed = batch.onlyDestination.flatMap { $0.path == nil ? signatures[0] : nil }
        try batch.deliver(
            signatures,
            about: [
                ("output", JSON(batch.onlyDestination?.path)),
                ("value", JSON(printed.map { String(decoding: $0, as: UTF8.self) })),
                ("base64", JSON(printed?.base64EncodedString())), ("fingerprint", JSON(key.publicKey.sshFingerprint)),
            ])
    }

    static let sshCertify: Command = Command(
        name: "ssh certify",
        summary: "Issue an OpenSSH certificate, by default a user's for a day or a host's for a year",
        operands: ["[PUBLIC-KEY-FILE]"],
        options: [
            .key, .principal, .host, .validFor, .identity, .serial, .permit, .forceCommand, .sourceAddress, .output,
        ],
        needs: [[.key], [.principal]],
        example: "keyhold ssh certify --key ssh-ca --principal ada --valid-for 8h id.pub -o id-cert.pub"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation, sparing: [invocation.operand(0)])
        let options = try invocation.sshCertificateOptions()
        let subject = try Input.parse(invocation.operand(0)) {
            try SSHSubject(fidoKeyIn: $0) ?? SSHSubject(PublicKey(importing: $0, passphrase: invocation.filePassphrase))
        }
        let certificate = try KeyResolver(invocation).key(invocation.required(.key)).issueSSHCertificate(
            subject: subject, options: options)
        let (kind, end) = (options.isHost ? "host" : "user", JSON(certificate.notValidAfter))
        try destination.deliver(
            certificate.text,
            about: [
                ("type", JSON(kind)), ("principals", JSON(options.principals)),
                ("serial", .numeral("\(certificate.serial)")), ("notAfter", end),
            ])
        guard !invocation.has(.json) else { return }
        Report.note(
            "certified the \(kind) \(options.principals.map(\.quoted).joined(separator: ", ")) until \(end.display), with the serial \(certificate.serial)"
        )
    }
}

extension Invocation {
    fileprivate func sshCertificateOptions() throws -> SSHCertificateOptions {
        func list(_ option: Option) -> [String] {
            all(option).flatMap { $0.split(separator: ",", omittingEmptySubsequences: false).map(\.trimmed) }
        }
        var options = SSHCertificateOptions(
            principals: list(.principal), isHost: has(.host), lifetime: try duration(.validFor),
            identity: self[.identity])
        options.serial = try number(.serial, in: 0...UInt64.max)
        options.forcedCommand = self[.forceCommand]
        options.sourceAddresses = list(.sourceAddress)
        if has(.permit) {
            options.permissions = Set(
                SSHCertificateOptions.Permission.all.filter { all(.permit).contains($0.description.lowercased()) })
        }
        try options.validate()
        return options
    }
}
