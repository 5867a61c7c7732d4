import Glibc
import Keyhold

enum ProgressLine {
    /// Shows long work on one line of the terminal, and wipes it at the end. `nil` where there is no terminal.
    static func showing(_ verb: String) -> Keychain.ProgressHandler? {
        guard isatty(STDERR_FILENO) == 1 else { return nil }
        return { done, total in
            let text = done < total ? "keyhold: \(verb) \(done) of \(total) items" : ""
            try? OpenFile.standardError.write(Bytes("\r\u{1B}[K\(text)".utf8))
        }
    }
}
