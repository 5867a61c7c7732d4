import Glibc

/// Finds files that this user cannot read, as a command that root ran leaves them.
///
/// SoftHSM passes over such a file in silence, so its key looks as if it had been destroyed.
package enum UnreadableFile {
    /// Throws an error that names the first such file at or below `path`, and its owner.
    package static func refuse(under path: String) throws {
        var status = stat()
        guard lstat(path, &status) == 0, status.isDirectory || status.isRegularFile else { return }
        guard access(path, R_OK) == 0 || errno != EACCES else {
            throw KeychainError(
                .notPermitted, "\(path.quoted) belongs to \(name(of: status.st_uid)), and this user cannot read it",
                nextStep:
                    "give it and the files beside it back to \(name(of: geteuid())) with `chown -R`, or mend its mode")
        }
        guard status.isDirectory else { return }
        for entry in try FileSystem.entries(of: path).sorted() { try refuse(under: "\(path)/\(entry)") }
    }

    private static func name(of user: uid_t) -> String {
        var (entry, buffer) = (passwd(), [CChar](repeating: 0, count: 4096))
        var found: UnsafeMutablePointer<passwd>?
        return buffer.withUnsafeMutableBufferPointer { buffer in
            guard let start = buffer.baseAddress, getpwuid_r(user, &entry, start, buffer.count, &found) == 0,
                found != nil
            else { return "user \(user)" }
            return String(cString: entry.pw_name).printable
        }
    }
}
