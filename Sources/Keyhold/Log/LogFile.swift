import Glibc

/// The file that many processes append lines to. It is opened anew each time, so rotating it needs no signal.
struct LogFile {
    let path: String

    func open() throws -> (file: OpenFile, status: stat) {
        let file = try OpenFile(path: path, flags: O_RDWR | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY)
        var status = stat()
        guard fstat(file.descriptor, &status) == 0, status.isRegularFile else {
            throw KeychainError(.systemFailure, "\(path.quoted) is not a regular file", nextStep: "move it aside")
        }
        return (file, status)
    }

    func append(_ lines: Bytes, syncing: Bool) throws {
        let (file, status) = try open()
        // What has happened is logged even if its call has just been cancelled.
        let lock = try CallControl.uninterrupted { try FileLock(on: file, .exclusive, patience: .seconds(10)) }
        do {
            defer { lock.release() }
            try file.write(endsInTornLine(file) ? [0x0A] + lines : lines)
        }
        guard syncing else { return }
        try file.sync()
        if status.st_size == 0 { try FileSystem.sync(FileSystem.parent(of: FileSystem.absolute(path))) }
    }

    private func endsInTornLine(_ file: OpenFile) -> Bool {
        let size = lseek(file.descriptor, 0, SEEK_END)
        var last: UInt8 = 0x0A
        return size > 0 && pread(file.descriptor, &last, 1, size - 1) == 1 && last != 0x0A
    }
}
