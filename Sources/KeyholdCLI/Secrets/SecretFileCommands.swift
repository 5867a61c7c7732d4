import FoundationEssentials
import KeyholdDaemon
import KeyholdFormats

extension Option {
    fileprivate static let fallbackService: Option = Option(
        "service", "SERVICE", help: "The service of the secrets that the file gives no service or URL")
    fileprivate static let onlyService: Option = Option("service", "SERVICE", help: "Only the secrets of this service")
    fileprivate static let replace: Option = Option("replace", help: "Replace secrets that exist with another value")
    fileprivate static let keepBoth: Option = Option(
        "keep-both", help: "Add a number to a name that another row or another value has taken")
    fileprivate static let rehearse: Option = Option("dry-run", help: "List what would be stored, and store nothing")
    fileprivate static let partialImport: Option = Option(
        "partial", help: "Leave out what cannot be read of a pass directory or a keyring, and name it")
    fileprivate static let keyring: Option = Option(
        "keyring", help: "In place of a file, take everything from the running keyring, into the group secret-service")
    fileprivate static let partialExport: Option = Option(
        "partial", help: "Leave out the secrets that cannot be written, and name them")
    fileprivate static let secretsFormat: Option = Option(
        "format", "FORMAT", choices: SecretExport.Format.allCases.map(\.rawValue), help: "The format (default: json)")
}

extension Command {
    static let secretImport: Command = Command(
        name: "secret import",
        summary: "Store the secrets of a .env, JSON or CSV file, a pass directory or a keyring, all or none",
        operands: ["[FILE]"], options: [.keyring, .fallbackService, .replace, .keepBoth, .partialImport, .rehearse],
        example: "keyhold secret import .env --service shop"
    ) { invocation in
        let isDryRun = invocation.has(.rehearse)
        let (file, keychain) =
            try invocation.has(.keyring)
            ? invocation.keyringSecrets() : (invocation.secretsFile(), KeychainAccess(invocation).open())
        let steps = try SecretImport(
            replaces: invocation.has(.replace), keepsBoth: invocation.has(.keepBoth), isDryRun: isDryRun
        ).run(file, in: keychain)
        let keptCount = steps.count { $0.action == .keep }
        let rows: [JSON] = steps.map {
            [
                "action": JSON($0.action.rawValue), "name": JSON($0.record.name), "service": JSON($0.record.service),
                "url": JSON($0.record.url), "from": JSON($0.place),
            ]
        }
        if !invocation.report.isJSON {
            if isDryRun {
                try invocation.report.list(rows, columns: ["action", "name", "service", "url", "from"], ifEmpty: "")
            } else {
                for note in steps.compactMap(\.note) { Report.note(note) }
            }
            let cells = file.entries.flatMap { $0.records.dropFirst().filter { $0.url == nil } }
            if let first = cells.first {
                Report.note("notes, TOTP seeds and other columns make \(counted(cells.count)), such as \(first)")
            }
            for omission in file.omissions { Report.note("left out \(omission)") }
        }
        try invocation.report.done(
            "\(isDryRun ? "nothing was stored; this would import" : "imported") \(counted(steps.count))"
                + (keptCount > 0 ? ", of which \(keptCount) \(keptCount == 1 ? "was" : "were") there already" : ""),
            [
                "service": JSON(invocation[.service] ?? ""), "imported": JSON(isDryRun ? [] : steps.map(\.record.name)),
                "secrets": .list(rows), "omitted": JSON(file.omissions),
            ])
    }

    static let secretExport: Command = Command(
        name: "secret export", summary: "Write the secrets, unencrypted, as a file that imports again",
        options: [.onlyService, .secretsFormat, .partialExport, .output],
        example: "keyhold secret export -o secrets.json"
    ) { invocation in
        let destination = try Destination(invocation[.output], for: invocation)
        let visible = try KeychainAccess(invocation).open(forListing: true)
        let (group, service) = (invocation[.group] ?? Keychain.defaultAccessGroup, invocation[.service])
        let export = try SecretExport(
            of: visible.confined(to: [group]), service: service,
            as: invocation[.secretsFormat].flatMap(SecretExport.Format.init) ?? .json,
            isPartial: invocation.has(.partialExport))
        let generic = service.map(Query.genericPasswords.service) ?? .genericPasswords
        let groups =
            try visible.attributes(of: generic.isSynchronizable(nil)).compactMap(\.accessGroup)
            + (service == nil ? visible.attributes(of: .internetPasswords.isSynchronizable(nil)) : []).compactMap(
                \.accessGroup)
        let omissions =
            try export.omissions
            + export.recordsLosingAttributes().map { "the label, protection or other attributes of \($0)" }
            + Set(groups).subtracting([group]).sorted().map { "the access group \($0.quoted), which --group exports" }
        guard !invocation.report.isJSON else {
            return try destination.deliver(
                export.contents(), isSecret: true,
                about: [("exported", .number(export.records.count)), ("omitted", JSON(omissions))])
        }
        try destination.deliver(value: export.contents())
        for omission in omissions { Report.note("left out \(omission)") }
        Report.note("exported \(counted(export.records.count)), unencrypted")
    }

    private static func counted(_ count: Int) -> String { "\(count) secret\(count == 1 ? "" : "s")" }
}

extension Invocation {
    fileprivate func keyringSecrets() throws -> (SecretsFile, Keychain) {
        try refuseTogether(.keyring, .fallbackService)
        guard operands.isEmpty else { throw usageError("--keyring takes no FILE") }
        let keyring = try RunningKeyring(at: BusAddress.ofSession(), isPartial: has(.partialImport))
        guard try DaemonChoice(self).running()?.status().process != Int(keyring.owner.process) else {
            throw KeychainError(
                .invalidInput, "the keyring that is running is this keychain's own daemon, so nothing was imported",
                nextStep: "run `keyhold lock --stop`, start the old keyring, and import again")
        }
        let group = self[.group] ?? SecretService.accessGroup
        let keychain = try KeychainAccess(self).open(forListing: true).confined(to: [group])
        if !report.isJSON {
            Report.note(
                "read \(keyring.owner.summary); its collections become the one group \(group.quoted), and its dates are not kept"
            )
        }
        return (try keyring.secretsFile(for: keychain), keychain)
    }

    fileprivate func secretsFile() throws -> SecretsFile {
        let service = self[.service] ?? ""
        if let path = operand(0), FileSystem.status(of: path)?.isDirectory == true {
            return try PassStore.read(path, service: service, isPartial: has(.partialImport))
        }
        return try Input.parse(operand(0), limit: SecretsFile.sizeLimit) { try SecretsFile($0, service: service) }
    }
}

extension SecretImport.Step {
    /// What a person would not expect from the file alone.
    fileprivate var note: String? {
        switch action {
        case .replace: "replaced the secret \(record)"
        case .update: "changed the attributes of the secret \(record), whose value is the same"
        case .add where isNumbered: "stored \(place) as \(record)"
        case .add, .keep: nil
        }
    }
}
