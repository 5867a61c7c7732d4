import FoundationEssentials
import KeyholdFormats

enum Table {
    /// The rows with their columns lined up.
    static func lines(_ rows: [[String]]) -> [String] {
        let widths = (0..<(rows.first?.count ?? 0)).map { column in
            rows.map { $0[column].count }.filter { $0 <= 48 }.max() ?? 0
        }
        return rows.map { row in
            let line = zip(row, widths).map { $0 + String(repeating: " ", count: max($1 - $0.count, 0)) }.joined(
                separator: "  ")
            return String(line.dropLast(line.reversed().prefix { $0 == " " }.count))
        }
    }
}

/// Says what happened: data and listings on standard output, messages on standard error, or JSON alone with `--json`.
struct Report {
    /// Set while standard output holds the beginning of a JSON object.
    private static let hasBegun: Monitor<Bool> = Monitor(false)

    let isJSON: Bool

    static func note(_ message: String) {
        // There is nowhere left to report a failure to.
        try? OpenFile.standardError.write(Bytes("keyhold: \(message)\n".utf8))
    }

    static func print(_ text: String) throws { try OpenFile.standardOutput.write(Bytes(text.utf8)) }

    /// Prints the first member of a JSON report now, for what the user must have before the work is done.
    func begin(with name: String, _ text: Secret) throws {
        try OpenFile.standardOutput.write(Secret(joining: [Secret("{\"\(name)\":\""), text, "\","]))
        Self.hasBegun.withLock { $0 = true }
    }

    func done(_ message: String, _ json: JSON) throws {
        guard isJSON else { return Self.note(message) }
        do {
            try Self.print(
                json.serialized.dropFirst(Self.hasBegun.withLock { exchange(&$0, with: false) } ? 1 : 0) + "\n")
        } catch let error as KeychainError {
            throw error.concerning("\(message), but the report is lost").recoded(
                as: error.code, nextStep: "the work is done, so do not repeat it")
        }
    }

    /// One thing's members, a line each. Those with no value are left out.
    func details(_ json: JSON, omitting omitted: [String] = []) throws {
        guard !isJSON, case .object(let members) = json else { return try Self.print(json.serialized + "\n") }
        let rows = members.filter { !omitted.contains($0.name) }.map { [Self.words($0.name) + ":", $0.value.display] }
            .filter { !$0[1].isEmpty }
        try Self.print(Table.lines(rows).map { $0 + "\n" }.joined())
    }

    /// A table of some of the items' members. A column is left out if it says nothing about any item.
    func list(_ items: [JSON], columns: [String], ifEmpty message: String) throws {
        guard !isJSON else { return try Self.print(JSON.list(items).serialized + "\n") }
        guard !items.isEmpty else { return Self.note(message) }
        let shown = columns.filter { column in
            let silent = ["", column == "group" ? Keychain.defaultAccessGroup : ""]
            return items.contains { !silent.contains($0[column].display) }
        }
        let rows = [shown.map { Self.words($0).uppercased() }] + items.map { item in shown.map { item[$0].display } }
        try Self.print(Table.lines(rows).map { $0 + "\n" }.joined())
    }

    func failure(_ error: KeychainError) {
        guard isJSON else {
            // A token's error ends in its own code, in brackets that ours can share.
            let endsInStatus = error.tokenStatus != nil && error.reason.hasSuffix(")")
            Self.note(endsInStatus ? "\(error.reason.dropLast()); \(error.code))" : "\(error.reason) (\(error.code))")
            return Self.note(error.nextStep)
        }
        if Self.hasBegun.withLock({ $0 }) { try? Self.print("\"failed\":true}\n") }
        let members = [
            ("code", error.code.name), ("reason", error.reason), ("nextStep", error.nextStep),
            ("rejection", error.webTokenRejection?.description),
        ]
        let json: JSON = ["error": .object(members.compactMap { name, text in text.map { (name, JSON($0)) } })]
        try? OpenFile.standardError.write(Bytes("\(json.serialized)\n".utf8))
    }

    private static func words(_ camelCase: String) -> String {
        camelCase.map { $0.isUppercase ? " \($0.lowercased())" : "\($0)" }.joined()
    }
}

extension Invocation {
    var report: Report { Report(isJSON: has(.json)) }
}

extension JSON {
    init(_ date: Date?) { self.init(date?.formatted(.iso8601)) }

    /// An item's own members, followed by those that every item has.
    init<Item>(_ own: KeyValuePairs<String, JSON>, _ attributes: ItemAttributes<Item>) {
        let control = attributes.accessControl
        let constraints: [(AccessControl.Constraints, String)] = [
            (.userPresence, "user-presence"), (.devicePasscode, "device-passcode"), (.biometry, "biometry"),
            (.applicationPassword, "application-password"),
        ]
        let common: KeyValuePairs<String, JSON> = [
            "label": JSON(attributes.label), "group": JSON(attributes.accessGroup),
            "accessible": JSON(control.accessibility.name),
            "requires": JSON(constraints.filter { control.constraints.contains($0.0) }.map(\.1)),
            "created": JSON(attributes.creationDate), "modified": JSON(attributes.modificationDate),
        ]
        self = .object((Array(own) + common).map { ($0.key, $0.value) })
    }
}
