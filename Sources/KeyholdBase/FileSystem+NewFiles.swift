import FoundationEssentials
import Glibc

// For files that may be the only copy of something, and so are never replaced.
extension FileSystem {
    /// The first of `name(1)`, `name(2)` and so on that does not exist.
    package static func unusedPath(_ name: (Int) -> String) -> String {
        var number = 1
        while exists(name(number)) { number += 1 }
        return name(number)
    }

    package static func requireUnused(_ path: String) throws {
        guard exists(path) else { return }
        throw KeychainError(
            .duplicateItem, "\(path.quoted) exists, and is never overwritten", nextStep: "name a new file")
    }

    /// Has `build` make a file under a temporary name, and gives it the name `path` once it is whole.
    package static func create(_ path: String, by build: (_ temporaryPath: String) throws -> Void) throws {
        try requireUnused(path)
        let staging = "\(path).\(Bytes(bigEndian: UInt32.random(in: 0 ... .max)).hex).tmp"
        defer { unlink(staging) }
        try build(staging)
        guard link(staging, path) != 0 else { return try sync(parent(of: path)) }
        // Some file systems, such as those of memory sticks, have no links.
        try requireUnused(path)
        try move(staging, to: path)
    }

    package static func create(_ path: String, with contents: some ContiguousBytes) throws {
        try create(path) { staging in
            let file = try OpenFile(path: staging, flags: O_WRONLY | O_CREAT | O_EXCL)
            try file.write(contents)
            try file.sync()
        }
    }
}
