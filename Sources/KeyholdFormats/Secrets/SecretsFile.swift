import FoundationEssentials

/// The secrets in a `.env`, JSON or CSV file, which is told by its contents.
package struct SecretsFile: Sendable {
    typealias Variable = (name: String, value: Secret, line: Int)

    /// The secrets of one line or row. The names of the others start with that of the first.
    package struct Entry: Sendable {
        /// How messages refer to it.
        let place: String
        package var records: [SecretRecord]
    }

    package static let sizeLimit: Int = 128 << 20

    /// How the files start that people may take for an export, with the way on from each.
    private static let otherFormats: [(start: Bytes, name: String, nextStep: String)] = [
        ([0x03, 0xD9, 0xA2, 0x9A], "a KeePass database", "export it as CSV"),
        (
            [0x50, 0x4B, 0x03, 0x04], "a zip archive, such as a 1PUX export or a spreadsheet",
            "export or save it as CSV"
        ),
        (Bytes("<?xml".utf8), "XML", "export it as CSV"),
        (Bytes("```".utf8), "in a Markdown fence", "remove the lines of backticks"),
        (Bytes("//".utf8), "headed by a comment that starts with //", "remove that line"),
    ]

    /// In the file's order.
    package private(set) var entries: [Entry]
    /// What was left out, each with its reason.
    package let omissions: [String]

    /// - Parameter service: For the secrets that have neither a service nor a URL.
    init(entries: [Entry], service: String, omissions: [String] = []) {
        (self.entries, self.omissions) = (entries, omissions)
        for (index, entry) in entries.enumerated() {
            for (position, record) in entry.records.enumerated() where record.service == "" {
                self.entries[index].records[position].fields[text: .service] = service
            }
        }
    }

    /// Secrets that come from no file, each with the place that it was found in.
    package init(records: [(place: String, record: SecretRecord)], omissions: [String]) {
        (entries, self.omissions) = (records.map { Entry(place: $0.place, records: [$0.record]) }, omissions)
    }

    package init(_ file: Secret, service: String = "") throws {
        guard file.count <= Self.sizeLimit else {
            throw KeychainError(
                .invalidInput, "the file is larger than the limit of \(describeSize(Self.sizeLimit))",
                nextStep: "check that it is the right file")
        }
        var text = try SavedText.utf8(from: Bytes(copying: file))
        defer { text.wipe() }
        self.init(entries: try Self.entries(in: text), service: service)
        guard entries.isEmpty else { return }
        throw KeychainError(
            .invalidInput, "the input holds no variable or password", nextStep: "give a .env, JSON or CSV file")
    }

    /// A shell cannot use names with dots or hyphens, but most other programs can.
    package static func isName(_ text: String) -> Bool {
        text.first.map { $0.isLetter || $0 == "_" } == true
            && text.allSatisfy { $0.isLetter || $0.isNumber || "_.-".contains($0) }
    }

    private static func entries(in text: Bytes) throws -> [Entry] {
        if let other = otherFormats.first(where: { text.starts(with: $0.start) }) {
            throw KeychainError(.invalidInput, "the file is \(other.name), which is not read", nextStep: other.nextStep)
        }
        if JSONReader.recognizes(text) { return try entries(among: JSONReader.members(in: text)) }
        // A table may also be the value of a variable.
        if let separator = CSV.separator(in: text, isHeader: PasswordTable.isHeader),
            (try? EnvironmentFile.variables(in: text)) == nil
        {
            return try PasswordTable.entries(in: CSV.rows(in: text, separator: separator))
        }
        let first = text.prefix { $0 != 0x0A && $0 != 0x0D && $0 != UInt8(ascii: "#") }
        guard first.contains(UInt8(ascii: "=")) || !first.contains(where: ",;".utf8.contains) else {
            throw KeychainError(
                .invalidInput, "line 1: it is neither NAME=value nor the header of a table of passwords",
                nextStep: "start a CSV file with the names of its columns, such as name,url,username,password")
        }
        return try entries(of: EnvironmentFile.variables(in: text))
    }

    private static func entries(among members: [JSONReader.Member]) throws -> [Entry] {
        let document = JSON.object(members.map { ($0.name, $0.value) })
        guard document["items"].items == nil else {
            throw KeychainError(
                .invalidInput, "the JSON holds a list of items, as Bitwarden's does, and only its CSV is read",
                nextStep: "export the vault as CSV")
        }
        guard let secrets = document["secrets"].items else { return try entries(of: members.map(variable)) }
        guard members.count == 2, document["version"].serialized == "1" else {
            throw KeychainError(
                .invalidInput, "the list of secrets is not in version 1 of Keyhold's export",
                nextStep: "if a later Keyhold wrote it, upgrade this one")
        }
        return try secrets.enumerated().map { index, secret in
            let place = "secret \(index + 1)"
            do {
                guard case .object(let members) = secret, members.allSatisfy({ $0.value.string != nil }),
                    (secret.member("value") ?? secret.member("base64")) != nil
                else { throw ExportedSecret.failure("it is not an object of strings with a value") }
                let texts = Dictionary(members.map { ($0.name, $0.value.string ?? "") }) { first, _ in first }
                return Entry(place: place, records: [try ExportedSecret.record(from: texts)])
            } catch let error as KeychainError {
                throw error.concerning(place)
            }
        }
    }

    private static func entries(of variables: [Variable]) throws -> [Entry] {
        // By bytes, as the store tells names apart.
        var seen: [Bytes: Variable] = [:]
        return try variables.compactMap { name, value, line in
            guard let first = seen[Bytes(name.utf8)] else {
                seen[Bytes(name.utf8)] = (name, value, line)
                return Entry(place: "line \(line)", records: [SecretRecord(name: name, value: value)])
            }
            guard first.value != value else { return nil }
            throw KeychainError(
                .invalidInput, "line \(line): \(name.quoted) has another value on line \(first.line)",
                nextStep: "keep one of them")
        }
    }

    private static func variable(_ member: JSONReader.Member) throws -> Variable {
        switch member.value {
        case .text, .number, .numeral, .bool:
            guard !member.name.isEmpty else { break }
            return (member.name, Secret(member.value.string ?? member.value.serialized), member.line)
        case .null, .list, .object: break
        }
        throw KeychainError(
            .invalidInput,
            "line \(member.line): \(member.name.quoted) is not a name with a string, a number or a boolean",
            nextStep: "write it as a string, or remove it")
    }
}

