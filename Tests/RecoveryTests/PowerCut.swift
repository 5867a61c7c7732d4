import Foundation
import KeyholdBase
import TestSupport

/// A disk under a directory, which holds only what POSIX promises: a file's contents as of its last sync, and a
/// directory's names as of that directory's. Whatever is there at the start counts as synced.
struct PowerCut {
    /// What is left of the changes that were not synced.
    enum Remains: CaseIterable {
        case nothing
        /// Every creation, rename, removal and truncation, but no data.
        case namesAndTruncations
        /// Some of those, and some files whole, and some sectors of others.
        case mixture
    }

    private struct Entry: Equatable {
        let id: String
        let mode: mode_t

        var isDirectory: Bool { mode & S_IFMT == S_IFDIR }
    }

    /// The files and directories as `DiskFaults.c` has recorded them.
    private struct Record {
        let directory: TemporaryDirectory

        /// It starts with all that is under `root`.
        init(of root: String) throws {
            directory = try TemporaryDirectory()
            try Program.run(
                ["find", root, "(", "-type", "f", "-o", "-type", "d", ")", "-exec", "sync", "{}", "+"],
                environment: DiskFault.preloading(under: root).merging(["DISK_FAULT_RECORD": directory.path]) { $1 })
        }

        func contents(of id: String) -> Bytes? { try? FileSystem.read("\(directory.path)/\(id)", limit: 1 << 30) }

        func entries(of id: String) -> [String: Entry] {
            let lines = (contents(of: id) ?? []).split(separator: 0).map { $0.split(separator: 0x20, maxSplits: 2) }
            return Dictionary(
                uniqueKeysWithValues: lines.map { $0.map { String(decoding: $0, as: UTF8.self) } }.map {
                    ($0[2], Entry(id: $0[0], mode: mode_t($0[1]) ?? 0))
                })
        }
    }

    private let root: String
    private let synced: Record
    private let remains: Remains
    private var random: Dice
    /// Whether each file's changes of name reached the disk. Both halves of a rename do, or neither.
    private var keptNames: [String: Bool] = [:]

    init(under root: String, leaving remains: Remains, seed: UInt64 = Effort.seed) throws {
        (self.root, self.remains, random) = (root, remains, Dice(state: seed))
        synced = try Record(of: root)
    }

    /// What a program needs for its syncs to count.
    var environment: [String: String] {
        get throws {
            try DiskFault.preloading(under: root).merging(["DISK_FAULT_RECORD": synced.directory.path]) { $1 }
        }
    }

    /// Makes the directory what it would be when the power came back.
    mutating func strike() throws { try rebuild("root", at: root, from: Record(of: root)) }

    private mutating func rebuild(_ directory: String, at path: String, from latest: Record) throws {
        let (before, after) = (synced.entries(of: directory), latest.entries(of: directory))
        for name in Set(before.keys).union(after.keys).sorted() {
            let entry = keepsName(of: after[name] ?? before[name]) ? after[name] : before[name]
            let place = "\(path)/\(name)"
            if entry != after[name] { try FileSystem.remove(place) }
            guard let entry else { continue }
            if entry.isDirectory {
                mkdir(place, entry.mode & 0o777)
                try rebuild(entry.id, at: place, from: latest)
            } else if case let left = contents(of: entry.id, from: latest),
                left != (try? FileSystem.read(place, limit: 1 << 30))
            {
                try OpenFile(path: place, flags: O_WRONLY | O_CREAT | O_TRUNC, mode: entry.mode & 0o777).write(left)
            }
        }
    }

    private mutating func keepsName(of entry: Entry?) -> Bool {
        guard remains == .mixture, let entry else { return remains == .namesAndTruncations }
        let isKept = keptNames[entry.id] ?? (random.roll(2) == 0)
        keptNames[entry.id] = isKept
        return isKept
    }

    private mutating func contents(of file: String, from latest: Record) -> Bytes {
        let old = synced.contents(of: file) ?? []
        guard remains != .nothing else { return old }
        let truncated = synced.contents(of: "\(file).truncated").map { Bytes(old.prefix($0.count)) } ?? old
        guard remains == .mixture, let new = latest.contents(of: file), new != old else { return truncated }
        // The file has its new length, and a sector that was not written holds what it did before, or zeros.
        let unwritten = truncated + Bytes(repeating: 0, count: new.count)
        var torn = new
        for start in stride(from: 0, to: new.count, by: 512) where random.roll(2) == 0 {
            let sector = start..<min(start + 512, new.count)
            torn.replaceSubrange(sector, with: unwritten[sector])
        }
        return random.pick(old, truncated, new, torn, torn)
    }
}
