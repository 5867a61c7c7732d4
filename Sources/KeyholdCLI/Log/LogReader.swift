import Glibc
import Keyhold

/// Reads the entries of a log's files in constant memory, and passes over the lines that are not whole.
struct LogReader {
    /// Far more than any entry has.
    private static let longestLine: Int = 1 << 16
    private static let compressors: [(mark: Bytes, command: String)] = [
        ([0x1F, 0x8B], "zcat"), (Bytes("BZh".utf8), "bzcat"), ([0xFD, 0x37, 0x7A, 0x58, 0x5A], "xzcat"),
        ([0x28, 0xB5, 0x2F, 0xFD], "zstdcat"),
    ]

    private let files: [OpenFile]
    private var isOff: Bool = false

    init(files: [OpenFile]) { self.files = files }

    /// The home's log, after the rotated parts that lie beside it. All are opened now, in case they are rotated again.
    init(of home: Home) throws {
        let log = ActivityLog(home)
        let isAbsent = access(home.path, F_OK) != 0 && errno == ENOENT
        let names = try isAbsent ? [] : FileSystem.entries(of: home.path)
        let parts = names.map { "\(home.path)/\($0)" }.filter { $0.hasPrefix(log.path) }.compactMap { path in
            FileSystem.status(of: path).map { (path: path, time: path == log.path ? timespec.last : $0.st_mtim) }
        }
        guard !parts.isEmpty || home.holdsKeychain else {
            throw KeychainError(
                .keychainNotFound, "\(home.path.quoted) holds no keychain and no log", nextStep: "name the right home")
        }
        files = try parts.sorted {
            ($0.time.tv_sec, $0.time.tv_nsec, $1.path) < ($1.time.tv_sec, $1.time.tv_nsec, $0.path)
        }
        .map { try OpenFile(path: $0.path, flags: O_RDONLY | O_NONBLOCK) }
        isOff = !log.isOn
    }

    /// Returns what the user should know about the gaps in what was read.
    func forEachEntry(_ visit: (JSON) throws -> Void) throws -> [String] {
        try files.compactMap { try read($0, visit) }
            + (isOff ? ["the log is off; `keyhold log enable` turns it on"] : [])
    }

    private func read(_ file: OpenFile, _ visit: (JSON) throws -> Void) throws -> String? {
        struct Compressed: Error { let command: String }

        var (line, number) = (Bytes(), 0)
        var damage: (count: Int, firstLine: Int)?
        func endLine() throws {
            defer { line.removeAll(keepingCapacity: true) }
            number += 1
            if line.starts(with: [0xEF, 0xBB, 0xBF]) { line.removeFirst(3) }
            guard !line.isEmpty, line != [0x0D] else { return }
            guard let entry = try? JSONReader.object(in: line),
                ["time", "operation", "outcome"].allSatisfy({ entry[$0].string != nil })
            else { return damage = ((damage?.count ?? 0) + 1, damage?.firstLine ?? number) }
            try visit(entry)
        }
        do {
            try file.forEachChunk { chunk in
                if number == 0, line.isEmpty, let found = Self.compressors.first(where: { chunk.starts(with: $0.mark) })
                {
                    throw Compressed(command: found.command)
                }
                var rest = chunk[...]
                while true {
                    let end = rest.firstIndex(of: 0x0A)
                    line += rest[..<(end ?? rest.endIndex)].prefix(Self.longestLine - line.count)
                    guard let end else { return }
                    try endLine()
                    rest = rest[(end + 1)...]
                }
            }
        } catch let compressed as Compressed {
            return
                "\(file.name) is compressed, and was not read; pipe `\(compressed.command)` of it into `keyhold log show -`"
        }
        try endLine()
        return damage.map {
            "line \($0.firstLine) of \(file.name) is not a whole entry, and was left out"
                + ($0.count > 1 ? ", with \($0.count - 1) more" : "")
        }
    }
}

extension timespec {
    fileprivate static var last: timespec { timespec(tv_sec: .max, tv_nsec: 0) }
}
