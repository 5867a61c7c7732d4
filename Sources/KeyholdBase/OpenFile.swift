internal import CLinux
import FoundationEssentials
import Glibc

/// A file descriptor, closed when the last reference goes.
package final class OpenFile: Sendable {
    package let descriptor: Int32
    private let path: String?
    private let nameWithoutPath: String
    private let closesDescriptor: Bool

    package static let standardInput: OpenFile = OpenFile(borrowing: STDIN_FILENO, name: "standard input")
    package static let standardOutput: OpenFile = OpenFile(borrowing: STDOUT_FILENO, name: "standard output")
    package static let standardError: OpenFile = OpenFile(borrowing: STDERR_FILENO, name: "standard error")

    package init(path: String, flags: Int32 = O_RDONLY, mode: mode_t = 0o600) throws {
        guard !path.utf8.contains(0) else { throw KeychainError.system("open \(path.quoted)", errno: ENOENT) }
        let descriptor = retryingInterruptions { open(path, flags | O_CLOEXEC, mode) }
        let failure = errno
        guard descriptor >= 0 else { throw KeychainError.system("open \(path.quoted)", errno: failure) }
        self.descriptor = descriptor
        (self.path, nameWithoutPath) = (path, "")
        closesDescriptor = true
    }

    package init(owning descriptor: Int32, name: String) {
        self.descriptor = descriptor
        (path, nameWithoutPath) = (nil, name)
        closesDescriptor = true
    }

    private init(borrowing descriptor: Int32, name: String) {
        self.descriptor = descriptor
        (path, nameWithoutPath) = (nil, name)
        closesDescriptor = false
    }

    deinit {
        if closesDescriptor { close(descriptor) }
    }

    /// An empty file that exists only in memory, reachable through ``pathInProcess``.
    package static func inMemory(named name: String) throws -> OpenFile {
        let descriptor = keyhold_memory_file(name)
        guard descriptor >= 0 else { throw KeychainError.system("make a file in memory") }
        return OpenFile(owning: descriptor, name: name)
    }

    /// How messages refer to the file.
    package var name: String { path?.quoted ?? nameWithoutPath }

    /// A path that leads to this very file, for as long as it is open.
    package var pathInProcess: String { "/proc/self/fd/\(descriptor)" }

    /// Passes the rest of the file to `consume` piece by piece, in constant memory.
    package func forEachChunk(_ consume: (UnsafeRawBufferPointer) throws -> Void) throws {
        let buffer = UnsafeMutableRawBufferPointer.allocate(byteCount: 1 << 17, alignment: 64)
        defer { buffer.deallocate() }
        while case let count = try read(into: buffer.baseAddress, count: buffer.count), count > 0 {
            try CallControl.checkpoint()
            try consume(UnsafeRawBufferPointer(rebasing: buffer[..<count]))
        }
    }

    /// Reads to the end, and stops early with an error once there are more than `limit` bytes.
    package func readAll(limit: Int) throws -> Secret {
        let expected = expectedSize
        var parts: [Secret] = []
        var total = 0
        while max(total, expected) <= limit {
            let capacity = total == 0 ? max(expected, 4096) : (total == expected ? 64 : 1 << 16)
            // Whoever reads a secret goes on to copy it a few times, as in sealing and storing it.
            try Memory.require(8 * (total + capacity), for: name)
            let part = try Secret(capacity: capacity) { try read(into: $0, count: capacity) }
            if part.isEmpty { return parts.count == 1 ? parts[0] : Secret(joining: parts) }
            // A slow pipe delivers a little at a time, which must not pin a whole buffer each.
            parts.append(part.count < capacity / 2 ? part.slice(0..<part.count) : part)
            total += part.count
        }
        throw tooLarge(for: limit)
    }

    /// Reads an input that may be large into one buffer, which has room for `spare` more bytes. The caller wipes it.
    /// `head` is what has been read of it already.
    package func readWhole(limit: Int, spare: Int = 0, after head: Bytes = []) throws -> Bytes {
        var bytes = head
        func makeRoom(for count: Int) throws {
            try Memory.require(count + spare, for: name)
            var larger = Bytes()
            larger.reserveCapacity(count + spare)
            larger.append(contentsOf: bytes)
            swap(&bytes, &larger)
            larger.wipe()
        }
        guard expectedSize <= limit else { throw tooLarge(for: limit) }
        try makeRoom(for: expectedSize)
        do {
            try forEachChunk { chunk in
                let count = bytes.count + chunk.count
                guard count <= limit else { throw tooLarge(for: limit) }
                if count + spare > bytes.capacity {
                    // Sizes are halves of the limit, so that the old buffer and its copy never add up to more.
                    var size = limit
                    while size / 2 >= count { size /= 2 }
                    try makeRoom(for: size)
                }
                bytes.append(contentsOf: chunk)
            }
        } catch {
            bytes.wipe()
            throw error
        }
        return bytes
    }

    /// Zero for a pipe.
    private var expectedSize: Int {
        var status = stat()
        return fstat(descriptor, &status) == 0 && status.isRegularFile ? Int(status.st_size) : 0
    }

    private func tooLarge(for limit: Int) -> KeychainError {
        KeychainError(
            .invalidInput, "\(name) is larger than the limit of \(describeSize(limit))",
            nextStep: "check that it is the right input"
        ).marked(.inputTooLarge)
    }

    package func read(into buffer: UnsafeMutableRawPointer?, count: Int) throws -> Int {
        try transfer(waitingFor: POLLIN, verb: "read") { Glibc.read(descriptor, buffer, count) }
    }

    package func write(_ bytes: some ContiguousBytes) throws {
        try bytes.withPointerAndCount { start, count in
            var done = 0
            while done < count {
                done += try transfer(waitingFor: POLLOUT, verb: "write") {
                    Glibc.write(descriptor, start + done, count - done)
                }
            }
        }
    }

    package func sync() throws {
        guard fsync(descriptor) != 0 else { return }
        let failure = errno
        throw KeychainError.system("sync \(name)", errno: failure)
    }

    /// A parent process may hand over a non-blocking descriptor, so "try again" means waiting, not failure.
    private func transfer(waitingFor event: Int32, verb: String, _ call: () -> Int) throws -> Int {
        while true {
            let count = retryingInterruptions(call)
            let failure = errno
            if count >= 0 { return count }
            guard failure == EAGAIN else { throw KeychainError.system("\(verb) \(name)", errno: failure) }
            var request = pollfd(fd: descriptor, events: Int16(event), revents: 0)
            poll(&request, 1, -1)
        }
    }
}

package func retryingInterruptions<Result: SignedInteger>(_ call: () -> Result) -> Result {
    while true {
        let result = call()
        if result >= 0 || errno != EINTR { return result }
    }
}
