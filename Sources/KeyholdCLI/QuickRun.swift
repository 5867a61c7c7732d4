import KeyholdPKCS11

/// Shortens the commands that scripts run again and again, whose time is nearly all starting and stopping.
enum QuickRun {
    /// Each reaches the keychain's token and no other, unless its key is named by a URI.
    private static let commands: [String] = ["sign", "secret get", "secret set"]

    static func prepare(for invocation: Invocation) {
        guard commands.contains(invocation.command.name), invocation[.key].map(TokenURI.isURI) != true else { return }
        PrivateSoftHSM.skipCopyingLibrary()
    }

    /// SoftHSM's exit handlers only free memory, one object at a time.
    static var skipsExitHandlers: Bool { PrivateSoftHSM.usesInstalledLibrary }
}
