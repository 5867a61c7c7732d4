import Keyhold

/// The requests that use the keychain during one unlock. Locking cancels them, and lets a change that has taken effect
/// finish, so that its client is told the truth.
final class RequestsAtWork: Sendable {
    private let state: Monitor<(isOver: Bool, changes: Int)> = Monitor((false, 0))

    var isOver: Bool { state.withLock { $0.isOver } }

    func run<Result>(isChange: Bool, _ body: () throws -> Result) throws -> Result {
        try state.withLock { state in
            guard !state.isOver else { throw KeychainError.daemonLocked }
            state.changes += isChange ? 1 : 0
        }
        defer {
            state.withLock { $0.changes -= isChange ? 1 : 0 }
            if isChange { state.wakeAll() }
        }
        let outer = CallControl.current
        return try CallControl.running(
            under: CallControl(timeout: nil) { self.isOver || outer?.interruption != nil }, body)
    }

    /// A token that hangs must not keep the keychain open for ever.
    func end() {
        state.withLock { $0.isOver = true }
        state.wait(upTo: .seconds(30)) { $0.changes == 0 ? () : nil }
    }

    /// What to tell a client in place of a failure that only the lock has caused.
    func explanation(of code: String?, isChange: Bool) -> KeychainError? {
        switch code {
        case KeychainError.Code.cancelled.name where isOver: .daemonLocked
        case KeychainError.Code.keychainClosed.name where isChange:
            KeychainError(
                .outcomeUnknown, "the daemon's keychain closed during the change, which may or may not have been made",
                nextStep: "look at the item, before you repeat the change")
        case KeychainError.Code.keychainClosed.name: .daemonLocked
        default: nil
        }
    }
}
