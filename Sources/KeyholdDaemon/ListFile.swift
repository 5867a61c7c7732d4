import Glibc
import Keyhold

/// A JSON file in the home that lists what the daemon may serve. If anything about it is in doubt, it counts for nothing.
struct ListFile<Entry> {
    private static var format: Int { 1 }

    let home: Home
    let path: String
    /// The member that holds the list.
    let name: String
    /// Completes "…, so".
    let consequenceOfDoubt: String
    /// The command that adds an entry.
    let command: String
    let decode: (JSON) -> Entry?
    let encode: (Entry) -> JSON

    func read() throws -> [Entry] {
        guard let status = FileSystem.status(of: path) else { return [] }
        guard [0, geteuid()].contains(status.st_uid), status.st_mode & 0o022 == 0 else {
            throw KeychainError(
                .notPermitted, "\(path.quoted) can be written by another user, so \(consequenceOfDoubt)",
                nextStep: "check what it says, then make it yours and run `chmod go-w` on it")
        }
        let bytes = try FileSystem.read(path, limit: 16 << 20)
        let json = (try? JSONReader.object(in: SavedText.utf8(from: bytes))) ?? .null
        if case .number(let format) = json["format"], format > Self.format {
            throw KeychainError(
                .newerFormat, "a newer Keyhold wrote \(path.quoted), so \(consequenceOfDoubt)",
                nextStep: "upgrade Keyhold, and restart the daemon")
        }
        guard case .number(Self.format) = json["format"], let items = json[name].items,
            case let entries = items.compactMap(decode),
            entries.count == items.count
        else {
            throw KeychainError(
                .storeDamaged, "\(path.quoted) cannot be understood, so \(consequenceOfDoubt)",
                nextStep: "correct it, or move it away and run `\(command)` again")
        }
        return entries
    }

    /// Runs `body` with the entries and a way to replace them. One change at a time across processes, so that none is lost.
    func change<Result>(_ body: ([Entry], _ write: ([Entry]) throws -> Void) throws -> Result) throws -> Result {
        try home.takingTurn {
            try body(read()) { entries in
                let lines = entries.map { "\n  \(encode($0).serialized)" }.joined(separator: ",")
                try FileSystem.replace(
                    path, with: Bytes("{\"format\": \(Self.format), \"\(name)\": [\(lines)\n]}\n".utf8))
            }
        }
    }
}
