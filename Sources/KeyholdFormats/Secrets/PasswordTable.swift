/// Reads the CSV of browsers and password managers, and Keyhold's own, by the names of its columns.
///
/// A column that is not known to be harmless may hold a secret, so it becomes a secret of its own beside the password.
struct PasswordTable {
    /// The other names under which programs export a column.
    private static let synonyms: [String: String] = [
        "title": "name", "login_uri": "url", "website": "url", "login_username": "username",
        "login_password": "password", "note": "notes", "notesplain": "notes", "login_totp": "totp", "otpauth": "totp",
        "one-time password": "totp",
    ]

    /// The columns that only sort or date an entry. They go in its comment.
    private static let harmless: Set<String> = [
        "folder", "collections", "favorite", "type", "reprompt", "archiveddate", "archived", "tags", "uuid", "group",
        "icon", "last modified", "created", "httprealm", "formactionorigin", "guid", "timecreated", "timelastused",
        "timepasswordchanged", "timesused",
    ]

    private let columns: [String]
    /// Bitwarden joins an entry's URLs with commas.
    private let joinsURLs: Bool

    static func isHeader(_ cells: [String]) -> Bool {
        let names = Set(cells.map(column))
        return names.isSuperset(of: ["name", "value"])
            || (names.contains("password") && !names.isDisjoint(with: ["name", "url", "username"]))
    }

    static func entries(in rows: [CSV.Row]) throws -> [SecretsFile.Entry] {
        guard let header = rows.first else { return [] }
        let table = try PasswordTable(header)
        // Joining two exports repeats the header, and a browser exports a password again for each place that it keeps it.
        var seen: Set<[Bytes]> = []
        return try rows.filter { seen.insert($0.cells.map { Bytes($0.utf8) }).inserted }.dropFirst().map {
            cells, line in
            do {
                return SecretsFile.Entry(place: "line \(line)", records: try table.records(in: cells))
            } catch let error as KeychainError {
                throw error.concerning("line \(line)")
            }
        }
    }

    private init(_ header: CSV.Row) throws {
        guard Self.isHeader(header.cells) else {
            throw KeychainError(
                .invalidInput, "line \(header.line): there is text above the header of the table",
                nextStep: "remove it, so that the names of the columns come first")
        }
        guard header.cells.allSatisfy({ $0 == $0.trimmed }) else {
            throw KeychainError(
                .invalidInput, "line \(header.line): the header is padded with spaces, so the passwords may be too",
                nextStep: "remove the spaces round the cells, or export the file again")
        }
        var seen: Set<String> = []
        columns = header.cells.map(Self.column).enumerated().map { position, name in
            var name = name.isEmpty ? "column \(position + 1)" : name
            while !seen.insert(name).inserted { name += " \(position + 1)" }
            return name
        }
        joinsURLs = header.cells.contains { $0.lowercased() == "login_uri" }
    }

    private static func column(_ cell: String) -> String {
        let name = cell.trimmed.lowercased()
        return synonyms[name] ?? name
    }

    private func records(in cells: [String]) throws -> [SecretRecord] {
        // Chrome has left out the cell of an empty note, which is the last.
        let fewest = columns.count - (columns.last == "notes" ? 1 : 0)
        guard cells.count >= fewest, cells.dropFirst(columns.count).allSatisfy(\.isEmpty) else {
            throw KeychainError(
                .invalidInput, "the row has \(cells.count) cells, and the header has \(columns.count)",
                nextStep: "put quotes round a cell that holds the separator or a line end, or export the file again")
        }
        var row = Dictionary(zip(columns, cells).filter { !$1.isEmpty }) { first, _ in first }
        guard columns.contains("password") else { return [try ExportedSecret.record(from: row)] }

        let (title, user) = (row.removeValue(forKey: "name"), row.removeValue(forKey: "username"))
        let (sites, holdAll) = sites(in: row["url"] ?? "")
        if holdAll { row["url"] = nil }
        let isNote = sites.isEmpty && user == nil
        let value = Secret(
            row.removeValue(forKey: "password") ?? (isNote ? row.removeValue(forKey: "notes") : nil) ?? "")
        let remarks = row.keys.filter(Self.harmless.contains).sorted().compactMap { column in
            row.removeValue(forKey: column).map { "\(column): \($0)" }
        }
        let heading = title ?? "untitled"
        var passwords = sites.isEmpty ? [SecretRecord(service: isNote ? "" : heading, name: "", value: "")] : sites
        for index in passwords.indices {
            passwords[index].value = value
            passwords[index].fields[text: .account] = isNote ? heading : user ?? ""
            passwords[index].fields[text: .label] = title
            passwords[index].fields[text: .comment] = remarks.isEmpty ? nil : remarks.joined(separator: "\n")
        }
        let (name, service) = (passwords[0].name, passwords[0].url ?? passwords[0].service ?? "")
        return passwords
            + columns.compactMap { column in
                row[column].map { SecretRecord(service: service, name: "\(name)/\(column)", value: Secret($0)) }
            }
    }

    /// The sites that a cell names, and whether they hold all that it says.
    private func sites(in cell: String) -> (sites: [SecretRecord], holdAll: Bool) {
        let texts = joinsURLs ? cell.split(separator: ",").map(\.trimmed) : [cell.trimmed]
        // People leave out the scheme. But after a path or a query, a comma may have been part of the URL.
        let hasOnlyHosts = !cell.replacing("://", with: "").contains(where: "/?#".contains)
        let found = texts.map { text in
            let isHost =
                text.contains(".") && !text.contains("://") && !text.contains("@") && (text == texts[0] || hasOnlyHosts)
            return SecretRecord.site(isHost ? "https://\(text)" : text)
        }
        var seen: Set<Fields> = []
        var sites = found.compactMap { $0?.record }
        for index in sites.indices { sites[index].fields = sites[index].fields.withCanonicalURL }
        return (sites.filter { seen.insert($0.fields).inserted }, found.allSatisfy { $0?.isWhole == true })
    }
}
