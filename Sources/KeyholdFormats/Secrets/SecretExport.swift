/// A keychain's secrets as a file that ``SecretsFile`` reads back.
package struct SecretExport {
    package enum Format: String, CaseIterable, Sendable {
        case json
        case csv
        case env
    }

    private let format: Format
    private let service: String?
    /// In the order of their places and names, so that the same secrets give the same file.
    package private(set) var records: [SecretRecord] = []
    /// The secrets that are left out, each with its reason.
    package private(set) var omissions: [String] = []

    /// - Parameters:
    ///   - keychain: One that sees a single access group, since the file names none.
    ///   - service: The only service to export, or `nil` for every password.
    ///   - isPartial: Whether a secret that cannot be written may be left out.
    package init(of keychain: Keychain, service: String?, as format: Format, isPartial: Bool) throws {
        (self.format, self.service) = (format, service)
        try add(service.map(Query.genericPasswords.service) ?? .genericPasswords, of: keychain, value: \.value)
        if service == nil { try add(.internetPasswords, of: keychain, value: \.value) }
        records = records.map { (key: $0.fields.passwordKey.encoded, record: $0) }
            .sorted { $0.key.lexicographicallyPrecedes($1.key) }.map(\.record)
        guard isPartial || omissions.isEmpty else {
            throw KeychainError(
                .notExportable, "nothing was exported, since this would be left out: \(omissions.listed)",
                nextStep: "add --partial to export the rest\(format == .env ? ", or use --format json" : "")")
        }
        guard records.isEmpty else { return }
        throw KeychainError(
            .itemNotFound, "there is no secret to export\(omissions.isEmpty ? "" : " but \(omissions.listed)")",
            nextStep: "run `keyhold secret list` to see the services and groups")
    }

    /// The secrets that have a label, a protection or another attribute for which the format has no room.
    package func recordsLosingAttributes() throws -> [SecretRecord] {
        try records.filter { record in
            guard format == .env else { return false }
            let others = try Set(ExportedSecret.members(of: record).keys)
            return record.fields.accessControl != AccessControl()
                || !others.isDisjoint(with: ["label", "comment", "attributes"])
        }
    }

    package func contents() throws -> Secret {
        var text = Bytes()
        defer { text.wipe() }
        switch format {
        case .env:
            for record in records {
                text += EnvironmentFile.line(name: record.name, value: record.value.revealString() ?? "")
            }
        case .csv:
            text += CSV.line(ExportedSecret.columns)
            for record in records {
                let members = try ExportedSecret.members(of: record)
                text += CSV.line(ExportedSecret.columns.map { members[$0] ?? "" })
            }
        case .json:
            let lines = try records.map(ExportedSecret.members).map { members in
                JSON.object(ExportedSecret.columns.compactMap { name in members[name].map { (name, JSON.text($0)) } })
                    .serialized
            }
            text += "{\"version\":1,\"secrets\":[\n\(lines.joined(separator: ",\n"))\n]}\n".utf8
        }
        guard text.count > SecretsFile.sizeLimit else { return Secret(text) }
        throw KeychainError(
            .invalidInput,
            "the file would be larger than the \(describeSize(SecretsFile.sizeLimit)) that an import takes",
            nextStep: "export one service at a time, or use `keyhold backup`")
    }

    /// Values are read by their protection. So none is opened that may not leave, and a person is not asked for each.
    private mutating func add<Item: PasswordItem>(_ query: Query<Item>, of keychain: Keychain, value: (Item) -> Secret)
        throws
    {
        let query = query.isSynchronizable(nil)
        var controls: Set<AccessControl> = []
        for attributes in try keychain.attributes(of: query) {
            if let obstacle = obstacle(in: attributes.accessControl) {
                omissions.append("\(SecretRecord(attributes)), \(obstacle)")
            } else {
                controls.insert(attributes.accessControl)
            }
        }
        for control in controls {
            for item in try keychain.all(query.narrowed { $0.accessControl = control }) {
                let record = SecretRecord(item.attributes, value: value(item))
                if let obstacle = obstacle(in: record) {
                    omissions.append("\(record), \(obstacle)")
                } else {
                    records.append(record)
                }
            }
        }
    }

    private func obstacle(in control: AccessControl) -> String? {
        if control.accessibility.isDeviceOnly { return "which is for this device only" }
        let passable = AccessControl.Constraints(ExportedSecret.constraints.map(\.value))
        return passable.isSuperset(of: control.constraints) ? nil : "which needs an application password or biometry"
    }

    private func obstacle(in record: SecretRecord) -> String? {
        guard format == .env else { return nil }
        if record.service != service ?? "" { return "since a .env file holds the one service that --service names" }
        if record.fields[flag: .synchronizable] { return "which a .env file cannot mark as synchronizable" }
        if !SecretsFile.isName(record.name) { return "whose name is not a variable's" }
        guard let text = record.value.revealString()?.utf8, !text.contains(0) else { return "whose value is not text" }
        // A shell has no escape for it, and other readers take a bare one for a line end.
        return text.contains(0x0D) ? "whose value has a carriage return" : nil
    }
}