extension Keychain {
    /// Stores the secrets of a file, all of them or none. A secret that exists keeps its protections.
    ///
    /// - Parameters:
    ///   - data: Up to 128 MiB in UTF-8 or UTF-16: a `.env` file, a flat JSON object, the CSV of a browser or a
    ///     password manager, or what `keyhold secret export` wrote.
    ///   - service: The service of the passwords for which the file names neither a service nor a URL.
    ///   - replacing: Whether a password that exists with another value may be replaced.
    /// - Returns: The accounts, in the file's order.
    /// - Throws: `invalidInput`, naming the line, if one is malformed or ambiguous, or else `duplicateItem`.
    @discardableResult public func importSecrets(
        from data: some ContiguousBytes, service: String = "", replacing: Bool = false
    ) throws -> [String] {
        try SecretImport(replaces: replacing).run(SecretsFile(Secret(data), service: service), in: self)
            .map(\.record.name)
    }

    /// Stores the secrets of a `.env`, JSON or CSV file, all of them or none.
    @discardableResult public func importSecrets(
        from data: some ContiguousBytes, service: String = "", replacing: Bool = false
    ) async throws -> [String] {
        let data = Secret(data)
        return try await lane(for: .writing).run {
            try importSecrets(from: data, service: service, replacing: replacing)
        }
    }
}

extension [String] {
    /// As many as a message can hold, and the number of the others.
    var listed: String { prefix(20).joined(separator: "; ") + (count > 20 ? "; and \(count - 20) more" : "") }
}
