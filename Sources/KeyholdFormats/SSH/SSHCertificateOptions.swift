/// Whom an OpenSSH certificate is for, and what it allows.
public struct SSHCertificateOptions: Hashable, Sendable {
    /// Something that a user's session may do.
    public struct Permission: Hashable, Sendable, CustomStringConvertible {
        /// The extension's name after `permit-`.
        public let description: String

        /// Forwarding X11.
        public static let x11Forwarding: Permission = Permission(description: "X11-forwarding")
        /// Forwarding the agent.
        public static let agentForwarding: Permission = Permission(description: "agent-forwarding")
        /// Forwarding ports.
        public static let portForwarding: Permission = Permission(description: "port-forwarding")
        /// Having a terminal.
        public static let pty: Permission = Permission(description: "pty")
        /// Running `~/.ssh/rc`.
        public static let userRC: Permission = Permission(description: "user-rc")

        /// In the order that a certificate needs.
        package static let all: [Permission] = [.x11Forwarding, .agentForwarding, .portForwarding, .pty, .userRC]
    }

    /// The user names or host names: from 1 to 256.
    public var principals: [String]
    /// Whether it is a host's certificate, not a user's.
    public var isHost: Bool
    /// By default a day for a user, and 365 days for a host.
    public var lifetime: Duration?
    /// The key ID, which servers log. By default the first principal.
    public var identity: String?
    /// The number by which it can be revoked. By default a random one.
    public var serial: UInt64?
    /// For a user, what the session may do. By default all that `ssh-keygen` grants.
    public var permissions: Set<Permission>?
    /// For a user, the command that runs whatever they ask for.
    public var forcedCommand: String?
    /// For a user, the only addresses and CIDR ranges that they may come from. Empty for anywhere.
    public var sourceAddresses: [String] = []

    /// A user's certificate, unless `isHost`.
    public init(principals: [String], isHost: Bool = false, lifetime: Duration? = nil, identity: String? = nil) {
        self.principals = principals
        self.isHost = isHost
        self.lifetime = lifetime
        self.identity = identity
    }

    package func validate() throws {
        let texts = principals + sourceAddresses + [identity, forcedCommand].compactMap { $0 }
        let restricts = permissions != nil || forcedCommand != nil || !sourceAddresses.isEmpty
        let refusals: [(Bool, String, String)] = [
            // Some verifiers let a certificate with no principals log in as anyone.
            (
                !(1...256).contains(principals.count), "a certificate needs from 1 to 256 principals",
                "name the users or hosts"
            ),
            (
                texts.contains { $0.isEmpty || $0.utf8.contains(0) }, "a name or a command is empty or holds a NUL",
                "correct it"
            ),
            (principals.contains { $0.utf8.contains(0x2C) }, "a principal holds a comma", "give each by itself"),
            (
                isHost && restricts, "a host's certificate has no permissions, command or source addresses",
                "leave them out"
            ),
            (
                !sourceAddresses.allSatisfy(Self.isRange), "a source address is malformed",
                "write it as 192.0.2.7 or 192.0.2.0/24"
            ),
        ]
        guard let (_, reason, nextStep) = refusals.first(where: \.0) else { return }
        throw KeychainError(.invalidInput, reason, nextStep: nextStep)
    }

    /// OpenSSH refuses a range whose address has bits set beyond its prefix.
    private static func isRange(_ text: String) -> Bool {
        let parts = text.split(separator: "/", maxSplits: 1, omittingEmptySubsequences: false)
        guard let address = AlternativeName.address(String(parts[0])) else { return false }
        guard parts.count == 2 else { return true }
        guard parts[1].allSatisfy(\.isNumber), let length = Int(parts[1]), length <= address.count * 8 else {
            return false
        }
        return (length..<address.count * 8).allSatisfy { address[$0 / 8] & (0x80 >> ($0 % 8)) == 0 }
    }
}
