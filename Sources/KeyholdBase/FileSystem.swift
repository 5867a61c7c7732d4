internal import CLinux
import FoundationEssentials
import Glibc

/// Operations on paths. Whatever these report as written is on the disk, which `FileManager` does not promise.
package enum FileSystem {
    package static func status(of path: String) -> stat? {
        var status = stat()
        return stat(path, &status) == 0 ? status : nil
    }

    /// Whether anything has this name, even a dangling link.
    package static func exists(_ path: String) -> Bool {
        var status = stat()
        return lstat(path, &status) == 0
    }

    package static func resolved(_ path: String) -> String? {
        guard let buffer = realpath(path, nil) else { return nil }
        defer { free(buffer) }
        return String(cString: buffer)
    }

    package static func absolute(_ path: String) -> String {
        resolved(path) ?? (path.utf8.first == UInt8(ascii: "/") ? path : "\(resolved(".") ?? ".")/\(path)")
    }

    package static func parent(of path: String) -> String {
        guard let slash = path.utf8.lastIndex(of: UInt8(ascii: "/")) else { return "." }
        return slash == path.utf8.startIndex ? "/" : String(decoding: path.utf8[..<slash], as: UTF8.self)
    }

    package static func read(_ path: String, limit: Int) throws -> Bytes {
        Bytes(copying: try OpenFile(path: path).readAll(limit: limit))
    }

    package static func entries(of directory: String) throws -> [String] {
        try explainingFailure(to: "list", directory) { try FileManager.default.contentsOfDirectory(atPath: directory) }
    }

    /// Makes a directory and its missing parents, for the owner alone.
    package static func makeDirectory(_ path: String) throws {
        guard status(of: path)?.isDirectory != true else { return }
        let parent = parent(of: path)
        if parent != path, !exists(parent) { try makeDirectory(parent) }
        if mkdir(path, 0o700) != 0 {
            let failure = errno
            guard failure == EEXIST, status(of: path)?.isDirectory == true else {
                throw KeychainError.system("make \(path.quoted)", errno: failure == EEXIST ? ENOTDIR : failure)
            }
        }
        try sync(parent)
    }

    package static func sync(_ path: String) throws { try OpenFile(path: path).sync() }

    /// Replaces the file at `path` in one step. On failure the old file stays as it was.
    package static func replace(_ path: String, with contents: some ContiguousBytes, mode: mode_t = 0o600) throws {
        let unnamed = try unnamedFile(for: path, with: contents, mode: mode)
        if let unnamed, link(unnamed, to: path) { return try syncName(of: path) }
        let staging = "\(parent(of: path))/.keyhold-\(Bytes(bigEndian: UInt64.random(in: 0 ... .max)).hex).tmp"
        try Signals.heldOff {
            do {
                if unnamed.map({ link($0, to: staging) }) != true { try write(contents, toNew: staging, mode: mode) }
                try move(staging, to: path)
            } catch let error as KeychainError {
                unlink(staging)
                throw error.naming(path, for: staging)
            }
        }
    }

    /// Writes to a path that a user has named, through any link. A secret's file is for its owner alone. Any other
    /// keeps its mode, or gets the usual one.
    package static func write(
        output path: String, isSecret: Bool, _ produce: ((UnsafeRawBufferPointer) throws -> Void) throws -> Void
    ) throws {
        guard let (target, mode) = replaceable(path, isSecret: isSecret) else {
            let file = try OpenFile(path: path, flags: O_WRONLY | O_APPEND)
            return try produce { try file.write($0) }
        }
        try replace(target, mode: mode) { file in
            var unsynced = 0
            try produce { piece in
                try file.write(piece)
                unsynced += piece.count
                guard unsynced >= 8 << 20 else { return }
                // The disk works meanwhile, which leaves little for the final sync. That one reports any failure.
                _ = keyhold_start_sync(file.descriptor)
                unsynced = 0
            }
        }
    }

    /// The file that an output replaces, and its new mode. `nil` for a device, a pipe or an inherited descriptor, which
    /// renaming would replace instead of writing to it.
    package static func replaceable(_ path: String, isSecret: Bool) -> (path: String, mode: mode_t)? {
        let existing = status(of: path)
        let descriptors = ["/dev/fd/", "/dev/stdout", "/dev/stderr", "/proc/"]
        guard existing?.isRegularFile != false, !descriptors.contains(where: path.hasPrefix) else { return nil }
        return (resolved(path) ?? path, isSecret ? 0o600 : existing.map { $0.st_mode & 0o777 } ?? 0o666)
    }

    /// Replaces the file at `path` with what `fill` writes, which may take long and may fail.
    private static func replace(_ path: String, mode: mode_t, writing fill: (OpenFile) throws -> Void) throws {
        // The contents cannot be written a second time, so an unnamed file must be sure to get a name.
        let unnamed = try exists("/proc/self/fd") ? unnamedFile(for: path, mode: mode, writing: fill) : nil
        if let unnamed, link(unnamed, to: path) { return try syncName(of: path) }
        let directory = try TemporaryDirectory(beside: path)
        defer { directory.remove() }
        let staging = "\(directory.path)/unfinished"
        do {
            if let unnamed {
                guard link(unnamed, to: staging) else { throw KeychainError.system("write \(path.quoted)") }
            } else {
                let file = try OpenFile(path: staging, flags: O_WRONLY | O_CREAT | O_EXCL, mode: mode)
                try fill(file)
                try file.sync()
            }
            try move(staging, to: path)
        } catch let error as KeychainError {
            throw error.naming(path, for: staging)
        }
    }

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

    /// Has `build` make a file under a temporary name, and gives it the name `path` once it is whole. It never
    /// replaces a file, which may be the only copy of something.
    package static func create(_ path: String, by build: (_ temporaryPath: String) throws -> Void) throws {
        try requireUnused(path)
        // A directory also takes along whatever `build` makes beside the file, such as a journal.
        let directory = try TemporaryDirectory(beside: path)
        defer { directory.remove() }
        let staging = "\(directory.path)/unfinished"
        do {
            try build(staging)
        } catch let error as KeychainError {
            throw error.naming(path, for: staging)
        }
        if Glibc.link(staging, path) != 0 {
            // Some file systems, such as those of memory sticks, have no links.
            try requireUnused(path)
            try rename(staging, to: path)
        }
        directory.remove()
        try keepOrRemove(new: path)
    }

    package static func create(_ path: String, with contents: some ContiguousBytes) throws {
        try requireUnused(path)
        guard let file = try unnamedFile(for: path, with: contents, mode: 0o600), link(file, to: path) else {
            return try create(path) { try write(contents, toNew: $0, mode: 0o600) }
        }
        try keepOrRemove(new: path)
    }

    package static func move(_ source: String, to destination: String) throws {
        try rename(source, to: destination)
        try syncName(of: destination)
    }

    /// Removes a file or a whole directory, following no links.
    package static func remove(_ path: String) throws {
        if exists(path) {
            try explainingFailure(to: "remove", path) { try FileManager.default.removeItem(atPath: path) }
        }
    }

    /// A whole file with no name yet, of which a kill leaves nothing. `nil` where there are no such files, as on NFS.
    private static func unnamedFile(for path: String, with contents: some ContiguousBytes, mode: mode_t) throws
        -> OpenFile?
    {
        try unnamedFile(for: path, mode: mode) { try $0.write(contents) }
    }

    private static func unnamedFile(for path: String, mode: mode_t, writing fill: (OpenFile) throws -> Void) throws
        -> OpenFile?
    {
        guard !path.utf8.contains(0), case let descriptor = keyhold_unnamed_file(parent(of: path), mode),
            descriptor >= 0
        else { return nil }
        let file = OpenFile(owning: descriptor, name: path.quoted)
        try fill(file)
        try file.sync()
        return file
    }

    private static func link(_ file: OpenFile, to path: String) -> Bool {
        withExtendedLifetime(file) { linkat(AT_FDCWD, file.pathInProcess, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0 }
    }

    private static func write(_ contents: some ContiguousBytes, toNew path: String, mode: mode_t) throws {
        let file = try OpenFile(path: path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: mode)
        try file.write(contents)
        try file.sync()
    }

    private static func rename(_ source: String, to destination: String) throws {
        guard Glibc.rename(source, destination) != 0 else { return }
        let failure = errno
        throw KeychainError.system("write \(destination.quoted)", errno: failure)
    }

    private static func syncName(of path: String) throws {
        // A directory that may be written but not read cannot be synced, and the file is in place regardless.
        if access(parent(of: path), R_OK) == 0 { try sync(parent(of: path)) }
    }

    /// A file that was reported as not written must not stand in the way of the next try.
    private static func keepOrRemove(new path: String) throws {
        do {
            try syncName(of: path)
        } catch {
            unlink(path)
            throw error
        }
    }

    private static func explainingFailure<Result>(to verb: String, _ path: String, _ body: () throws -> Result) throws
        -> Result
    {
        do {
            return try body()
        } catch {
            let cause = (error as? CocoaError)?.underlying as? POSIXError
            throw KeychainError.system("\(verb) \(path.quoted)", errno: cause?.code.rawValue ?? EIO)
        }
    }
}

extension KeychainError {
    /// The same error about the file that the user knows, not its temporary name.
    fileprivate func naming(_ path: String, for staging: String) -> KeychainError {
        KeychainError(
            code, reason.replacing(staging.quoted, with: path.quoted), nextStep: nextStep, tokenStatus: tokenStatus
        ).marked(mark)
    }
}

extension stat {
    package var isDirectory: Bool { st_mode & S_IFMT == S_IFDIR }
    package var isRegularFile: Bool { st_mode & S_IFMT == S_IFREG }
}
