import Glibc
import Keyhold

enum ProgressLine {
    /// Shows long work on one line of the terminal, and wipes it at the end. `nil` where there is no terminal.
    static func showing(_ verb: String) -> Keychain.ProgressHandler? {
        guard isatty(STDERR_FILENO) == 1 else { return nil }
        return { done, total in show(done < total ? "\(verb) \(done) of \(total) items" : nil) }
    }

    /// Replaces the line, or with `nil` wipes it.
    static func show(_ message: String?) {
        guard isatty(STDERR_FILENO) == 1 else { return }
        try? OpenFile.standardError.write(Bytes("\r\u{1B}[K\(message.map { "keyhold: \($0)" } ?? "")".utf8))
    }
}
