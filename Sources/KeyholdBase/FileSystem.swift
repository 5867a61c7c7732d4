import FoundationEssentials
import Glibc

/// Operations on paths. Whatever these report as written is on the disk.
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
        guard let stream = opendir(directory) else {
            let failure = errno
            throw KeychainError.system("list \(directory.quoted)", errno: failure)
        }
        defer { closedir(stream) }
        var names: [String] = []
        while let entry = readdir(stream) {
            // An entry is only as long as its name, so the name is read in place and the struct is never copied.
            let offset = MemoryLayout<dirent>.offset(of: \.d_name) ?? 0
            let name = String(cString: (UnsafeRawPointer(entry) + offset).assumingMemoryBound(to: CChar.self))
            if name != ".", name != ".." { names.append(name) }
        }
        return names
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

    package static func makeTemporaryDirectory() throws -> String {
        var template = Array("\(ProcessEnvironment["TMPDIR"] ?? "/tmp")/keyhold-XXXXXX".utf8CString)
        let path = template.withUnsafeMutableBufferPointer {
            $0.baseAddress.flatMap(mkdtemp).map { String(cString: $0) }
        }
        guard let path else { throw KeychainError.system("make a temporary directory") }
        return absolute(path)
    }

    package static func sync(_ path: String) throws { try OpenFile(path: path).sync() }

    /// Replaces the file at `path` in one step. On failure the old file stays as it was.
    package static func replace(_ path: String, with contents: some ContiguousBytes, mode: mode_t = 0o600) throws {
        let staging = "\(parent(of: path))/.keyhold-\(Bytes(bigEndian: UInt64.random(in: 0 ... .max)).hex).tmp"
        do {
            let file = try OpenFile(path: staging, flags: O_WRONLY | O_CREAT | O_EXCL, mode: mode)
            try file.write(contents)
            try file.sync()
            try move(staging, to: path)
        } catch let error as KeychainError {
            unlink(staging)
            throw KeychainError(
                error.code, error.reason.replacing(staging.quoted, with: path.quoted), nextStep: error.nextStep)
        }
    }

    package static func move(_ source: String, to destination: String) throws {
        guard rename(source, destination) == 0 else {
            let failure = errno
            throw KeychainError.system("write \(destination.quoted)", errno: failure)
        }
        // A directory that may be written but not read cannot be synced, and the file is in place regardless.
        if access(parent(of: destination), R_OK) == 0 { try sync(parent(of: destination)) }
    }

    /// Removes a file or a whole directory, following no links.
    package static func remove(_ path: String) throws {
        var status = stat()
        guard lstat(path, &status) == 0 else { return }
        if status.isDirectory {
            for entry in try entries(of: path) { try remove("\(path)/\(entry)") }
        }
        guard Glibc.remove(path) != 0 else { return }
        let failure = errno
        throw KeychainError.system("remove \(path.quoted)", errno: failure)
    }
}

extension stat {
    package var isDirectory: Bool { st_mode & S_IFMT == S_IFDIR }
    package var isRegularFile: Bool { st_mode & S_IFMT == S_IFREG }
}
