import Glibc

/// The process's controlling terminal, which is there for questions even when the standard streams are redirected.
package struct Terminal {
    /// Two questions at once would each get half of the answers.
    private static let turn: InterruptibleLock = InterruptibleLock()

    private let file: OpenFile

    package init?() {
        guard let file = try? OpenFile(path: "/dev/tty", flags: O_RDWR | O_NOCTTY) else { return nil }
        self.file = file
    }

    package func say(_ text: String) throws { try file.write(Bytes(text.utf8)) }

    package func confirm(_ question: String) throws -> Bool {
        try say("\(question) [y/N] ")
        let answer = try Secret(capacity: 256) { try file.read(into: $0, count: 256) }
        return ["y", "yes"].contains(answer.revealString()?.trimmed.lowercased())
    }

    /// Reads a line without showing it.
    package func askSecret(_ question: String) throws -> Secret {
        try Self.turn.holding {
            var original = termios()
            guard tcgetattr(file.descriptor, &original) == 0 else { throw KeychainError.system("use the terminal") }
            // Ctrl-C arrives as a character, so that the terminal is always put back as it was.
            var hidden = original
            hidden.c_lflag &= ~tcflag_t(ECHO | ICANON | ISIG)
            withUnsafeMutableBytes(of: &hidden.c_cc) { ($0[Int(VMIN)], $0[Int(VTIME)]) = (1, 0) }
            guard tcsetattr(file.descriptor, TCSANOW, &hidden) == 0 else {
                throw KeychainError.system("use the terminal")
            }
            defer {
                tcsetattr(file.descriptor, TCSAFLUSH, &original)
                try? say("\n")
            }
            try say(question)
            return try readLine()
        }
    }

    private func readLine() throws -> Secret {
        let capacity = 1 << 16
        return try Secret(capacity: capacity) { line in
            var count = 0
            while count < capacity {
                var request = pollfd(fd: file.descriptor, events: Int16(POLLIN), revents: 0)
                while poll(&request, 1, 100) <= 0 { try CallControl.checkpoint() }
                switch try file.read(into: line + count, count: 1) == 1 ? line[count] : 0x04 {
                case 0x0A, 0x0D: return count
                case 0x03, 0x04: throw KeychainError.promptCancelled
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
    }
}

extension KeychainError {
    static var promptCancelled: KeychainError {
        KeychainError(.promptCancelled, "the prompt was dismissed", nextStep: "try again, and answer it")
    }
}
