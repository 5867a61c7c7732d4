import Glibc
import KeyholdBase

/// One token's `token.object`, and the copy that stands in for it while SoftHSM rewrites it.
struct GuardedTokenFile {
    /// More than SoftHSM ever writes to the file: a label, a serial number, flags and two PIN blobs.
    private static let largestSize: Int = 512

    let path: String
    let copyPath: String
    let keepsCopy: Bool

    /// Whether the file is damaged and can be put back, or a copy has outlived its write.
    var needsMending: Bool { FileSystem.exists(copyPath) && (!keepsCopy || SoftHSMTokenFile(path: path) == nil) }

    /// What the PINs are checked against, now or once the file has been mended.
    var pinBlobs: [Bytes]? { (SoftHSMTokenFile(path: path) ?? SoftHSMTokenFile(path: copyPath))?.pinBlobs }

    /// A file that exists from the time a lasting copy is put back until a PIN has been accepted.
    var mendedMark: String { "\(copyPath).used" }

    /// Throws unless the token would outlive a write that fails.
    func prepareForWrite() throws {
        try whileLocked { file, contents in
            try requireRoomUnderLimit()
            guard let contents else { return }
            do {
                try saveCopy(of: contents, like: file)
            } catch let error as KeychainError {
                throw error.concerning("SoftHSM rewrites its token at every login, which is unsafe without a copy")
            }
        }
    }

    /// Puts the copy back if the file is damaged, and returns whether it did. No copy with an old PIN is left.
    @discardableResult func finishWrite() throws -> Bool {
        var wasRestored = false
        try whileLocked { file, contents in
            let copy = SoftHSMTokenFile(path: copyPath)
            if contents == nil, let copy {
                if keepsCopy { _ = try? OpenFile(path: mendedMark, flags: O_WRONLY | O_CREAT) }
                try restore(copy, to: file)
                wasRestored = true
            }
            let hasNewPIN = contents != nil && contents?.pinBlobs != copy?.pinBlobs
            guard hasNewPIN || (!keepsCopy && FileSystem.exists(copyPath)) else { return }
            try file.sync()
            // The write has happened, so a copy that cannot follow it is no reason to report a failure.
            if keepsCopy, let contents, (try? saveCopy(of: contents, like: file)) != nil { return }
            try FileSystem.remove(copyPath)
            if hasNewPIN { try FileSystem.sync(FileSystem.parent(of: copyPath)) }
        }
        return wasRestored
    }

    /// Takes SoftHSM's own lock, to wait for another program that is rewriting the file. SoftHSM lets go of it an
    /// instant before its bytes land, so this narrows that race and cannot close it.
    private func whileLocked(_ body: (OpenFile, SoftHSMTokenFile?) throws -> Void) throws {
        let creation = keepsCopy && FileSystem.exists(copyPath) ? O_CREAT : 0
        // What this process may not write, its SoftHSM cannot damage.
        guard let file = try? OpenFile(path: path, flags: O_RDWR | O_NOFOLLOW | creation) else { return }
        guard retryingInterruptions({ lockf(file.descriptor, F_LOCK, 0) }) == 0 else {
            let failure = errno
            throw KeychainError.system("lock \(file.name)", errno: failure)
        }
        // Closing the file releases the lock.
        defer { withExtendedLifetime(file) {} }
        try body(file, SoftHSMTokenFile(Bytes(copying: file.readAll(limit: 1 << 16))))
    }

    private func saveCopy(of contents: SoftHSMTokenFile, like original: OpenFile) throws {
        // After a kill, a copy can look whole and yet not be on the disk.
        let unsyncedMark = "\(copyPath).unsynced"
        guard SoftHSMTokenFile(path: copyPath)?.pinBlobs != contents.pinBlobs || FileSystem.exists(unsyncedMark) else {
            return
        }
        // With the original safe, the old copy can go first, which leaves room for the new one on a full disk.
        try original.sync()
        if !FileSystem.exists(unsyncedMark) { _ = try OpenFile(path: unsyncedMark, flags: O_WRONLY | O_CREAT) }
        unlink(copyPath)
        let copy = try OpenFile(path: copyPath, flags: O_WRONLY | O_CREAT | O_EXCL)
        // Whoever may use the token must be able to mend it, and nobody else may read its PIN blobs.
        var status = stat()
        if fstat(original.descriptor, &status) == 0 { copy.giveAccess(like: status) }
        try copy.write(contents.contentsWithNewCounter)
        try copy.sync()
        try FileSystem.sync(FileSystem.parent(of: copyPath))
        unlink(unsyncedMark)
    }

    /// Writing in place keeps the file's owner, mode and access lists. The copy stays until it has succeeded.
    private func restore(_ copy: SoftHSMTokenFile, to file: OpenFile) throws {
        try requireRoomUnderLimit()
        guard ftruncate(file.descriptor, 0) == 0, lseek(file.descriptor, 0, SEEK_SET) == 0 else {
            let failure = errno
            throw KeychainError.system("mend \(file.name)", errno: failure)
        }
        try file.write(copy.contentsWithNewCounter)
        try file.sync()
    }

    static var fitsUnderLimit: Bool {
        var limit = rlimit()
        return getrlimit(Int32(RLIMIT_FSIZE.rawValue), &limit) != 0 || limit.rlim_cur >= largestSize
    }

    private func requireRoomUnderLimit() throws {
        guard !Self.fitsUnderLimit else { return }
        throw KeychainError(
            .diskFull, "SoftHSM rewrites its token at every login, and the limit on file sizes would leave it empty",
            nextStep: "raise the limit (`ulimit -f`), then try again")
    }
}

extension OpenFile {
    /// Gives a new file another's owner, group and mode, as far as this process may.
    func giveAccess(like status: stat) {
        guard fchown(descriptor, geteuid() == 0 ? status.st_uid : geteuid(), status.st_gid) == 0 else { return }
        fchmod(descriptor, status.st_mode & 0o666)
    }
}
