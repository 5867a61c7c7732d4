import KeyholdPKCS11

/// Shortens the commands that scripts run again and again, whose time is nearly all starting and stopping.
enum QuickRun {
    /// Each reaches one token and no other.
    private static let commands: [[String]] = [["sign"], ["secret", "get"], ["secret", "set"]]

    static func prepare(for arguments: [String]) {
        if commands.contains(where: { arguments.starts(with: $0) }) { PrivateSoftHSM.skipCopyingLibrary() }
    }

    /// SoftHSM's exit handlers only free memory, one object at a time.
    static var skipsExitHandlers: Bool { PrivateSoftHSM.usesInstalledLibrary }
}
