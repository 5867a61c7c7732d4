internal import CLinux
import Glibc
import Synchronization

/// The process's controlling terminal, which is there for questions even when the standard streams are redirected.
///
/// Two questions at once would each get half of the answers, and the first to end would turn the echo on for the
/// other. So threads and processes take turns.
package final class Terminal {
    private static let turn: InterruptibleLock = InterruptibleLock()
    /// What the question that is open has changed, for a signal that ends the process to put back.
    private static let interrupted: Mutex<(file: OpenFile, modes: termios)?> = Mutex(nil)
    private static let restoresAtEnd: Void = Termination.add { Terminal.restore(TCSAFLUSH) }

    private let file: OpenFile
    /// Locked while it is this process's turn.
    private var device: OpenFile?

    package init?() {
        guard let file = try? OpenFile(path: "/dev/tty", flags: O_RDWR | O_NOCTTY) else { return nil }
        self.file = file
    }

    package func say(_ text: String) throws { try file.write(Bytes(text.utf8)) }

    package func confirm(_ question: String) throws -> Bool {
        ["y", "yes"].contains(try ask("\(question) [y/N] ", isHidden: false).revealString()?.trimmed.lowercased())
    }

    /// Reads a line without showing it.
    package func askSecret(_ question: String) throws -> Secret { try ask(question, isHidden: true) }

    /// Lets no other question come between those of `body`.
    package func inOneTurn<Result>(_ body: () throws -> Result) throws -> Result {
        guard !Self.turn.isHeldByThisThread else { return try body() }
        return try Self.turn.holding {
            try waitForOtherProcesses()
            defer { device = nil }
            return try body()
        }
    }

    private func ask(_ question: String, isHidden: Bool) throws -> Secret {
        try inOneTurn {
            while true {
                if let answer = try askOnce(question, isHidden: isHidden) { return answer }
                // Ctrl-Z stops the whole job, which must not keep the terminal from others meanwhile.
                device = nil
                kill(0, SIGTSTP)
                // The signal may go to another thread, and take a moment to stop this one.
                usleep(100_000)
                try waitForOtherProcesses()
            }
        }
    }

    private func waitForOtherProcesses() throws {
        // Every user can lock /dev/tty, so the terminal's own device is better where it can be had.
        let flags = O_RDWR | O_NOCTTY
        let device =
            try (try? OpenFile(path: "/dev/pts/\(keyhold_pseudo_terminal_number(file.descriptor))", flags: flags))
            ?? OpenFile(path: "/dev/tty", flags: flags)
        // Draining stops a job in the background, before it has a turn that it could not use. A session has one terminal.
        while tcdrain(file.descriptor) == 0 || errno == EINTR,
            keyhold_lock_byte(device.descriptor, Int64(getsid(0))) != 0, errno == EAGAIN
        {
            try CallControl.checkpoint()
            usleep(20_000)
        }
        self.device = device
    }

    /// `nil` after Ctrl-Z.
    private func askOnce(_ question: String, isHidden: Bool) throws -> Secret? {
        var original = termios()
        guard tcgetattr(file.descriptor, &original) == 0 else { throw KeychainError.system("use the terminal") }
        // Ctrl-C and Ctrl-Z arrive as characters, at once, so that the terminal is always put back as it was.
        var modes = original
        modes.c_lflag &= ~tcflag_t(isHidden ? ECHO | ICANON | ISIG : ISIG)
        withUnsafeMutableBytes(of: &modes.c_cc) {
            ($0[Int(VMIN)], $0[Int(VTIME)], $0[Int(VEOL)], $0[Int(VEOL2)]) = (1, 0, 0x03, 0x1A)
        }
        _ = Self.restoresAtEnd
        Self.interrupted.withLock { [file, original] in $0 = (file, original) }
        defer {
            Self.restore(isHidden ? TCSAFLUSH : TCSANOW)
            if isHidden { try? say("\n") }
        }
        guard tcsetattr(file.descriptor, TCSANOW, &modes) == 0 else { throw KeychainError.system("use the terminal") }
        try say(question)
        return try readLine()
    }

    private static func restore(_ when: Int32) {
        interrupted.withLock { interrupted in
            guard var saved = interrupted.take() else { return }
            tcsetattr(saved.file.descriptor, when, &saved.modes)
        }
    }

    private func readLine() throws -> Secret? {
        let capacity = 1 << 16
        var isSuspended = false
        let answer = try Secret(capacity: capacity) { line in
            var count = 0
            while count < capacity {
                var request = pollfd(fd: file.descriptor, events: Int16(POLLIN), revents: 0)
                while poll(&request, 1, 100) <= 0 { try CallControl.checkpoint() }
                switch try file.read(into: line + count, count: 1) == 1 ? line[count] : 0x04 {
                case 0x0A, 0x0D: return count
                case 0x03, 0x04, 0x1C: throw KeychainError.dismissedPrompt
                case 0x1A:
                    isSuspended = true
                    return 0
                case 0x15: count = 0
                case 0x08, 0x7F:
                    // A character may be several bytes of UTF-8.
                    repeat { count = max(count - 1, 0) } while count > 0 && line[count] & 0xC0 == 0x80
                default: count += 1
                }
            }
            throw KeychainError(
                .invalidInput, "the line is longer than \(describeSize(capacity))", nextStep: "supply it from a file")
        }
        return isSuspended ? nil : answer
    }
}

extension KeychainError {
    package static var dismissedPrompt: KeychainError {
        KeychainError(.promptCancelled, "the prompt was dismissed", nextStep: "try again, and answer it")
    }
}
