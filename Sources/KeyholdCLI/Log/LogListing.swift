import Keyhold

/// Prints entries as they come, as a table or as one JSON list.
struct LogListing {
    /// How many entries are held back, so that a change that ends among them is shown once.
    private static let lookAhead: Int = 2048
    private static let columns: [(title: String, width: Int)] = [
        ("TIME", 20), ("USER", 10), ("PROGRAM", 20), ("OPERATION", 13), ("OUTCOME", 7), ("WHAT", 0),
    ]

    private let isJSON: Bool
    /// The text of each entry, and its change if that has not been seen to end.
    private var held: [(text: String, change: String?)] = []
    private(set) var isEmpty: Bool = true

    init(isJSON: Bool) { self.isJSON = isJSON }

    mutating func add(_ entry: JSON) throws {
        let (change, isBeginning) = (entry["change"].string, entry["outcome"].string == LogEntry.begun)
        if let change, !isBeginning, let beginning = held.lastIndex(where: { $0.change == change }) {
            held.remove(at: beginning)
        }
        held.append((isJSON ? entry.serialized : Self.row(Self.cells(of: entry)), isBeginning ? change : nil))
        if held.count >= 2 * Self.lookAhead { try print(Self.lookAhead) }
    }

    mutating func finish() throws {
        try print(held.count)
        if isJSON { try Report.print(isEmpty ? "[]\n" : "]\n") }
    }

    private mutating func print(_ count: Int) throws {
        guard count > 0 else { return }
        let texts = held.prefix(count).map(\.text)
        let start = isJSON ? (isEmpty ? "[" : ",") : (isEmpty ? Self.row(Self.columns.map(\.title)) : "")
        try Report.print(start + texts.joined(separator: isJSON ? "," : ""))
        held.removeFirst(count)
        isEmpty = false
    }

    private static func row(_ cells: [String]) -> String {
        let shown = cells.last?.isEmpty == true ? cells.dropLast() : cells[...]
        let padded = zip(shown.dropLast(), columns).map {
            $0 + String(repeating: " ", count: max($1.width - $0.count, 0))
        }
        return (padded + shown.suffix(1)).joined(separator: "  ") + "\n"
    }

    private static func cells(of entry: JSON) -> [String] {
        let caller = entry["caller"]
        let program = [caller["parent"], caller["program"]].map(word).filter { !$0.isEmpty }.joined(separator: ">")
        var what = [describe(entry["item"])]
        if entry.member("formerly") != nil { what.append("(was \(describe(entry["formerly"])))") }
        // A signature's hash is cut to what tells it from others. The JSON has it whole.
        what.append(word(JSON(entry["signed"].string.map { String($0.prefix(23)) })))
        what += members(of: entry, omitting: ownMembers)
        return [
            String(entry["time"].display.prefix(19)) + "Z", word(caller["user"]), "\(program)[\(word(caller["pid"]))]",
            word(entry["operation"]), word(entry["outcome"]), what.filter { !$0.isEmpty }.joined(separator: " "),
        ]
    }

    private static let ownMembers: Set<String> = [
        "time", "caller", "operation", "outcome", "item", "formerly", "signed", "algorithm", "change",
    ]

    private static func describe(_ item: JSON) -> String {
        var words = [word(item["class"])]
        var omitted: Set<String> = ["class", "name", "version"]
        if item["group"].string == Keychain.defaultAccessGroup { omitted.insert("group") }
        if item.member("name") != nil {
            words.append(word(item["name"]) + (item.member("version").map { "@\(word($0))" } ?? ""))
            omitted.formUnion(["fingerprint", "label", "tag"])
        }
        return (words + members(of: item, omitting: omitted)).joined(separator: " ")
    }

    private static func members(of object: JSON, omitting omitted: Set<String>) -> [String] {
        guard case .object(let members) = object else { return [] }
        return members.filter { !omitted.contains($0.name) }.map { "\(word(.text($0.name)))=\(word($0.value))" }
    }

    /// Text that is not one plain word is quoted, so that no name can pass for another column.
    private static func word(_ value: JSON) -> String {
        let shown = value.display
        let isPlain = shown.unicodeScalars.allSatisfy {
            $0.properties.isAlphabetic || ("0"..."9").contains($0) || "-_.:/@+".unicodeScalars.contains($0)
        }
        return isPlain ? shown : JSON.text(value.string ?? shown).serialized
    }
}
